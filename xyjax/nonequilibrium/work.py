"""One step of an evolution, and its work. Jarzynski's method and stochastic flows both repeat it.

A step moves the couplings from `before` to `after` while an optional bijector moves the field, and
then updates the field at `after`. Summed over steps, its work is S(y_N) - S₀(y₀) - Q, where a
bijector's heat is ln|det J| and an update's is its change in the action that it targets.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from xyjax.mcmc.kernel import Colours, Kernel, State, init_state, join_colours
from xyjax.models import Couplings, Model

Bijector = Callable[[Colours], tuple[Colours, jax.Array]]  # To new colours and ln|det J|.


def start(model: Model, key: jax.Array, like: jax.Array) -> tuple[State, jax.Array]:
    """Samples of the prior, whose log-weight is ln Z₀. `like` is `(batch,)`."""
    fields, log_z = model.sample_prior(key, like)
    return init_state(model, fields), jnp.full_like(like, log_z)


def _action(model: Model, state: State, couplings: Couplings) -> jax.Array:
    return model.by_colour.component_action(join_colours(state.colours), couplings)


def switch(
    model: Model,
    state: State,
    before: Couplings,
    after: Couplings,
    bijector: Bijector | None = None,
) -> tuple[State, jax.Array]:
    """The moved state, and the work `(batch,)`."""
    if bijector is None and not model.bond_parameters:
        # The action is linear in the couplings, so one evaluation gives the difference.
        return state, _action(model, state, jax.tree.map(jnp.subtract, after, before))
    colours, log_det = bijector(state.colours) if bijector else (state.colours, 0)
    moved = state._replace(colours=colours)
    return moved, _action(model, moved, after) - _action(model, state, before) - log_det


def relax(kernel: Kernel, key: jax.Array, state: State, couplings: Couplings) -> State:
    """An update, which does no work. Its own arrays follow the couplings, and never the past."""
    return kernel.step(key, kernel.ready(state, couplings), couplings)[0]._replace(own={})
