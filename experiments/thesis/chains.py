"""The thesis's ensembles, and the Monte Carlo samples that models learn from or are judged by."""

import functools
from pathlib import Path

import numpy as np

import xyjax
from experiments.thesis.workspace import Workspace
from xyjax import Ensembles, Result

# In T/J. The thesis's temperatures are half of these, as it takes J = 0.5.
MAIN_RANGE = (0.05, 2.05)
# Sweeps between samples, for each side: several autocorrelation times.
_THIN = {4: 4, 8: 4, 16: 6, 32: 8}
# No two of these sets share a chain.
_TRAINING_SEED, _REFERENCE_SEED, _CEILING_SEED = 1, 2, 3


def sizes(workspace: Workspace) -> tuple[int, ...]:
    return (8,) if workspace.quick else (8, 16)


def ensembles(
    workspace: Workspace, size: int, span: tuple[float, float] = MAIN_RANGE, count: int = 32
) -> Ensembles:
    return xyjax.xy(size, np.linspace(*span, 5 if workspace.quick else count))


def side(target: Ensembles) -> int:
    return target.model.lattice.shape[0]


def describe(target: Ensembles) -> dict[str, object]:
    """Names the folder of a run."""
    lists = {name: values.tolist() for name, values in target.parameters.items()}
    return {"model": target.model.name, "size": list(target.model.lattice.shape), **lists}


def _decorrelated(target: Ensembles, samples: int, seed: int, output: xyjax.Output) -> Result:
    thin = _THIN[side(target)]
    return xyjax.monte_carlo(target, samples, thin=thin, warmup=50 * thin, seed=seed, output=output)


def reference(workspace: Workspace, target: Ensembles) -> Path:
    """The run folder of the ground truth: 10,000 samples at each temperature."""
    samples = 1000 if workspace.quick else 10_000
    folder = workspace.folder("reference", describe(target), samples)
    _decorrelated(target, samples, _REFERENCE_SEED, xyjax.Output(folder))
    return folder


def independent(target: Ensembles, samples: int) -> Result:
    """Exact samples, whose scores no model can beat but by luck."""
    return _decorrelated(target, samples, _CEILING_SEED, xyjax.Output())


def training_data(target: Ensembles, samples: int) -> np.ndarray:
    """Angles `(temperatures, samples, L, L)`."""
    return _training_data(side(target), tuple(target.axis), samples)


@functools.lru_cache(maxsize=1)
def _training_data(size: int, temperatures: tuple[float, ...], samples: int) -> np.ndarray:
    target, output = xyjax.xy(size, temperatures), xyjax.Output(save_samples=True)
    kept = _decorrelated(target, samples, _TRAINING_SEED, output).samples
    assert kept is not None
    return kept["configurations"]
