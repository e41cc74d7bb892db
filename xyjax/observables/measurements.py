"""All the probes of a job, together."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.fusion import once
from xyjax.models import Couplings, Model
from xyjax.observables import catalogue
from xyjax.observables.base import Arrays, Measured, Probe
from xyjax.observables.overlap import Overlap
from xyjax.spaces import Components

# Starts the names of what was measured on a sample's alternatives, and of their effects.
ALTERNATIVE = "alternative_"


@dataclasses.dataclass(frozen=True)
class Measurements:
    """What a job measures on a model. It holds no arrays, so `jit` can take it.

    Args:
        model: What is sampled.
        extra: Probes beyond those that every job runs. `of` makes them from functions and names.
        replicas: Whether each even lane and the next are of one ensemble, and give an overlap.
    """

    model: Model
    extra: tuple[Probe, ...] = ()
    replicas: bool = False

    @classmethod
    def of(cls, model: Model, observables: catalogue.Requested = None) -> "Measurements":
        """From a job's argument `observables`."""
        usual = catalogue.usual(model)
        return cls(
            model, tuple(p for p in catalogue.requested(model, observables) if p not in usual)
        )

    @functools.cached_property
    def probes(self) -> tuple[Probe, ...]:
        return catalogue.usual(self.model) + (Overlap(),) * self.replicas + self.extra

    def _joined(self, method: str, *arguments: Any) -> dict[str, Any]:
        parts = (getattr(probe, method)(*arguments) for probe in self.probes)
        return {name: value for part in parts for name, value in part.items()}

    def _measure_as_is(
        self, model: Model, components: Components, couplings: Couplings
    ) -> Measured:
        measured: Measured = {}
        if (occupied := model.occupied(couplings)) is not None:
            components = once(tuple(occupied * part for part in components))
        for probe in self.probes:
            measured |= probe.measure(model, components, couplings, measured)
        return measured

    def measure(
        self, components: Components, couplings: Couplings, by_colour: bool = False
    ) -> Measured:
        """Each configuration's measurements, `(batch, ...)`.

        Where the spins may wind, it also measures *alternatives*, `(batch, alternatives, ...)`: the
        same configuration with one more and one fewer turn round each such axis.
        """
        model = self.model.by_colour if by_colour else self.model
        if not model.winding_axes or self.replicas:
            return self._measure_as_is(model, components, couplings)
        phases = model.lattice.turns.T[:, :, None, None].astype(components[0].dtype)
        turns = [sign * phases[axis] for axis in model.winding_axes for sign in (1, -1)]
        found = jax.lax.map(
            lambda turn: self._measure_as_is(
                model, once(model.space.shift(components, turn)), couplings
            ),
            np.stack([0 * phases[0], *turns]),
        )
        others = {name: values[1:] for name, values in found.items()}
        change = (
            model.lattice.volume * couplings.beta * (others["excitation"] - found["excitation"][0])
        )
        others["chance"] = jax.nn.sigmoid(-change)
        return {name: values[0] for name, values in found.items()} | {
            ALTERNATIVE + name: jnp.swapaxes(values, 0, 1) for name, values in others.items()
        }

    def with_powers(self, measured: Arrays) -> dict[str, np.ndarray]:
        return {**measured, **self._joined("powers", measured)}

    def moments(self, measured: Arrays) -> dict[str, np.ndarray]:
        """All that is averaged: the measurements, their powers, and the effects of alternatives.

        An effect is the change that the moves to the alternatives would make on average if Barker's
        rule accepted them. By detailed balance its mean is zero. Added to a moment, it puts a rare
        sector into every sample at its right weight, and takes it out of the few that lie in it.
        """
        own = self.with_powers({n: v for n, v in measured.items() if not n.startswith(ALTERNATIVE)})
        others = {n.removeprefix(ALTERNATIVE): v for n, v in measured.items() if n not in own}
        if not others:
            return own
        chance = others.pop("chance")
        for name, values in self.with_powers(others).items():
            weights = chance.reshape(chance.shape + (1,) * (values.ndim - chance.ndim))
            change = values - np.expand_dims(own[name], chance.ndim - 1)
            own[ALTERNATIVE + name] = (weights * change).sum(chance.ndim - 1)
        return own

    def estimate(self, means: Arrays, row: Mapping[str, float]) -> dict[str, Any]:
        return self._joined("estimate", self.model, means, row)

    @property
    def sample_names(self) -> tuple[str, ...]:
        return tuple(name for probe in self.probes for name in probe.sample_names(self.model))

    def sample_values(self, measured: Arrays, parameters: Arrays) -> dict[str, np.ndarray]:
        """From measurements `(rows, samples)`, and parameters `(rows,)`."""
        rows = {name: values[:, None] for name, values in parameters.items()}
        return self._joined("sample_values", self.model, measured, rows)

    @property
    def watched(self) -> dict[str, tuple[str, str]]:
        return self._joined("watched", self.model)

    @property
    def rare_events(self) -> dict[str, float]:
        return self._joined("rare_events", self.model)

    @property
    def connected(self) -> set[str]:
        return {name for probe in self.probes for name in probe.connected(self.model)}

    @property
    def paired(self) -> set[str]:
        return {name for probe in self.probes for name in probe.paired(self.model)}

    @property
    def notes(self) -> dict[str, str]:
        return self._joined("notes", self.model)

    def least_variances(self, columns: Mapping[str, Any], count: float) -> dict[str, Any]:
        return self._joined("least_variances", columns, count)

    @property
    def size(self) -> int:
        """Roughly how many numbers are measured on each sample."""
        copies = 1 + 2 * len(self.model.winding_axes)
        return copies * sum(probe.size(self.model) for probe in self.probes)
