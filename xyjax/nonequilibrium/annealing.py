"""Jarzynski evolutions through a list of ensembles, with optional resampling."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from xyjax.analysis import weights
from xyjax.mcmc import chain
from xyjax.mcmc.kernel import Kernel, State, init_state
from xyjax.models import Couplings
from xyjax.nonequilibrium import protocols, work
from xyjax.observables import Measurements

_RESAMPLE_BELOW = 0.5  # ESS within the population.


class Route(NamedTuple):
    """The couplings through which an evolution passes. A *leg* leads to each stop.

    Args:
        origin: Where it starts, as scalars.
        stops: With leaves `(stops,)`, in the order of their visits.
        updates: The sweeps on each leg, `(stops,)`.
        protocol: The share of each leg that is covered at even times, `(stops, points)`.
    """

    origin: Couplings
    stops: Couplings
    updates: Any
    protocol: Any


class Start(NamedTuple):
    """The configurations with which an evolution starts.

    Args:
        fields: `(batch, *field_shape)`, in equilibrium at the route's origin.
        given: If false, samples of the prior take the place of `fields`.
    """

    fields: Any
    given: Any


def _resample(key: jax.Array, state: State, log_weights: jax.Array) -> tuple[State, jax.Array]:
    """Systematic resampling. Every copy carries the mean weight, so that Z stays unbiased."""
    size = len(log_weights)
    # A random cyclic start makes any part of the population an unbiased sample of it.
    positions = (jnp.arange(size) / size + jax.random.uniform(key)) % 1
    parents = jnp.searchsorted(jax.nn.softmax(log_weights).cumsum(), positions).clip(max=size - 1)
    mean = jax.nn.logsumexp(log_weights) - jnp.log(size)
    return jax.tree.map(lambda leaf: leaf[..., parents], state), jnp.full_like(log_weights, mean)


def work_between(
    kernel: Kernel, key: jax.Array, state: State, origin: Couplings, stop: Couplings, updates: Any
) -> jax.Array:
    """The work `(batch,)` of a straight evolution of `updates` sweeps.

    They lie at the midpoints of equal steps, so with a reversible `kernel` the evolution back is
    this one's time reversal.
    """

    def at(index: Any) -> Couplings:
        share = ((index + 0.5) / updates).astype(state.zeros.dtype).clip(0, 1)
        return protocols.between(origin, stop, share)

    def step(index: jax.Array, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        moved = work.relax(kernel, jax.random.fold_in(key, index), carry[0], at(index))
        return moved, carry[1] + work.switch(kernel.model, moved, at(index), at(index + 1))[1]

    first = work.switch(kernel.model, state, origin, at(0))
    return jax.lax.fori_loop(0, updates, step, first)[1]


def evolve(
    kernel: Kernel,
    key: jax.Array,
    route: Route,
    start: Start,
    *,
    resample: bool = False,
    keep_fields: bool = False,
    measurements: Measurements | None = None,
) -> dict[str, jax.Array]:
    """Measurements and `log_weights` at each stop, `(stops, batch, ...)`.

    From the prior, the mean weight at a stop is its Z, less the model's `action_offset`.

    Args:
        kernel: Makes the updates.
        key: For all that is random.
        route: The couplings on the way.
        start: The first configurations.
        resample: Whether to resample the batch when its ESS falls below a half. That evens out the
            weights, and would so hide a collapse, which `lowest_ess` records.
        keep_fields: Whether to give the `configurations` too.
        measurements: By default, those that every job makes.
    """
    model, dtype, batch = kernel.model, route.protocol.dtype, len(start.fields)
    prior_key, key = jax.random.split(key)
    times = jnp.linspace(0, 1, route.protocol.shape[1], dtype=dtype)

    def leg(carry: tuple, inputs: tuple) -> tuple[tuple, dict[str, jax.Array]]:
        (origin, *population), (stop, updates, protocol, key) = carry, inputs

        def step(index: jax.Array, moving: tuple) -> tuple:
            before, state, log_weights, lowest = moving
            share = jnp.interp((index + 1).astype(dtype) / updates, times, protocol)
            after = protocols.between(origin, stop, share)
            log_weights -= work.switch(model, state, before, after)[1]
            update_key, resample_key = jax.random.split(jax.random.fold_in(key, index))
            if resample:
                ess = weights.ess(log_weights)
                lowest, uneven = jnp.minimum(lowest, ess), ess < _RESAMPLE_BELOW
                state, log_weights = jax.lax.cond(
                    uneven, _resample, lambda _, *same: same, resample_key, state, log_weights
                )
            return after, work.relax(kernel, update_key, state, after), log_weights, lowest

        _, state, log_weights, lowest = jax.lax.fori_loop(0, updates, step, (origin, *population))
        observed = chain.observe(measurements or Measurements(model), state, stop, keep_fields)
        if resample:
            observed["lowest_ess"] = jnp.full(batch, lowest)
        return (stop, state, log_weights, lowest), observed | {"log_weights": log_weights + log_z}

    fields, log_z = model.sample_prior(prior_key, jnp.zeros(batch, dtype))
    state = init_state(model, jnp.where(start.given, start.fields, fields))
    legs = (route.stops, route.updates, route.protocol, jax.random.split(key, len(route.updates)))
    first = (route.origin, state, jnp.zeros(batch, dtype), jnp.ones((), dtype))
    return jax.lax.scan(leg, first, legs)[1]
