"""Parallel tempering, with the ladder laid along the batch so that a swap permutes lanes."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.errors import RequestError
from xyjax.mcmc.kernel import Info, Kernel, Own, State, join_colours
from xyjax.models import Couplings

_LADDER = ("parity", "deepest", "swaps", "round_trips")


def _split(own: Own) -> tuple[Own, Own]:
    """The arrays of the kernel within, and the ladder's."""
    ladder = {name: own[name] for name in _LADDER if name in own}
    return {name: values for name, values in own.items() if name not in ladder}, ladder


@dataclasses.dataclass(frozen=True)
class Tempering(Kernel):
    """A sweep on every rung, and then swaps between even or odd neighbours in turn.

    The batch holds the rungs from the coldest to the hottest, each with its couplings. Taking turns
    keeps a configuration moving the same way until a swap fails, so that a trip along the ladder
    takes a time in proportion to its length, and not to the square.

    Each lane counts its `swaps` with the next rung, and the `round_trips` that configurations have
    made from the hottest rung down to it and back.

    Args:
        model: What it samples.
        kernel: Makes the sweep.
        ladders: How many lie side by side: the lane of a rung and a ladder is rung × this + ladder.
    """

    kernel: Kernel
    ladders: int = 1

    def __post_init__(self) -> None:
        if self.kernel.model != self.model:
            raise RequestError("`kernel` must be of this `model`.")

    def init(self, state: State, couplings: Couplings) -> Own:
        zeros = state.zeros.astype(np.int32)
        # `deepest` travels with a configuration. One that has not been at the top is on no trip.
        counts = dict.fromkeys(_LADDER, zeros) | {"deepest": zeros + len(zeros)}
        return self.kernel.init(state, couplings) | counts

    def adapt(self, own: Own, info: Info, gain: jax.Array) -> Own:
        inner, ladder = _split(own)
        return self.kernel.adapt(inner, info, gain) | ladder

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        sweep_key, swap_key = jax.random.split(key)
        inner, own = _split(self.ready(state, couplings).own)
        (colours, inner), info = self.kernel.step(sweep_key, State(state.colours, inner), couplings)
        lanes = np.arange(len(state.zeros), dtype=np.int32)
        rungs, top = lanes // self.ladders, len(lanes) // self.ladders - 1
        is_lower = (rungs + own["parity"]) % 2 == 0
        partners = lanes + self.ladders * (
            jnp.where(is_lower, rungs + 1, rungs - 1).clip(0, top) - rungs
        )
        totals = self.model.by_colour.term_totals(join_colours(colours), couplings)
        gain = 0 * state.zeros
        for name, total in totals.items():
            coupling = getattr(couplings, name)
            gain += (coupling - coupling[partners]) * (total - total[partners])
        uniform, _ = noise.uniform_pair(swap_key, gain.shape, gain.dtype)
        # The lower lane decides for both.
        accepted = (uniform < jnp.exp(gain))[jnp.minimum(lanes, partners)]
        sources = jnp.where(accepted, partners, lanes)
        deepest = own["deepest"][sources]
        deepest = jnp.where(deepest > top, deepest, jnp.minimum(deepest, rungs))
        own = {
            "parity": 1 - own["parity"],
            "deepest": jnp.where(rungs == top, top, deepest),
            "swaps": own["swaps"] + (sources > lanes),
            "round_trips": own["round_trips"]
            + (jnp.tile(deepest[-self.ladders :], top + 1) <= rungs),
        }
        moved = jax.tree.map(
            lambda part: part.at[..., sources].get(mode="promise_in_bounds"), colours
        )
        return State(moved, inner | own), info
