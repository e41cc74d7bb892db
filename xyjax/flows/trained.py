"""A sampler with the parameters that training gave it."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xyjax.digests import array_digest
from xyjax.flows.base import Params, Sampler
from xyjax.models import Ensembles


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    """A trained flow, valid over the range of its `ensembles`. Jobs take it as `checkpoint`.

    Args:
        sampler: The flow.
        params: Its parameters.
        ensembles: The rows at which it was validated.
        ess_target: Its ESS on Monte Carlo samples in each row, or NaN if that is not known.
        settings: Of the training.
    """

    sampler: Sampler
    params: Params
    ensembles: Ensembles
    ess_target: np.ndarray
    settings: dict[str, Any]

    @property
    def validation(self) -> dict[str, np.ndarray]:
        """`ess_target` against the parameter that tells the rows apart."""
        return {self.ensembles.axis_name: self.ensembles.axis, "ess_target": self.ess_target}

    @property
    def digest(self) -> str:
        """Tells these parameters from any others."""
        return array_digest(*jax.tree.leaves(self.params))


Source = Trained | str | Path  # A trained flow, or where one is stored.
