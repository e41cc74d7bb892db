"""Users' own observables."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np

from xyjax.digests import text_digest
from xyjax.errors import RequestError
from xyjax.frozen import Frozen
from xyjax.models import Couplings, Model
from xyjax.observables.base import Arrays, Measured, Probe
from xyjax.spaces import Components


@dataclasses.dataclass(frozen=True)
class Observable:
    """A function of one configuration, and optionally a function of its mean.

    Args:
        function: From one configuration to a real scalar or array, written with `jax.numpy`. With
            `of_means` it may give a tuple or a dict of them.
        of_means: From the mean of what `function` gives, and a dict of the row's parameters such
            as `temperature`, to the scalar or array that is reported. By default that is the mean.
    """

    function: Callable[[jax.Array], Any]
    of_means: Callable[[Any, Mapping[str, float]], Any] | None = None

    def probe(self, name: str, model: Model) -> Probe:
        frozen = Frozen(f"observables['{name}']", self.function, model.field_shape)
        leaves = jax.tree.leaves(frozen.result)
        if not leaves or any(leaf.dtype.kind == "c" for leaf in leaves):
            raise RequestError(f"The observable {name} must be real: take its abs, real or imag.")
        if self.of_means is None and frozen.result is not leaves[0]:
            raise RequestError(f"The observable {name} must give one array, or have `of_means`.")
        return _Own(name, frozen, self.of_means)


@dataclasses.dataclass(frozen=True)
class _Own(Probe):
    name: str
    function: Frozen
    # It runs on the host, so no compiled program depends on it.
    of_means: Callable[..., Any] | None = dataclasses.field(compare=False)

    @property
    def _parts(self) -> dict[str, Any]:
        """The shape and dtype of each array that is measured, by its name."""
        leaves = jax.tree.leaves(self.function.result)
        if self.of_means is None:
            return {self.name: leaves[0]}
        return {f"{self.name}_{index}": leaf for index, leaf in enumerate(leaves)}

    @property
    def _scalars(self) -> list[str]:
        return [name for name, leaf in self._parts.items() if not leaf.shape]

    def supports(self, model: Model) -> bool:
        # A vacant site is a vector of zeros, which has no angle.
        return not (model.space.is_angle and model.links and model.links.has_vacancies)

    @property
    def identity(self) -> str:
        code = getattr(self.of_means, "__code__", None)
        return text_digest(repr((self.function.digest, code and code.co_names)))

    def measure(
        self, model: Model, components: Components, couplings: Couplings, earlier: Measured
    ) -> Measured:
        leaves = jax.tree.leaves(jax.vmap(self.function)(model.to_fields(components)))
        return {n: v.astype(components[0].dtype) for n, v in zip(self._parts, leaves, strict=True)}

    def powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return {f"{n} squared": np.square(measured[n], dtype=np.float64) for n in self._scalars}

    def estimate(self, model: Model, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        if self.of_means is None:
            return {self.name: means[self.name]}
        leading = np.shape(means["excitation"])
        flat = np.concatenate([np.reshape(means[n], (*leading, -1)) for n in self._parts], axis=-1)
        if not leading:
            return {self.name: self._derive(flat, row)}
        if len(leading) == 1:  # One for each realization, and far apart.
            return {self.name: np.array([self._derive(point, row) for point in flat])}
        # The jackknife's means differ so little that a few calls give the function at them all.
        points = flat.reshape(-1, flat.shape[-1])
        centre, spread = points.mean(axis=0), np.ptp(points, axis=0)
        steps = np.diag(spread / 2)
        changes = [self._derive(centre + s, row) - self._derive(centre - s, row) for s in steps]
        scaled = (flat - centre) / np.where(spread > 0, spread, 1)
        return {self.name: self._derive(centre, row) + np.tensordot(scaled, changes, 1)}

    def _derive(self, flat: np.ndarray, row: Mapping[str, float]) -> np.ndarray:
        assert self.of_means is not None
        shapes = [leaf.shape for leaf in self._parts.values()]
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes])[:-1])
        leaves = [part.reshape(shape)[()] for part, shape in zip(parts, shapes, strict=True)]
        with jax.enable_x64():
            means = jax.tree.unflatten(jax.tree.structure(self.function.result), leaves)
            return np.asarray(self.of_means(means, row), np.float64)

    def sample_names(self, model: Model) -> tuple[str, ...]:
        return tuple(self._scalars)

    def watched(self, model: Model) -> dict[str, tuple[str, str]]:
        return {name: (name, f"{name} squared") for name in self._scalars}

    def rare_events(self, model: Model) -> dict[str, float]:
        return {name: 1.0 for name, leaf in self._parts.items() if leaf.dtype.kind in "biu"}

    def size(self, model: Model) -> int:
        return sum(math.prod(leaf.shape) for leaf in self._parts.values())
