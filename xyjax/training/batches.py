"""Where training batches come from: live chains, stored samples, or couplings alone.

A step's batch is cut into *slots*, micro-batches that fit in cache and that devices share out. A
feed draws one slot's part from the slot's own state and from data that all slots share.
"""

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.mcmc import chain
from xyjax.mcmc.kernel import Kernel, state_fields
from xyjax.training.losses import GROUP, Batch


class Feed(Protocol):
    def draw(self, shared: Any, state: Any, key: jax.Array, step: jax.Array) -> tuple[Any, Batch]:
        """The slot's next state, and its batch."""


@dataclasses.dataclass(frozen=True)
class ChainFeed:
    """Fresh samples from persistent chains.

    A slot's state is `(chains, couplings)` for several reservoirs, along the first axis. It visits
    them in turn, so a small batch still covers many temperatures.
    """

    kernel: Kernel
    sweeps: int

    def draw(self, shared: Any, state: Any, key: jax.Array, step: jax.Array) -> tuple[Any, Batch]:
        turn = step % len(state[1][0])
        chains, couplings = jax.tree.map(lambda leaf: leaf[turn], state)
        chains = chain.advance(self.kernel, key, chains, couplings, 0, self.sweeps)
        reservoirs = jax.tree.map(lambda leaf, new: leaf.at[turn].set(new), state[0], chains)
        return (reservoirs, state[1]), Batch(couplings, state_fields(self.kernel.model, chains))


@dataclasses.dataclass(frozen=True)
class TableFeed:
    """Random rows of the shared `Batch` of couplings `(rows,)`.

    If that has fields `(rows, samples, *shape)`, random ones come too, randomly translated.

    Args:
        size: Of a slot's batch.
        translated: The axes of the lattice along which translation is a symmetry.
    """

    size: int
    translated: tuple[int, ...] = ()

    def draw(self, shared: Any, state: Any, key: jax.Array, step: jax.Array) -> tuple[Any, Batch]:
        row_key, sample_key, shift_key = jax.random.split(key, 3)
        groups, count = self.size // GROUP, len(shared.couplings[0])
        # Evenly spaced rows cover the range with less noise than independent ones.
        rows = (jnp.arange(groups) * count + jax.random.randint(row_key, (), 0, count)) // groups
        rows = jnp.repeat(rows, GROUP)
        couplings = jax.tree.map(lambda leaf: leaf[rows], shared.couplings)
        if shared.fields is None:
            return state, Batch(couplings)
        samples, axes = shared.fields.shape[1], tuple(1 + axis for axis in self.translated)
        fields = shared.fields[rows, jax.random.randint(sample_key, rows.shape, 0, samples)]
        shifts = jax.random.randint(shift_key, (len(axes),), 0, np.array(fields.shape)[list(axes)])
        return state, Batch(couplings, jnp.roll(fields, shifts, axes) if axes else fields)
