"""Trained models: `model.npz`, and the ones that ship in the package."""

import dataclasses
import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from xyjax.errors import RequestError
from xyjax.flows.base import Params, Sampler
from xyjax.flows.cc_csf import CcCsf
from xyjax.flows.multiscale import Multiscale
from xyjax.flows.spectral import Spectral
from xyjax.models.base import Model
from xyjax.models.ensembles import Ensembles, from_description
from xyjax.nonequilibrium.snf import StochasticFlow
from xyjax.storage import atomic, folders, trees

SAMPLERS: dict[str, type[Sampler]] = {
    kind.name: kind for kind in (Multiscale, CcCsf, Spectral, StochasticFlow)
}
SHIPPED = Path(__file__).parent.parent / "pretrained"


@dataclasses.dataclass(frozen=True, eq=False)
class Trained:
    """A sampler with its parameters, valid over the range of `ensembles`."""

    sampler: Sampler
    params: Params
    ensembles: Ensembles
    ess_target: np.ndarray  # On Monte Carlo samples, at each row of `ensembles`.
    settings: dict[str, Any]  # Of the training.

    @property
    def validation(self) -> dict[str, np.ndarray]:
        """`ess_target` against the temperature, or κ."""
        return {self.ensembles.model.labels[0]: self.ensembles.axis, "ess_target": self.ess_target}

    @property
    def digest(self) -> str:
        """Tells these parameters from any others."""
        return digest(*jax.tree.leaves(self.params))


def digest(*arrays: np.ndarray) -> str:
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(array).data)
    return state.hexdigest()[:16]


def architecture(sampler: Sampler) -> dict[str, Any]:
    fields = dataclasses.fields(sampler)
    return {field.name: getattr(sampler, field.name) for field in fields if field.name != "model"}


def save_model(trained: Trained, path: Path) -> None:
    header = {
        "flow": trained.sampler.name,
        "architecture": architecture(trained.sampler),
        "ensembles": trained.ensembles.describe(),
        "settings": trained.settings,
    }
    arrays = {"ess_target": trained.ess_target, **trees.flatten("params", trained.params)}
    atomic.write_archive(path, header, arrays)


def load_model(path: str | Path, model: Model | None = None) -> Trained:
    """From a run folder or a model file. A user's own Hamiltonian must come as `model`."""
    path = Path(path)
    if path.is_dir():
        if (path / folders.TRAINING_STATE).exists() and not (path / folders.MODEL).exists():
            raise RequestError(
                f"`checkpoint`={path} has not finished training: repeat its command."
            )
        path = path / folders.MODEL
    header, arrays = atomic.read_archive(path)
    with atomic.reading(path):
        ensembles = from_description(header["ensembles"], model)
        sampler = SAMPLERS[header["flow"]](ensembles.model, **header["architecture"])
        params = trees.nest("params", arrays)
        return Trained(sampler, params, ensembles, arrays["ess_target"], header["settings"])


def shipped_path(model: Model) -> Path:
    return SHIPPED / f"{model.name}_{model.lattice}.npz"
