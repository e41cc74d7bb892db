"""What every model offers: an action at traced couplings, and its observables."""

import abc
import copy
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.fusion import once
from xyjax.lattice import Lattice

# A named tuple of the coefficients in which the action is linear, each a scalar or `(batch,)`.
Couplings = Any
# A field in the form that its model computes with: components of shape `(sites, 1, batch)`.
Components = tuple[jax.Array, ...]
# What users set, such as `temperature`, with one entry per row of results.
Parameters = Mapping[str, np.ndarray]
Arrays = Mapping[str, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Model(abc.ABC):
    """A lattice model. It holds no arrays, so it can be static under `jit`."""

    lattice: Lattice

    name: ClassVar[str]
    labels: ClassVar[tuple[str, ...]]  # The parameters that name a row.
    histograms: ClassVar[tuple[str, ...]]  # The measurements kept for each sample.

    @property
    def has_one_phase(self) -> bool:
        """Whether chains that start ordered are known to reach equilibrium at any couplings."""
        return False

    @property
    def rare_events(self) -> list[dict[str, float]]:
        """How much one event that a whole run may miss would change a sample's measurements."""
        return []

    @property
    def notes(self) -> dict[str, str]:
        """The observables that cannot be estimated for this model, each with the reason."""
        return {}

    def proposal_width(self, couplings: Couplings) -> jax.Array:
        """A good Metropolis step where there is no time to tune one."""
        return 2.4 / jnp.sqrt(0.4 + couplings[0])

    @functools.cached_property
    def by_colour(self) -> "Model":
        """The same model, for components whose sites lie one colour after another."""
        twin = copy.copy(self)  # Unlike `dataclasses.replace`, this repeats no checks or fits.
        object.__setattr__(twin, "lattice", Lattice(self.lattice.shape, by_colour=True))
        return twin

    def encode(self, values: jax.Array) -> Components:
        """Field values to components of the same shape."""
        return (values,)

    def decode(self, components: Components) -> jax.Array:
        return components[0]

    def to_components(self, fields: jax.Array) -> Components:
        """From fields `(batch, *shape)`."""
        return once(self.encode(self.lattice.to_columns(fields)[:, None]))

    def to_fields(self, components: Components) -> jax.Array:
        return self.lattice.from_columns(self.decode(components)[:, 0])

    def action(self, fields: jax.Array, couplings: Couplings) -> jax.Array:
        """The action `(batch,)` of fields `(batch, *shape)`, less `action_offset`."""
        return self.component_action(self.to_components(fields), couplings)

    def action_offset(self, couplings: Couplings) -> np.ndarray:
        """The constant, in float64, that `action` leaves out so that float32 suffices for it."""
        return np.zeros_like(couplings[0], np.float64)

    @abc.abstractmethod
    def component_action(self, components: Components, couplings: Couplings) -> jax.Array:
        """As `action`."""

    @abc.abstractmethod
    def local_action(
        self, values: jax.Array, neighbours: Sequence[jax.Array], couplings: Couplings
    ) -> jax.Array:
        """The terms that hold each site, with neighbours in the order of `Lattice.neighbours`."""

    @abc.abstractmethod
    def couplings(self, parameters: Parameters) -> Couplings:
        """Couplings in float64. Raises `ValueError` for parameters that define no ensemble."""

    @abc.abstractmethod
    def ground_state(self, key: jax.Array, couplings: Couplings) -> jax.Array:
        """Ordered fields `(batch, *shape)`, from which chains start with no frozen defects."""

    @abc.abstractmethod
    def prior_couplings(self) -> Couplings:
        """Scalar couplings at which the sites are independent."""

    @abc.abstractmethod
    def sample_prior(self, key: jax.Array, like: jax.Array) -> tuple[jax.Array, float]:
        """Exact samples `(batch, *shape)` at `prior_couplings`, and ln Z there.

        `like` is an array `(batch,)` of the wanted dtype.
        """

    @abc.abstractmethod
    def measure(self, components: Components, couplings: Couplings) -> dict[str, jax.Array]:
        """Each configuration's measurements, `(batch,)` or `(batch, distances)`."""

    @abc.abstractmethod
    def histogram_values(self, measured: Arrays, parameters: Parameters) -> dict[str, np.ndarray]:
        """The `histograms` in the user's units, from measurements `(rows, samples)`."""

    @abc.abstractmethod
    def observables(self, means: Arrays, parameters: Mapping[str, float]) -> dict[str, np.ndarray]:
        """Observables from the means of `measurements.moments`, elementwise."""

    def thermodynamics(
        self, log_z: np.ndarray, means: Arrays, parameters: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        """What follows from ln Z, per site."""
        return {"free_energy": -log_z / self.lattice.volume}
