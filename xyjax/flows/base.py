"""What every sampler and every flow offers.

Samplers are frozen dataclasses that hold no arrays, so they can be static under `jit`. Each leaf of
`couplings` has shape `(batch,)`: one entry per configuration.
"""

import abc
import dataclasses
from typing import Any, ClassVar

import jax

from xyjax.errors import RequestError
from xyjax.models import Couplings, Model

Params = Any


@dataclasses.dataclass(frozen=True)
class Sampler(abc.ABC):
    """Draws configurations whose mean weight is the integral of exp(-`model.action`).

    A subclass is a frozen dataclass, whose fields are stored with its parameters. It sets `name`.

    Args:
        model: What it samples. One that it does not support is refused.
    """

    model: Model

    name: ClassVar[str] = "own"
    fits_any_size: ClassVar[bool] = False  # Whether trained parameters serve on another lattice.
    losses: ClassVar[tuple[str, ...]] = ("reverse_kl",)  # That it can learn by, the default first.
    correction: ClassVar[str] = "reweight"  # The default of `xyjax.sample`.
    # Whether its weights soon become even enough for gradients to follow them. Otherwise reverse KL
    # is differentiated through the samples.
    learns_from_weights: ClassVar[bool] = False
    limits: ClassVar[dict[str, tuple[int, int]]] = {}  # Of the fields that a `Recipe` may set.

    def __post_init__(self) -> None:
        if not self.supports(self.model):
            raise RequestError(f"The {self.name} flow is not for this {self.model.name} model.")

    @classmethod
    def supports(cls, model: Model) -> bool:
        """Whether it can sample `model`. Ask the model for properties, and not for its class."""
        return True

    def default_recipe(self, loss: str) -> dict[str, Any]:
        """The values of a `Recipe` that suit it, under the loss of this name."""
        return {"steps": 2000, "batch_size": 128, "learning_rate": 1e-3, "optimizer": "adam"}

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
        """Configurations `(batch, *field_shape)` and their log-weights `(batch,)`.

        `Model.absolute_log_weights` makes their mean weight Z itself.
        """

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
    """A sampler that has a density, with respect to the measure of the model's space.

    A subclass gives `init`, `log_prob` and `sample_and_log_prob`.

    Args:
        model: What it samples.
    """

    losses: ClassVar[tuple[str, ...]] = ("forward_kl", "reverse_kl")

    @abc.abstractmethod
    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """Configurations `(batch, *field_shape)` and their log-densities `(batch,)`."""

    @abc.abstractmethod
    def log_prob(self, params: Params, fields: jax.Array, couplings: Couplings) -> jax.Array:
        """The log-densities `(batch,)` of configurations `(batch, *field_shape)`."""

    def sample(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        fields, log_prob = self.sample_and_log_prob(params, key, couplings)
        return fields, -self.model.action(fields, couplings) - log_prob

    def log_weight(
        self, params: Params, key: jax.Array, fields: jax.Array, couplings: Couplings
    ) -> jax.Array:
        return -self.model.action(fields, couplings) - self.log_prob(params, fields, couplings)
