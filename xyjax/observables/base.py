"""What every probe offers."""

import abc
import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from xyjax.models import Couplings, Model
from xyjax.spaces import Components

Arrays = Mapping[str, np.ndarray]
Measured = dict[str, jax.Array]


class Column(NamedTuple):
    """How a column is shown.

    Args:
        label: Over its panel of the figure. With none, it is not drawn.
        heading: Over it in the printed table. With none, it is only in the files.
        spare: Whether it is drawn only if the figure has room.
    """

    label: str = ""
    heading: str = ""
    spare: bool = False


@dataclasses.dataclass(frozen=True)
class Probe(abc.ABC):
    """Measures batches of configurations in the kernels' layout, and turns means into columns.

    For a function of one configuration, `Observable` is simpler.
    """

    shown: ClassVar[dict[str, Column]] = {}  # For the probes that every job runs.

    def supports(self, model: Model) -> bool:
        """Whether it means anything for `model`."""
        return True

    @abc.abstractmethod
    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        """Arrays `(batch, ...)`, on the device. `earlier` holds those of the probes before it."""

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        """More quantities to average, in float64, such as the squares that a variance needs."""
        return {}

    @abc.abstractmethod
    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        """Columns from the means, which may have leading axes. `row` holds the parameters."""

    def sample_names(self, model: Model) -> tuple[str, ...]:
        """The values that are stored for each sample."""
        return ()

    def sample_values(self, model: Model, measured: Arrays, rows: Arrays) -> dict[str, np.ndarray]:
        """Those values `(rows, samples)`. `rows` holds the parameters, `(rows, 1)`."""
        return {name: measured[name] for name in self.sample_names(model)}

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        """The scalars by which chains are judged: for each label, a mean and that of its square."""
        return {}

    def rare_events(self, model: Model) -> dict[str, float]:
        """How much one event that a whole run may miss would change a sample's measurement."""
        return {}

    def connected(self, model: Model) -> tuple[str, ...]:
        """The columns that subtract a product of means, and so are taken for each realization."""
        return ()

    def paired(self, model: Model) -> tuple[str, ...]:
        """The columns that two chains measure together, so that half their samples are copies."""
        return ()

    def least_variances(self, columns: Mapping[str, Any], count: float) -> dict[str, Any]:
        """For columns whose errors samples underrate: the least variance of `count` samples."""
        return {}

    def notes(self, model: Model) -> dict[str, str]:
        """The columns that cannot be estimated for `model`, each with the reason."""
        return {}

    def size(self, model: Model) -> int:
        """Roughly how many numbers it measures on each sample."""
        return 1

    @property
    def identity(self) -> str:
        """Tells it from other probes in a run's settings."""
        return repr(self)


def rare_flips(model: Model, *names: str) -> dict[str, float]:
    """Cold discrete spins may never flip in a run. On a ring or a strip, whole domains do."""
    change = -0.5 if model.lattice.is_thin else -2 / model.lattice.volume
    return {} if model.space.is_continuous else dict.fromkeys(names, change)


def order_powers(name: str, measured: Arrays) -> dict[str, np.ndarray]:
    squared = np.square(measured[name], dtype=np.float64)
    return {f"{name}_squared": squared, f"{name}_fourth": squared**2}


def binder_variance(ratio: np.ndarray, count: float) -> np.ndarray:
    """The variance of the Binder ratio of `count` samples, if m² has a gamma distribution.

    That is exact for a Gaussian order parameter, where samples underrate the m⁸ in their own error.
    As a low ratio has a low variance too, it is taken at a ratio that is three errors higher.
    """
    higher = ratio + 3 * np.sqrt(2 * ratio * (ratio - 1) ** 2 / count)
    return 2 * higher * (higher - 1) ** 2 / count
