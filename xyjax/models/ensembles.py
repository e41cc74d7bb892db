"""A model at a list of temperatures or couplings: what a job is asked about."""

import dataclasses
import operator
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from numpy.typing import ArrayLike

from xyjax.errors import RequestError
from xyjax.lattice import Lattice
from xyjax.models.base import Couplings, Model
from xyjax.models.custom import CustomSpins
from xyjax.models.periodic import Energy, PeriodicEnergy
from xyjax.models.phi4 import Phi4
from xyjax.models.spins import XY

MAX_ROWS = 1024
DEFAULT_TEMPERATURES = tuple(np.linspace(0.05, 2.05, 32))

Size = int | Sequence[int]


@dataclasses.dataclass(frozen=True, eq=False)
class Ensembles:
    """One row per value of the model's first label. Its other parameter is the same in all."""

    model: Model
    parameters: dict[str, np.ndarray]

    def __post_init__(self) -> None:
        if self.axis.ndim != 1 or not 1 <= len(self) <= MAX_ROWS:
            raise RequestError(f"`{self.argument}` must be a list of 1 to {MAX_ROWS} values.")
        self.couplings  # noqa: B018 (the model refuses what defines no ensemble)

    def __len__(self) -> int:
        return len(self.axis)

    @property
    def axis(self) -> np.ndarray:
        """The temperatures, or the values of κ."""
        return self.parameters[self.model.labels[0]]

    @property
    def argument(self) -> str:
        return "kappa" if isinstance(self.model, Phi4) else "temperatures"

    @property
    def couplings(self) -> Couplings:
        """`(rows,)` in float64."""
        return self.model.couplings(self.parameters)

    def couplings_at(self, rows: np.ndarray) -> Couplings:
        couplings = self.couplings
        return type(couplings)(*(leaf[rows] for leaf in couplings))

    def row(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.parameters.items()}

    def along(self, axis: ArrayLike) -> "Ensembles":
        """The same model at other temperatures, or values of κ."""
        return _ensembles(self.model, **self.row(0) | {self.model.labels[0]: axis})

    def refined(self, count: int) -> "Ensembles":
        """`count` rows over the same range, dense where these rows are."""
        axis = np.unique(self.axis)
        return self.along(np.interp(np.linspace(0, len(axis) - 1, count), range(len(axis)), axis))

    def describe(self) -> dict[str, object]:
        """All that defines these ensembles, as JSON values."""
        model = self.model
        described: dict[str, object] = {"model": model.name, "size": list(model.lattice.shape)}
        if isinstance(model, CustomSpins):
            described |= model.identity
        return {**described, **{name: v.tolist() for name, v in self.parameters.items()}}


def _ensembles(model: Model, **parameters: ArrayLike) -> Ensembles:
    axis = np.atleast_1d(np.asarray(parameters.pop(model.labels[0]), np.float64))
    for name, value in parameters.items():
        if np.ndim(value):
            raise RequestError(f"`{name}` must be one number.")
    fixed = {name: np.full(axis.shape, value, np.float64) for name, value in parameters.items()}
    return Ensembles(model, {model.labels[0]: axis, **fixed})


def make_lattice(size: Size, dimensions: int | None = None) -> Lattice:
    """From one side, which is square unless `dimensions` says otherwise, or from every side."""
    try:
        sides = tuple(operator.index(side) for side in np.atleast_1d(size))
    except TypeError:
        raise RequestError(f"`size` must be whole numbers, not {size!r}.") from None
    if dimensions not in (None, 1, 2, 3):
        raise RequestError(f"`dimensions` must be 1, 2 or 3, not {dimensions}.")
    if np.ndim(size) == 0:
        return Lattice(sides * (dimensions or 2))
    if dimensions not in (None, len(sides)):
        raise RequestError(f"`size` has {len(sides)} sides, but `dimensions` is {dimensions}.")
    return Lattice(sides)


def xy(
    size: Size,
    temperatures: ArrayLike = DEFAULT_TEMPERATURES,
    *,
    coupling: float = 1.0,
    dimensions: int | None = None,
) -> Ensembles:
    """The XY model, H = -J Σ cos(θᵢ - θⱼ), with J = `coupling`."""
    model = XY(make_lattice(size, dimensions))
    return _ensembles(model, temperature=temperatures, coupling=coupling)


def spins(
    size: Size,
    temperatures: ArrayLike,
    *,
    bond: Energy,
    onsite: Energy | None = None,
    dimensions: int | None = None,
) -> Ensembles:
    """Planar spins with H = Σ bond(θᵢ - θⱼ) + Σ onsite(θᵢ), over forward neighbours j."""
    energies = PeriodicEnergy("bond", bond), PeriodicEnergy("onsite", onsite or jnp.zeros_like)
    model = CustomSpins(make_lattice(size, dimensions), *energies)
    return _ensembles(model, temperature=temperatures, coupling=1.0)


def phi4(
    size: Size, kappa: ArrayLike = 0.2, lam: float = 0.022, *, dimensions: int | None = None
) -> Ensembles:
    """Scalar φ⁴ theory, S = Σ [-2κ Σ_μ φ(x)φ(x+μ) + (1 - 2λ)φ² + λφ⁴]."""
    return _ensembles(Phi4(make_lattice(size, dimensions)), kappa=kappa, lam=lam)


def from_description(described: dict, custom: Model | None = None) -> Ensembles:
    """The inverse of `describe`. A user's Hamiltonian is code, so it must be given again."""
    lattice, name = Lattice(tuple(described["size"])), described["model"]
    if name == Phi4.name:
        return phi4(lattice.shape, described["kappa"], described["lam"][0])
    if name == XY.name:
        return xy(lattice.shape, described["temperature"], coupling=described["coupling"][0])
    if not (isinstance(custom, CustomSpins) and _is_described(custom, described)):
        raise RequestError("it is for a user's own Hamiltonian, which Python must give unchanged")
    model = dataclasses.replace(custom, lattice=lattice)
    return _ensembles(model, temperature=described["temperature"], coupling=1.0)


def _is_described(model: CustomSpins, described: dict) -> bool:
    known: dict = model.identity
    if "identity" in described:
        return known["identity"] == described["identity"]
    return np.allclose(known["fingerprint"], described["fingerprint"], atol=1e-5)
