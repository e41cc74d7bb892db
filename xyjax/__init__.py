"""Monte Carlo, normalizing flows and Jarzynski evolutions for lattice models.

Names load on first use, so that `xyjax --help` and plain Monte Carlo skip the slow imports.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from xyjax.jobs.annealing import anneal
    from xyjax.jobs.chains import monte_carlo
    from xyjax.jobs.collecting import load_result
    from xyjax.jobs.common import Output
    from xyjax.jobs.comparing import compare
    from xyjax.jobs.main_job import run
    from xyjax.jobs.measuring import measure
    from xyjax.jobs.recipes import Recipe
    from xyjax.jobs.sampling import sample
    from xyjax.jobs.training import train
    from xyjax.models.ensembles import phi4, spins, xy
    from xyjax.report.results import Result
    from xyjax.storage.trained import load_model

_HOMES = {
    "Output": "jobs.common",
    "Recipe": "jobs.recipes",
    "Result": "report.results",
    "anneal": "jobs.annealing",
    "compare": "jobs.comparing",
    "load_model": "storage.trained",
    "load_result": "jobs.collecting",
    "measure": "jobs.measuring",
    "monte_carlo": "jobs.chains",
    "phi4": "models.ensembles",
    "run": "jobs.main_job",
    "sample": "jobs.sampling",
    "spins": "models.ensembles",
    "train": "jobs.training",
    "xy": "models.ensembles",
}
__all__ = [
    "Output",
    "Recipe",
    "Result",
    "anneal",
    "compare",
    "load_model",
    "load_result",
    "measure",
    "monte_carlo",
    "phi4",
    "run",
    "sample",
    "spins",
    "train",
    "xy",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'xyjax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"xyjax.{_HOMES[name]}"), name)
