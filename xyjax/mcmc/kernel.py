"""The state of a batch of chains, and what every kernel offers."""

import abc
import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.fusion import apart
from xyjax.lattice import Lattice
from xyjax.models import Couplings, Model
from xyjax.spaces import Components

# A field split by colour, so that an update computes nothing that it must then mask away.
Colours = tuple[Components, ...]
Own = dict[str, jax.Array]


class State(NamedTuple):
    """A batch of chains.

    Args:
        colours: Their fields, in the kernels' layout. `state_fields` gives them as users see them.
        own: The kernel's arrays by name, such as a step size. Their last axis is the batch.
    """

    colours: Colours
    own: Own

    @property
    def zeros(self) -> jax.Array:
        """`(batch,)`, of the fields' dtype."""
        return jnp.zeros(self.colours[0][0].shape[-1:], self.colours[0][0].dtype)


class Info(NamedTuple):
    """What a step did.

    Args:
        acceptance: The share of its proposals that each chain accepted, `(batch,)`.
        parts: For a mix of kernels, the `Info` of each.
    """

    acceptance: jax.Array
    parts: tuple[Any, ...] = ()


def split_colours(lattice: Lattice, components: Components) -> Colours:
    """The inverse of `join_colours`."""
    ends = np.cumsum([len(sites) for sites in lattice.colours[:-1]], dtype=int)
    return tuple(zip(*(jnp.split(c, ends) for c in components), strict=True))


def join_colours(colours: Colours) -> Components:
    """Colours end to end. All of them make the components of `model.by_colour`."""
    if len(colours) == 1:
        return colours[0]
    return apart(lambda c: tuple(map(jnp.concatenate, zip(*c, strict=True))), colours)


def init_state(model: Model, fields: jax.Array) -> State:
    """Chains at given configurations. `advance` and `run_chain` add the kernel's own arrays.

    Args:
        model: Whose configurations they are.
        fields: `(batch, *model.field_shape)`.
    """
    return State(split_colours(model.lattice, model.by_colour.to_components(fields)), {})


def state_fields(model: Model, state: State) -> jax.Array:
    """The chains' configurations, `(batch, *model.field_shape)`.

    Args:
        model: Whose chains they are.
        state: The chains.
    """
    return model.by_colour.to_fields(join_colours(state.colours))


@dataclasses.dataclass(frozen=True)
class Kernel(abc.ABC):
    """An update that leaves the model's distribution invariant. It holds no arrays.

    Args:
        model: What it samples. One that it does not support is refused.
    """

    model: Model

    def __post_init__(self) -> None:
        if not self.supports(self.model):
            raise RequestError(
                f"{type(self).__name__} does not support this {self.model.name} model."
            )

    @classmethod
    def supports(cls, model: Model) -> bool:
        """Whether it is valid for `model`. Ask the model for properties, and not for its class."""
        return True

    def init(self, state: State, couplings: Couplings) -> Own:
        """The first values of its own arrays."""
        return {}

    @abc.abstractmethod
    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        """One sweep of every chain, at `couplings` whose leaves are `(batch,)`."""

    def adapt(self, own: Own, info: Info, gain: jax.Array) -> Own:
        """Its own arrays, tuned after a step of warm-up. `gain` falls from 2 as 16/sweeps."""
        return own

    def in_reverse(self) -> "Kernel":
        """Its time reversal. A kernel in detailed balance is its own."""
        return self

    def ready(self, state: State, couplings: Couplings) -> State:
        """`state`, with whichever of its own arrays were missing."""
        return state._replace(own=self.init(state, couplings) | state.own)


@dataclasses.dataclass(frozen=True)
class FieldKernel(Kernel):
    """A kernel that is written for whole configurations, as users see them.

    Args:
        model: What it samples.
    """

    @abc.abstractmethod
    def update(
        self, key: jax.Array, fields: jax.Array, own: Own, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """New fields `(batch, *field_shape)`, and the share of proposals accepted, `(batch,)`."""

    def step(self, key: jax.Array, state: State, couplings: Couplings) -> tuple[State, Info]:
        own = self.ready(state, couplings).own
        fields, accepted = self.update(key, state_fields(self.model, state), own, couplings)
        colours = init_state(self.model, fields).colours
        return state._replace(colours=colours), Info(accepted.astype(fields.dtype))
