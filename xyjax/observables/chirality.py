"""The order of the currents in a fully frustrated magnet."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.models import Couplings, Model
from xyjax.observables import vortices
from xyjax.observables.base import Column
from xyjax.observables.orders import OrderParameter
from xyjax.spaces import Components
from xyjax.terms import sums


@dataclasses.dataclass(frozen=True)
class Chirality(OrderParameter):
    """With half a quantum of flux, each plaquette has a charge of ±½, and neighbours alternate.

    This is the size of the staggered mean of twice the charges, which is 1 in a ground state.
    """

    name: str = dataclasses.field(default="chirality", kw_only=True)
    shown = {  # noqa: RUF012
        "chirality": Column("chirality", "chirality"),
        "chirality_binder_ratio": Column("Binder ratio of the chirality"),
    }

    def supports(self, model: Model) -> bool:
        links, lattice = model.links, model.lattice
        if links is None or not lattice.is_regular or not vortices.has_vortices(model):
            return False
        corners, halves = [len(loop) for loop in lattice.cell.plaquettes], 2 * links.flux
        if corners == [3, 3] and len(lattice.cell.bonds) == 3:
            # A triangle has one bond of each direction, and a negative one is half a quantum.
            return (halves + (links.by_direction < 0).sum()) % 2 == 1
        alternates = not (np.array(lattice.shape) % 2 * lattice.periodic).any()
        return corners == [4] and halves % 2 == 1 and alternates

    def magnitude(self, model: Model, components: Components, couplings: Couplings) -> jax.Array:
        lattice, found = model.lattice, vortices.charges(model, components, couplings)
        groups = lattice.plaquettes
        if len(groups) == 2:
            staggered = [found[0] - found[1]]
        else:
            signs = (-1.0) ** lattice.coordinates[groups[0].sites[0]].sum(axis=1)
            staggered = [found[0] * signs.astype(found[0].dtype)[:, None, None]]
        count = sum(len(g.numbers) if g.present is None else int(g.present.sum()) for g in groups)
        return 2 * jnp.abs(sums.total(staggered)) / count
