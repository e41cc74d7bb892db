"""One configuration of a plane lattice, made ready to draw."""

from typing import Any

import jax
import numpy as np

from xyjax.models import Ensembles, Model
from xyjax.observables import vortices
from xyjax.report.results import Picture

_BETA = 0.9  # Just above the XY transition, where there are a few vortices to see.
_MOST_SITES = 2**14
_SIDE = 24  # Of the corner that is drawn, in nearest-neighbour distances.


def can_draw(model: Model) -> bool:
    lattice = model.lattice
    is_plane = lattice.dimensions == 2 and lattice.volume <= _MOST_SITES
    return model.is_thermal and model.space.is_unit and is_plane


def row_to_draw(ensembles: Ensembles) -> int:
    beta = ensembles.couplings.beta
    return int(beta.argmax() if ensembles.model.is_frustrated else np.abs(beta - _BETA).argmin())


def of_components(ensembles: Ensembles, example: np.ndarray, by_colour: bool) -> Picture:
    """From one chain's components `(components, sites)`, or without `by_colour` from its field."""
    model, row = ensembles.model.by_colour, row_to_draw(ensembles)
    lattice, links, couplings = model.lattice, model.links, ensembles.couplings_at(np.array([row]))

    def parts(example: jax.Array, couplings: Any) -> Any:
        sites = tuple(example[..., None, None]) if by_colour else model.to_components(example[None])
        occupied = model.occupied(couplings)
        vectors = [v * (1 if occupied is None else occupied) for v in model.space.vectors(sites)]
        turns = vortices.windings(model, sites, couplings) if vortices.has_vortices(model) else []
        bonds = [
            links.at(g.numbers, couplings, example.dtype)[0] if links else 1 for g in lattice.bonds
        ]
        return vectors, turns, bonds

    vectors, turns, bonds = jax.device_get(jax.jit(parts)(example, couplings))
    positions = lattice.positions
    is_shown = (lattice.coordinates < _SIDE / np.linalg.norm(lattice.cell.vectors, axis=1)).all(1)

    def inside(group: Any, values: Any) -> tuple[np.ndarray, np.ndarray]:
        """The corners `(count, corners, 2)` and the values of those that do not wrap round."""
        corners = positions[group.sites.T]
        is_whole = np.abs(corners - corners[:, :1] - group.positions).max(axis=(1, 2)) < 1e-6
        kept = is_whole & is_shown[group.sites].all(axis=0)
        return corners[kept], np.broadcast_to(np.ravel(values), kept.shape)[kept]

    loops = list(map(inside, lattice.plaquettes, turns))
    segments, strengths = map(np.concatenate, zip(*map(inside, lattice.bonds, bonds), strict=True))
    return Picture(
        positions[is_shown],
        np.reshape(vectors, (len(vectors), -1)).T[is_shown],
        segments,
        strengths,
        np.concatenate([np.zeros((0, 2)), *(corners.mean(axis=1) for corners, _ in loops)]),
        np.concatenate([np.zeros(0), *(values for _, values in loops)]),
        ensembles.parameters["temperature"][row],
    )
