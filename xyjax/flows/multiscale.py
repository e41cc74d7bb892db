"""A triangular flow for planar spins that draws the lattice from coarse to fine.

Each site comes from a mixture of von Mises densities, set by a small network that sees the nearest
known spins relative to their mean direction. That makes the density invariant under rotations.
"""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from xyjax import circle, noise
from xyjax.circle import Vector
from xyjax.errors import RequestError
from xyjax.flows import hierarchy, von_mises
from xyjax.flows.base import Flow, Params, Sampler
from xyjax.flows.hierarchy import Stage, Steps
from xyjax.fusion import once
from xyjax.lattice import take_rows
from xyjax.models import Couplings, Model
from xyjax.terms.sums import site_sum

# Centres, in ln(J/T), of the bumps through which the networks see the temperature.
_BUMPS = np.array([-0.9, -0.45, -0.15, 0.1, 0.4, 1.0])
_BUMP_WIDTHS = np.array([0.4, 0.25, 0.2, 0.2, 0.3, 0.6])


class _Network(nn.Module):
    """A stage's gated residual layers, between an input and an output layer per pattern."""

    patterns: int
    width: int
    depth: int
    outputs: int

    @nn.compact
    def __call__(self, features: jax.Array, pattern: jax.Array) -> jax.Array:
        """`(features, columns)` to `(outputs, columns)`."""

        def weights(name: str, scale: float, *shape: int) -> jax.Array:
            initializer = nn.initializers.normal(scale / np.sqrt(shape[-1]))
            return jnp.asarray(self.param(name, initializer, shape), features.dtype)

        def apply(matrix: jax.Array, columns: jax.Array) -> jax.Array:
            # A GPU's default TF32 would make the density depend on the batch's shape.
            return jnp.matmul(matrix, columns, precision="highest")

        first = weights("input", 1.0, self.patterns, self.width, len(features))
        hidden = apply(first[pattern], features)
        for layer in range(self.depth):
            gate = apply(weights(f"gate_{layer}", 1.0, self.width, self.width), hidden)
            value = apply(weights(f"value_{layer}", 0.5, self.width, self.width), hidden)
            hidden += value * jnp.tanh(gate)
        last = weights("output", 0.05, self.patterns, self.outputs, self.width)
        return apply(last[pattern], hidden)


class _Conditional(NamedTuple):
    """A step's mixtures. Arrays end in `(columns,)`: its sites times the batch."""

    frame: Vector
    logits: jax.Array
    natural: Vector  # In the frame.


@dataclasses.dataclass(frozen=True)
class Multiscale(Flow):
    """A flow for planar spins whose weights are even enough to correct.

    Args:
        model: What it samples.
        width: Of the networks' hidden layers.
        depth: Their number.
        neighbours: The known spins that each site sees.
        components: The von Mises densities in each mixture.
    """

    width: int = 32
    depth: int = 3
    neighbours: int = 24
    components: int = 4

    name = "multiscale"
    learns_from_weights = True
    limits = {"width": (1, 1024), "depth": (1, 32), "neighbours": (1, 128), "components": (1, 16)}  # noqa: RUF012

    @classmethod
    def supports(cls, model: Model) -> bool:
        is_planar = model.is_thermal and model.space.is_angle and model.space.is_continuous
        return is_planar and model.lattice.is_hypercubic and model.lattice.dimensions <= 3

    def default_recipe(self, loss: str) -> dict[str, Any]:
        return {"steps": 5000, "batch_size": 128, "learning_rate": 1e-2, "optimizer": "soap"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(side % 2 for side in self.model.lattice.shape):
            raise RequestError(
                f"`size`={self.model.lattice}: the multiscale flow needs even sides."
            )

    @property
    def _exact_half(self) -> bool:
        """Given its neighbours, only an XY spin is exactly von Mises."""
        return self.model.is_pure_ferromagnet

    @property
    def _stages(self) -> tuple[Stage, ...]:
        stages = hierarchy.stages(self.model.lattice, self.neighbours, self._exact_half)
        if self.model.is_isotropic:
            return stages
        # The origin is then a site like any other, though with no known neighbours.
        site = np.zeros((1, 1), np.int32)
        none = site[None] + self.model.lattice.volume
        return (Stage(-2, Steps(site, none, np.ones((1, 1)), site[0])), *stages)

    def _network(self, stage: Stage) -> _Network:
        return _Network(
            int(stage.steps.pattern.max()) + 1, self.width, self.depth, 3 * self.components
        )

    def init(self, key: jax.Array) -> Params:
        spins = (jnp.zeros((self.model.lattice.volume + 1, 1, 1)),) * 2
        params, ones = (
            {},
            self.model.make_couplings(*[jnp.ones(1)] * len(self.model.coupling_names)),
        )
        for index, stage in enumerate(self._stages):
            _, features = self._features(spins, Steps(*(t[0] for t in stage.steps)), ones)
            variables = self._network(stage).init(jax.random.fold_in(key, index), features, 0)
            params[f"level_{stage.level}"] = variables["params"]
        return params

    def adopt(self, source: Sampler, params: Params) -> Params:
        """Each stage takes the weights of the nearest level that has its shape, if any has."""
        fresh = jax.jit(self.init)(jax.random.key(0)) if source != self else params

        def shapes(stage: Params) -> Params:
            return jax.tree.map(jnp.shape, stage)

        def level(name: str) -> int:
            return int(name.removeprefix("level_"))

        adopted = {}
        for name, stage in fresh.items():
            alike = [other for other in params if shapes(params[other]) == shapes(stage)]
            gaps = {other: abs(level(other) - level(name)) for other in alike}
            adopted[name] = params[min(gaps, key=gaps.__getitem__)] if gaps else stage
        return adopted

    def _features(
        self, spins: Vector, step: Steps, couplings: Couplings
    ) -> tuple[Vector, jax.Array]:
        """The frame `(columns,)` and the network's input `(features, columns)` for one step."""
        (known, width), (beta, *others) = step.neighbours.shape, couplings
        x, y = (take_rows(c, step.neighbours).reshape(known, -1) for c in spins)
        shares = jnp.asarray(step.closeness, x.dtype)
        mean = (jnp.asarray(sum(s * c[i] for i, s in enumerate(shares))) for c in (x, y))
        frame, length = circle.direction(*mean)
        along, across = circle.relative_to(frame, (x, y))
        log_beta = jnp.log(beta)
        bumps = jnp.exp(-0.5 * ((log_beta - _BUMPS[:, None]) / _BUMP_WIDTHS[:, None]) ** 2)
        thermal = jnp.stack([jnp.ones_like(beta), 2 / (1 + beta), *bumps.astype(x.dtype)])
        # Thermal angles shrink as √T; this brings them to order one at every temperature.
        gain = jnp.tile(jnp.sqrt(1 + beta), width)
        # Far spins are unrelated at high T. Taking out their mean there centres the input.
        usual = jnp.tile(beta**4 / (0.5 + beta**4), width)
        # Far spins matter less, and scaling them down spares training their noise.
        gain *= np.minimum(1, 4 / (1 + np.arange(known, dtype=x.dtype)))[:, None]
        parts = [
            (along - usual) * gain,
            across * gain,
            4 * (length - 1)[None],
            jnp.tile(thermal, width),
            *(jnp.tile(jnp.arcsinh(other), width)[None] for other in others),
        ]
        if not self.model.is_isotropic:
            parts.append(jnp.stack(frame))
        return frame, jnp.concatenate(parts)

    def _conditional(
        self, params: Params, stage: Stage, step: Steps, spins: Vector, couplings: Couplings
    ) -> _Conditional:
        frame, features = self._features(spins, step, couplings)
        variables = {"params": params[f"level_{stage.level}"]}
        outputs = self._network(stage).apply(variables, features, step.pattern)
        logits, along, across = jnp.split(jnp.asarray(outputs), 3)
        beta = jnp.tile(couplings.beta, len(step.sites))
        length = 1 + features[2 * len(step.neighbours)] / 4
        start = self.model.lattice.dimensions * np.linspace(0.8, 1.4, self.components)[:, None]
        along = beta * (start.astype(beta.dtype) * length + 1.5 * along)
        return _Conditional(frame, logits, (along, across * (3 * beta / jnp.sqrt(1 + beta))))

    def _last_half_field(self, spins: Vector, beta: jax.Array) -> Vector:
        lattice = self.model.lattice
        tables = lattice.neighbours[:, hierarchy.last_half(lattice)]
        x, y = (beta * sum(take_rows(c, table) for table in tables) for c in spins)
        return once((x, y))

    def _origin_log_prob(self, beta: jax.Array) -> jax.Array:
        return jnp.full_like(beta, -np.log(2 * np.pi) if self.model.is_isotropic else 0)

    def log_prob(self, params: Params, fields: jax.Array, couplings: Couplings) -> jax.Array:
        couplings = jax.tree.map(lambda value: jnp.asarray(value, fields.dtype), couplings)
        lattice, beta = self.model.lattice, couplings.beta
        cosine, sine = once(circle.cos_sin(lattice.to_columns(fields)[:, None]))
        # A last row of zeros stands for a missing neighbour.
        x, y = (jnp.pad(c, ((0, 1), (0, 0), (0, 0))) for c in (cosine, sine))
        spins = once((x, y))
        total = self._origin_log_prob(beta)
        for stage in self._stages:

            def evaluate(step: Steps, stage: Stage = stage) -> jax.Array:
                mixture = self._conditional(params, stage, step, spins, couplings)
                x, y = (take_rows(c, step.sites).ravel() for c in spins)
                spin = circle.relative_to(mixture.frame, (x, y))
                return von_mises.mixture_log_prob(mixture.logits, mixture.natural, spin)

            terms = jax.lax.map(evaluate, stage.steps)
            total += terms.reshape(-1, len(beta)).sum(axis=0)
        if self._exact_half:
            x, y = (take_rows(c, hierarchy.last_half(lattice)) for c in spins)
            total += site_sum(von_mises.log_prob(self._last_half_field(spins, beta), (x, y)))
        return total

    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        couplings = jax.tree.map(jnp.asarray, couplings)
        lattice, beta = self.model.lattice, couplings.beta
        origin_key, half_key, *stage_keys = jax.random.split(key, 2 + len(self._stages))
        origin = circle.cos_sin(
            2 * np.pi * noise.uniform_pair(origin_key, beta.shape, beta.dtype)[0]
        )
        blank = jnp.zeros((lattice.volume + 1, 1, len(beta)), beta.dtype)
        spins = _put((blank, blank), np.zeros(1, np.int32), origin)
        total = self._origin_log_prob(beta)
        for stage, stage_key in zip(self._stages, stage_keys, strict=True):

            def draw(
                spins: Vector, inputs: tuple[Steps, jax.Array], stage: Stage = stage
            ) -> tuple[Vector, jax.Array]:
                step, key = inputs
                frame, logits, natural = self._conditional(params, stage, step, spins, couplings)
                spin = von_mises.sample_mixture(key, logits, natural)
                spins = _put(spins, step.sites, circle.relative_to((frame[0], -frame[1]), spin))
                return spins, von_mises.mixture_log_prob(logits, natural, spin)

            keys = jax.random.split(stage_key, len(stage.steps.sites))
            spins, terms = jax.lax.scan(draw, spins, (stage.steps, keys))
            total += terms.reshape(-1, len(beta)).sum(axis=0)
        if self._exact_half:
            field = self._last_half_field(spins, beta)
            drawn = von_mises.sample(half_key, field)
            total += site_sum(von_mises.log_prob(field, drawn))
            spins = _put(spins, hierarchy.last_half(lattice), drawn)
        return lattice.from_columns(circle.arctan2(spins[1][:-1, 0], spins[0][:-1, 0])), total


def _put(spins: Vector, sites: jax.Array | np.ndarray, values: Vector) -> Vector:
    x, y = (
        c.at[sites].set(v.reshape(len(sites), 1, -1), unique_indices=True, mode="promise_in_bounds")
        for c, v in zip(spins, values, strict=True)
    )
    return x, y
