"""Kernels that take turns."""

import dataclasses

import jax

from xyjax.errors import RequestError
from xyjax.mcmc.kernel import Info, Kernel, Own, State
from xyjax.models import Couplings


def _prefixed(own: Own, part: int) -> Own:
    """The first part's plain names stay, and all others start with their part's number."""
    return {f"{part}.{n}" if part or "." in n else n: values for n, values in own.items()}


def _of_part(own: Own, part: int) -> Own:
    split = ((name.split(".", 1) if "." in name else ("0", name), v) for name, v in own.items())
    return {name: values for (prefix, name), values in split if int(prefix) == part}


@dataclasses.dataclass(frozen=True)
class Mix(Kernel):
    """Kernels in turn, each with its own arrays. Its acceptance is that of the first.

    Args:
        model: What they sample.
        parts: Each kernel, with the number of its steps in one of the mix's.
    """

    parts: tuple[tuple[Kernel, int], ...]

    def __post_init__(self) -> None:
        if not self.parts or any(kernel.model != self.model or n < 1 for kernel, n in self.parts):
            raise RequestError("`parts` must be pairs of a kernel of this model and a count.")
        object.__setattr__(self, "parts", tuple(map(tuple, self.parts)))

    def in_reverse(self) -> Kernel:
        return Mix(self.model, tuple((kernel.in_reverse(), n) for kernel, n in self.parts[::-1]))

    def init(self, state: State, couplings: Couplings) -> Own:
        own: Own = {}
        for part, (kernel, _) in enumerate(self.parts):
            own |= _prefixed(kernel.init(state, couplings), part)
        return own

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        keys = jax.random.split(key, sum(repeats for _, repeats in self.parts))
        (colours, own), infos = state, []
        for part, (kernel, repeats) in enumerate(self.parts):
            moved, info = repeat(
                kernel, keys[:repeats], State(colours, _of_part(own, part)), couplings
            )
            colours, own, keys = moved.colours, own | _prefixed(moved.own, part), keys[repeats:]
            infos.append(info)
        return State(colours, own), Info(infos[0].acceptance, tuple(infos))

    def adapt(self, own: Own, info: Info, gain: jax.Array) -> Own:
        for part, (kernel, _) in enumerate(self.parts):
            own = own | _prefixed(kernel.adapt(_of_part(own, part), info.parts[part], gain), part)
        return own


def repeat(
    kernel: Kernel, keys: jax.Array, state: State, couplings: Couplings
) -> tuple[State, Info]:
    """One step for each key, and the mean `Info`."""
    if len(keys) == 1:
        return kernel.step(keys[0], state, couplings)
    state, infos = jax.lax.scan(lambda state, key: kernel.step(key, state, couplings), state, keys)
    return state, jax.tree.map(lambda leaf: leaf.mean(axis=0), infos)
