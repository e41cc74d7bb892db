"""Any flow as a distrax distribution."""

import math
from typing import Any

import distrax
import jax
import jax.numpy as jnp

from xyjax.errors import RequestError
from xyjax.flows.base import Flow, Params
from xyjax.models import Couplings


class FlowDistribution(distrax.Distribution):
    """A flow at one set of scalar `couplings`. An event is one configuration of the lattice.

    It is a pytree of the parameters and couplings, so it can pass into and out of `jit`.

    Args:
        flow: Any flow.
        params: Its parameters.
        couplings: Scalars.
    """

    def __init__(self, flow: Flow, params: Params, couplings: Couplings) -> None:
        couplings = jax.tree.map(lambda value: jnp.asarray(value, float), couplings)
        for value in jax.tree.leaves(couplings):
            if value.ndim:
                raise RequestError(f"Couplings must be scalars, not of shape {value.shape}.")
        self.flow = flow
        self.params = params
        self.couplings = couplings

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.flow.model.field_shape

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return ()

    def log_prob(self, value: Any) -> jax.Array:
        """The log-densities `(...)` of configurations `(..., *event_shape)`."""
        fields = jnp.asarray(value)
        leading = fields.shape[: -len(self.event_shape)]
        if fields.shape != (*leading, *self.event_shape):
            raise RequestError(f"Configurations {fields.shape} must end in {self.event_shape}.")
        count = math.prod(leading)
        fields = fields.reshape(count, *self.event_shape)
        return self.flow.log_prob(self.params, fields, self._repeated(count)).reshape(leading)

    def _sample_n(self, key: jax.Array, n: int) -> jax.Array:
        return self._sample_n_and_log_prob(key, n)[0]

    def _sample_n_and_log_prob(self, key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
        return self.flow.sample_and_log_prob(self.params, key, self._repeated(n))

    def _repeated(self, count: int) -> Couplings:
        return jax.tree.map(lambda value: jnp.broadcast_to(value, (count,)), self.couplings)
