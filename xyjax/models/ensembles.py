"""A model at a list of temperatures or couplings: what a job is asked about."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from xyjax.errors import RequestError
from xyjax.models.base import Model
from xyjax.models.couplings import Couplings

MAX_ROWS = 1024
MAX_REALIZATIONS = 2**16


def argument_of(parameter: str) -> str:
    """The name of the argument, and of the flag, that gives a parameter."""
    return "temperatures" if parameter == "temperature" else parameter


@dataclasses.dataclass(frozen=True, eq=False)
class Ensembles:
    """A model at some values of its parameters, which make the rows of a result.

    Args:
        model: Any model.
        parameters: For each of the model's, one number or a list with one for each row.
        options: The other arguments of the function that made a stock model, for its files. For
            any model with disorder, they may give `realizations` and `disorder_seed`.
    """

    model: Model
    parameters: dict[str, Any]  # Kept as arrays `(rows,)`.
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        defaults = self.model.parameter_defaults
        for name in self.parameters.keys() - defaults.keys():
            raise RequestError(f"The model has no parameter {name}: it has {', '.join(defaults)}.")
        lists = {name: _listed(name, self.parameters.get(name, v)) for name, v in defaults.items()}
        if len({len(values) for values in lists.values()} - {1}) > 1:
            names = " and ".join(f"`{argument_of(n)}`" for n, v in lists.items() if len(v) > 1)
            raise RequestError(f"{names} are lists of different lengths: make one the rows.")
        rows = np.array(np.broadcast_arrays(*lists.values()))
        object.__setattr__(self, "parameters", dict(zip(lists, rows, strict=True)))
        with np.errstate(all="ignore"):
            couplings = self.couplings  # The model refuses what defines no ensemble.
        for name, values in self.parameters.items():
            for value in values[~np.isfinite(values)]:
                raise RequestError(f"`{argument_of(name)}` must be finite, not {value:g}.")
        self.model.check_precision(couplings)

    def __len__(self) -> int:
        return len(self.axis)

    @property
    def realizations(self) -> int:
        """Of the model's disorder, over which a job averages each row."""
        return self.options.get("realizations", 1)

    @property
    def disorder_seed(self) -> int:
        return self.options.get("disorder_seed", 0)

    @property
    def axis_name(self) -> str:
        """The parameter that tells the rows apart."""
        return axis_name(self.parameters)

    @property
    def axis(self) -> np.ndarray:
        """Its values: the temperatures, say."""
        return self.parameters[self.axis_name]

    @property
    def argument(self) -> str:
        return argument_of(self.axis_name)

    @property
    def labels(self) -> dict[str, np.ndarray]:
        """The first columns of a table."""
        names = dict.fromkeys([self.axis_name, *self.model.labels(self.parameters)])
        return {name: self.parameters[name] for name in names}

    @functools.cached_property
    def couplings(self) -> Couplings:
        """`(rows,)` in float64."""
        return self.model.couplings(self.parameters, self.disorder_seed)

    def couplings_at(self, rows: np.ndarray) -> Couplings:
        """Those of some rows, each with the shape of `rows`."""
        return type(self.couplings)(*(leaf[rows] for leaf in self.couplings))

    @property
    def points(self) -> np.ndarray:
        """The couplings as coordinates, `(rows, couplings)`."""
        return np.transpose(self.couplings)

    def row(self, index: int) -> dict[str, float]:
        return {name: float(values[index]) for name, values in self.parameters.items()}

    def at(self, **parameters: ArrayLike) -> "Ensembles":
        """The same model at other parameters. Those left out keep the first row's."""
        return dataclasses.replace(self, parameters=self.row(0) | parameters)

    def along(self, axis: ArrayLike) -> "Ensembles":
        """The same model at other values of `axis_name`."""
        return self.at(**{self.axis_name: axis})

    def select(self, rows: np.ndarray) -> "Ensembles":
        return self.at(**{name: values[rows] for name, values in self.parameters.items()})

    def refined(self, count: int) -> "Ensembles":
        """`count` rows over the same range, dense where these rows are."""
        _, rows = np.unique(self.axis, return_index=True)
        places, known = np.linspace(0, len(rows) - 1, count), range(len(rows))
        return self.at(**{n: np.interp(places, known, v[rows]) for n, v in self.parameters.items()})


def axis_name(parameters: Mapping[str, Any]) -> str:
    """The first parameter that varies, or else the first."""
    return next((name for name, v in parameters.items() if np.ptp(v) > 0), next(iter(parameters)))


def _listed(name: str, values: Any) -> np.ndarray:
    try:
        listed = np.atleast_1d(np.asarray([] if values is None else values, np.float64))
    except (TypeError, ValueError):
        listed = np.zeros(0)
    if listed.ndim != 1 or not 1 <= len(listed) <= MAX_ROWS:
        raise RequestError(f"`{argument_of(name)}` must be a list of 1 to {MAX_ROWS} numbers.")
    return listed
