"""What every sampler and every flow offers.

Samplers are frozen dataclasses that hold no arrays, so they can be static under `jit`. Each leaf of
`couplings` has shape `(batch,)`: one entry per configuration.
"""

import abc
import dataclasses
from typing import Any, ClassVar

import jax

from xyjax.models.base import Couplings, Model

Params = Any


@dataclasses.dataclass(frozen=True)
class Sampler(abc.ABC):
    """Draws configurations whose mean weight is the integral of exp(-action)."""

    model: Model

    name: ClassVar[str]
    fits_any_size: ClassVar[bool] = True  # Whether trained parameters serve on another lattice.

    @property
    def training_bytes_per_site(self) -> int:
        """Roughly what a gradient keeps in memory for each site of each configuration."""
        return 1024

    @abc.abstractmethod
    def init(self, key: jax.Array) -> Params:
        """Fresh parameters."""

    @abc.abstractmethod
    def sample(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """Configurations `(batch, *shape)` and their log-weights `(batch,)`."""

    @abc.abstractmethod
    def log_weight(
        self, params: Params, key: jax.Array, fields: jax.Array, couplings: Couplings
    ) -> jax.Array:
        """The log-weights `(batch,)` of given configurations, by running backwards from them."""

    def adopt(self, source: "Sampler", params: Params) -> Params:
        """Parameters for this lattice from those of the same design on another."""
        return params


@dataclasses.dataclass(frozen=True)
class Flow(Sampler):
    """A sampler that has a density."""

    @abc.abstractmethod
    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """Configurations `(batch, *shape)` and their log-densities `(batch,)`."""

    @abc.abstractmethod
    def log_prob(self, params: Params, fields: jax.Array, couplings: Couplings) -> jax.Array:
        """The log-densities `(batch,)` of configurations `(batch, *shape)`."""

    def sample(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        fields, log_prob = self.sample_and_log_prob(params, key, couplings)
        return fields, -self.model.action(fields, couplings) - log_prob

    def log_weight(
        self, params: Params, key: jax.Array, fields: jax.Array, couplings: Couplings
    ) -> jax.Array:
        return -self.model.action(fields, couplings) - self.log_prob(params, fields, couplings)
