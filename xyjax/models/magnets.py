"""Magnets with H = -Σ J s · s' - h Σ sₓ, for each kind of spin, on any lattice or graph."""

import fractions
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xyjax.errors import RequestError, whole
from xyjax.lattice import Lattice, graph
from xyjax.models import geometry
from xyjax.models.bond_lists import read_bonds
from xyjax.models.ensembles import MAX_REALIZATIONS, Ensembles
from xyjax.models.geometry import Boundary, Size
from xyjax.models.spins import SpinModel, with_field
from xyjax.spaces import Clock, Signs, Space, Sphere, UnitCircle
from xyjax.terms import Disorder, Exchange

DEFAULT_TEMPERATURES = tuple(np.linspace(0.05, 2.05, 32))
ISING_TEMPERATURES = tuple(np.linspace(1.0, 4.1, 32))
_DEFAULT_REALIZATIONS = 32


def _exact_flux(flux: Any, lattice: Lattice) -> float:
    """A flux that was typed to a few digits, such as 0.3333, is the fraction that fits."""
    try:
        value = float(fractions.Fraction(flux))
    except (TypeError, ValueError, ArithmeticError):
        raise RequestError(f"`flux` must be a number or a fraction, not {flux}.") from None
    parts = 2 * (*lattice.shape, 1)[1]
    nearest = round(value * parts) / parts
    return nearest if abs(nearest - value) <= 1e-3 * abs(nearest) else value


def magnet(
    space: Space,
    name: str,
    size: Size | None = None,
    temperatures: ArrayLike = DEFAULT_TEMPERATURES,
    *,
    coupling: float | Sequence[float] = 1.0,
    field: ArrayLike | None = None,
    dimensions: int | None = None,
    lattice: str = "square",
    boundary: Boundary = "periodic",
    flux: float | str = 0.0,
    twist: ArrayLike | None = None,
    bonds: Any = None,
    disorder: str | None = None,
    realizations: int | None = None,
    disorder_seed: int | None = None,
) -> Ensembles:
    """H = -Σ J s · s' - h Σ sₓ, for spins of any space.

    Args:
        space: What each site holds.
        name: For titles and files.
        size: The cells along one side, or along all the sides, or a `Lattice`.
        temperatures: One, or one for each row.
        coupling: J, of either sign: one number, or one for each of the cell's bonds, which on a
            hypercubic lattice are its axes. It multiplies the J of `bonds`.
        field: h, as one number or one for each row.
        dimensions: For a `size` of one side. The default is 2.
        lattice: "square", which is hypercubic, "triangular", "honeycomb" or "kagome".
        boundary: "periodic" or "open", once or for each axis.
        flux: Quanta per plaquette, as the phase 2π f y on each bond along the first axis.
        twist: Radians across the first axis's boundary, as one number or one for each row.
        bonds: In place of a lattice, rows `i j J` or `i j J A` for -J cos(θᵢ - θⱼ - A), with sites
            from 0: an array, or the path of a text file.
        disorder: "bimodal:P", "gaussian", "vacancies:P" or "phases:K". See `terms.Disorder`.
        realizations: Of the disorder, over which results are averaged. The default is 32.
        disorder_seed: The same gives the same realizations, whatever a job's seed. By default 0.
    """
    given = np.atleast_1d(np.asarray(coupling, float))
    if given.ndim > 1 or not (np.isfinite(given).all() and given.any()):
        raise RequestError(f"`coupling` must be finite and not zero, not {coupling}.")
    # The rows hold the largest |J|, and the term holds the signs and the ratios.
    scale = np.abs(given).max()
    ratios = np.round(given / scale, 12).tolist()  # Rounded, to be the same when read back.
    options: dict[str, Any] = {} if set(ratios) == {1} else {"coupling_ratios": ratios}
    if bonds is None:
        if size is None:
            raise RequestError("Give a `size`, or `bonds`.")
        sites = geometry.make_lattice(size, dimensions, lattice, boundary)
        options |= geometry.options_of(sites)
        strength: Any = ratios if len(ratios) > 1 else ratios[0]
        if len(ratios) not in (1, len(sites.cell.bonds)):
            raise RequestError(
                f"`coupling` must be one number, or one for each of the lattice's "
                f"{len(sites.cell.bonds)} directions, not {len(ratios)}."
            )
    else:
        if (size, dimensions, lattice, boundary, len(ratios)) != (
            None,
            None,
            "square",
            "periodic",
            1,
        ):
            raise RequestError(
                "`bonds` give the whole lattice, so they take no `size`, `dimensions`, `lattice` "
                "or `boundary`, and one `coupling`."
            )
        options["bonds"] = read_bonds(bonds)
        table = np.array(options["bonds"])
        sites = graph(table[:, :2].astype(int))
        strength = ratios[0] * table[:, 2] * np.exp(1j * table[:, 3])
    if quanta := _exact_flux(flux, sites):
        options["flux"] = quanta
    drawn = None if disorder is None else Disorder.parse(disorder)
    if drawn:
        count = _DEFAULT_REALIZATIONS if realizations is None else realizations
        options |= {
            "disorder": str(drawn),
            "disorder_seed": whole("disorder_seed", disorder_seed or 0, 0, 2**32 - 1),
        }
        options["realizations"] = whole("realizations", count, 1, MAX_REALIZATIONS)
    elif (realizations, disorder_seed) != (None, None):
        raise RequestError("`realizations` and `disorder_seed` need `disorder`.")
    terms, parameters = with_field(field)
    parameters |= {} if twist is None else {"twist": twist}
    exchange = Exchange(strength, quanta, twist is not None, drawn)
    model = SpinModel(sites, space, {"beta": exchange, **terms}, name)
    return Ensembles(model, {"temperature": temperatures, "coupling": scale, **parameters}, options)


def xy(
    size: Size | None = None, temperatures: ArrayLike = DEFAULT_TEMPERATURES, **options: Any
) -> Ensembles:
    """The XY model, H = -Σ J cos(θᵢ - θⱼ - A) - h Σ cos θᵢ.

    Args:
        size: One side, all the sides, or a `Lattice`.
        temperatures: One, or one for each row.
        options: Those of `models.magnet`: the couplings, the lattice, a field, flux and disorder.
    """
    return magnet(UnitCircle(), "xy", size, temperatures, **options)


def heisenberg(
    size: Size | None = None, temperatures: ArrayLike = DEFAULT_TEMPERATURES, **options: Any
) -> Ensembles:
    """The Heisenberg model. A configuration's last axis holds each spin's three components.

    Args:
        size: As for `xy`.
        temperatures: As for `xy`.
        options: As for `xy`.
    """
    return magnet(Sphere(), "heisenberg", size, temperatures, **options)


def ising(
    size: Size | None = None, temperatures: ArrayLike = ISING_TEMPERATURES, **options: Any
) -> Ensembles:
    """The Ising model, with spins of ±1.

    Args:
        size: As for `xy`.
        temperatures: As for `xy`.
        options: As for `xy`.
    """
    return magnet(Signs(), "ising", size, temperatures, **options)


def clock(
    size: Size | None = None,
    temperatures: ArrayLike = DEFAULT_TEMPERATURES,
    states: int = 6,
    **options: Any,
) -> Ensembles:
    """The clock model: the XY model, with angles that are multiples of 2π/q.

    Args:
        size: As for `xy`.
        temperatures: As for `xy`.
        states: q.
        options: As for `xy`.
    """
    space = Clock(states)
    made = magnet(space, "clock", size, temperatures, **options)
    return Ensembles(made.model, made.parameters, {"states": space.states, **made.options})
