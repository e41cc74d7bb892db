"""Planar spins: what all their models share, and the XY model."""

import abc
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, noise
from xyjax.errors import RequestError
from xyjax.fusion import once
from xyjax.lattice import take_rows
from xyjax.models import measurements
from xyjax.models.base import Arrays, Components, Model, Parameters
from xyjax.models.measurements import forward_neighbours, site_sum

# Past these, float32 no longer resolves thermal motion, or J/T.
TEMPERATURE_LIMITS = (1e-4, 1e6)


class SpinCouplings(NamedTuple):
    beta: jax.Array | np.ndarray | float  # J/T


@dataclasses.dataclass(frozen=True)
class SpinModel(Model):
    """Angles in radians, with H = J (Σ bond energies + Σ on-site energies) and action H/T."""

    labels = ("temperature",)
    histograms = ("energy", "magnetization", "vortex_density")

    @property
    @abc.abstractmethod
    def ground_energy(self) -> float:
        """H/J per site of `ground_state`."""

    @abc.abstractmethod
    def excitation(self, components: Components) -> jax.Array:
        """H/J above the ground state, `(batch,)`."""

    @abc.abstractmethod
    def vectors(self, components: Components) -> Components:
        """Cosines and sines."""

    @abc.abstractmethod
    def twist_response(
        self, components: Components, excitation: jax.Array, couplings: SpinCouplings
    ) -> tuple[jax.Array, list[jax.Array]]:
        """H'' summed over the axes, and H' for each, as all bonds of an axis twist, in J."""

    @property
    def is_isotropic(self) -> bool:
        """Whether turning all spins together leaves H as it is."""
        return True

    @property
    def carries_current(self) -> bool:
        """Whether the mean of H' may differ from zero, as no reflection forbids it."""
        return False

    @property
    def winding_axes(self) -> tuple[int, ...]:
        """The axes round which the spins may wind. A turn costs 2π² βV/L², so only long ones."""
        shape, volume = self.lattice.shape, self.lattice.volume
        return tuple(axis for axis, side in enumerate(shape) if volume < side**2)

    @property
    def rare_events(self) -> list[dict[str, float]]:
        return [{"vortex_density": 1 / self.lattice.volume}] if self.lattice.dimensions == 2 else []

    def turned(
        self, components: Components, angles: np.ndarray | jax.Array, turn: Components
    ) -> Components:
        """Each spin turned by `angles`, whose cosines and sines are `turn`."""
        return self.encode(components[0] + angles)

    def component_action(self, components: Components, couplings: SpinCouplings) -> jax.Array:
        return couplings.beta * self.excitation(components)

    def action_offset(self, couplings: SpinCouplings) -> np.ndarray:
        return np.asarray(couplings.beta, np.float64) * self.ground_energy * self.lattice.volume

    def couplings(self, parameters: Parameters) -> SpinCouplings:
        temperature, coupling = parameters["temperature"], parameters["coupling"]
        for flag, values in (("`temperatures`", temperature), ("`coupling`", coupling)):
            for value in values[~(np.isfinite(values) & (values > 0))]:
                raise RequestError(f"{flag} must be positive and finite, not {value:g}.")
        low, high = TEMPERATURE_LIMITS
        ratio = temperature / coupling
        for value in ratio[(ratio < low) | (ratio > high)]:
            raise RequestError(f"`temperatures`: T/J = {value:g} is outside {low:g} to {high:g}.")
        return SpinCouplings(coupling / temperature)

    def prior_couplings(self) -> SpinCouplings:
        return SpinCouplings(0.0)

    def sample_prior(self, key: jax.Array, like: jax.Array) -> tuple[jax.Array, float]:
        uniform, _ = noise.uniform_pair(key, (self.lattice.volume, len(like)), like.dtype)
        fields = self.lattice.from_columns(circle.wrap(np.pi * (2 * uniform - 1)))
        return fields, self.lattice.volume * float(np.log(2 * np.pi))

    def measure(self, components: Components, couplings: SpinCouplings) -> dict[str, jax.Array]:
        """On a lattice that winds, also measures each sample with one more and one fewer turn."""
        if not self.winding_axes:
            return self._measure_as_is(components, couplings)
        phases = (2 * np.pi * self.lattice.coordinates / self.lattice.shape).T[:, :, None, None]
        turns = [sign * phases[axis] for axis in self.winding_axes for sign in (1, -1)]
        angles = np.stack([0 * phases[0], *turns])
        tables = [t.astype(components[0].dtype) for t in (angles, np.cos(angles), np.sin(angles))]
        found = jax.lax.map(
            lambda t: self._measure_as_is(once(self.turned(components, t[0], t[1:])), couplings),
            tuple(tables),
        )
        costs = (
            self.lattice.volume
            * couplings.beta
            * (found["excitation"][1:] - found["excitation"][0])
        )
        return measurements.with_alternatives(found, costs)

    def _measure_as_is(
        self, components: Components, couplings: SpinCouplings
    ) -> dict[str, jax.Array]:
        lattice = self.lattice
        vectors = self.vectors(components)
        excitation = self.excitation(components)
        curvature, currents = self.twist_response(components, excitation, couplings)
        stiffness = curvature - couplings.beta * sum(current**2 for current in currents)
        measured = measurements.measure_order(lattice, vectors) | {
            "excitation": excitation / lattice.volume,
            "stiffness": stiffness / (lattice.volume * lattice.dimensions),
        }
        if self.carries_current:
            measured["current"] = jnp.stack(currents, axis=-1) / lattice.volume
        if lattice.dimensions == 2:
            measured["vortex_density"] = (
                site_sum(jnp.maximum(self.windings(vectors), 0)) / lattice.volume
            )
        return measured

    def windings(self, vectors: Components) -> jax.Array:
        """+1, -1 or 0 for the plaquette at each site of a 2D lattice, `(sites, 1, batch)`."""

        def half_turns(ahead: Components) -> jax.Array:
            # A loop winds once if it crosses the x axis twice in the same sense.
            crosses = (vectors[1] > 0) != (ahead[1] > 0)
            anticlockwise = vectors[0] * ahead[1] > vectors[1] * ahead[0]
            return jnp.where(crosses, anticlockwise.astype(ahead[0].dtype) - 0.5, 0)

        bonds = [half_turns(ahead) for ahead in forward_neighbours(self.lattice, vectors)]
        first, second = once(bonds)
        along_first, along_second = self.lattice.neighbours[:2]
        return first + take_rows(second, along_first) - take_rows(first, along_second) - second

    def histogram_values(self, measured: Arrays, parameters: Parameters) -> dict[str, np.ndarray]:
        excitation = measured["excitation"]
        return {
            "energy": parameters["coupling"][:, None] * (excitation + self.ground_energy),
            "magnetization": measured["magnetization"],
            "vortex_density": measured.get("vortex_density", np.full_like(excitation, np.nan)),
        }

    def observables(self, means: Arrays, parameters: Mapping[str, float]) -> dict[str, np.ndarray]:
        temperature, coupling = parameters["temperature"], parameters["coupling"]
        variance = means["excitation_squared"] - means["excitation"] ** 2
        stiffness = means["stiffness"]
        if self.carries_current:
            # The response holds the variance of H', and each sample gave its square.
            squared = (means["current"] ** 2).mean(axis=-1)
            stiffness = stiffness + self.lattice.volume * squared * coupling / temperature
        return {
            "energy": coupling * (means["excitation"] + self.ground_energy),
            "specific_heat": self.lattice.volume * variance * (coupling / temperature) ** 2,
            **measurements.order_observables(self.lattice, means, temperature),
            **{name: means[name] for name in ("vortex_density",) if name in means},
            "helicity_modulus": coupling * stiffness,
            **self._decay_exponent(means["correlation"]),
        }

    def _decay_exponent(self, correlation: np.ndarray) -> dict[str, np.ndarray]:
        """η, from G(r) ∝ sin(πr/L)^-η at r ≥ 2: the form that spin waves give on a square torus."""
        side = self.lattice.shape[0]
        if self.lattice.shape != (side, side) or side < 8:
            return {}
        log_chords = np.log(np.sin(np.pi * measurements.distances(self.lattice)[2:] / side))
        centred = log_chords - log_chords.mean()
        return {"eta": -np.log(correlation[..., 2:]) @ centred / (centred @ centred)}

    def thermodynamics(
        self, log_z: np.ndarray, means: Arrays, parameters: Mapping[str, float]
    ) -> dict[str, np.ndarray]:
        temperature = parameters["temperature"]
        energy = self.observables(means, parameters)["energy"]
        free_energy = -temperature * log_z / self.lattice.volume
        return {"free_energy": free_energy, "entropy": (energy - free_energy) / temperature}


@dataclasses.dataclass(frozen=True)
class XY(SpinModel):
    """H = -J Σ cos(θᵢ - θⱼ). Its components are unit vectors, so updates need no trigonometry."""

    name = "xy"

    @property
    def has_one_phase(self) -> bool:
        return True

    def turned(
        self, components: Components, angles: np.ndarray | jax.Array, turn: Components
    ) -> Components:
        return circle.relative_to((turn[0], -turn[1]), (components[0], components[1]))

    @property
    def ground_energy(self) -> float:
        return -self.lattice.dimensions

    def encode(self, values: jax.Array) -> Components:
        return circle.cos_sin(values)

    def decode(self, components: Components) -> jax.Array:
        return circle.arctan2(components[1], components[0])

    def vectors(self, components: Components) -> Components:
        return components

    def excitation(self, components: Components) -> jax.Array:
        # 1 - cos Δ is half the squared chord, which keeps its precision at low temperature.
        x, y = components
        chords = [
            (x - ahead_x) ** 2 + (y - ahead_y) ** 2
            for ahead_x, ahead_y in forward_neighbours(self.lattice, components)
        ]
        return site_sum(functools.reduce(jnp.add, chords)) / 2

    def twist_response(
        self, components: Components, excitation: jax.Array, couplings: SpinCouplings
    ) -> tuple[jax.Array, list[jax.Array]]:
        x, y = components
        currents = [
            site_sum(x * ahead_y - y * ahead_x)
            for ahead_x, ahead_y in forward_neighbours(self.lattice, components)
        ]
        return self.lattice.volume * self.lattice.dimensions - excitation, currents

    def local_action(
        self, values: jax.Array, neighbours: Sequence[jax.Array], couplings: SpinCouplings
    ) -> jax.Array:
        cosines = [circle.cos_sin(values - neighbour)[0] for neighbour in neighbours]
        return -functools.reduce(jnp.add, cosines) * couplings.beta

    def ground_state(self, key: jax.Array, couplings: SpinCouplings) -> jax.Array:
        beta = jnp.asarray(couplings.beta)
        angle = jax.random.uniform(key, beta.shape, beta.dtype, -np.pi, np.pi)
        return self.lattice.from_columns(jnp.broadcast_to(angle, (self.lattice.volume, len(beta))))
