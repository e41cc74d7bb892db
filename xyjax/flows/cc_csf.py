"""The conditional coupling circular spline flow (CC-CSF).

Uniform angles pass through layers that take turns on the two colours of a checkerboard. Each
moves its *active* sites by circular splines, whose parameters a two-layer periodic 3×3 convolution
reads from the temperature and from the cosines and sines of the *frozen* sites.

Each colour is held as its own `(sites, batch)` array, and the convolutions are matrix products over
only the taps that are not masked. The second colour is listed as the first one's mirror image, so
one set of neighbour tables, and one compiled layer, serves both.
"""

import dataclasses
import functools
import itertools
import math
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from xyjax.circle import cos_sin
from xyjax.errors import RequestError
from xyjax.flows import spline
from xyjax.flows.base import Flow, Params
from xyjax.fusion import once
from xyjax.lattice import Lattice, take_rows
from xyjax.models import Couplings, Model

# The taps of a 3×3 kernel, row by row. The edges reach the other colour, the rest their own.
_OFFSETS = np.array(list(itertools.product((-1, 0, 1), repeat=2)))
_OWN, _OTHER = slice(0, None, 2), slice(1, None, 2)


@dataclasses.dataclass(frozen=True)
class CcCsf(Flow):
    """The thesis's flow. Its parameters fit any two-dimensional lattice with even sides.

    Args:
        model: What it samples.
        blocks: Pairs of layers, one for each colour.
        width: The hidden channels of the thesis's conditioner.
        bins: The pieces of each spline.
        conditioner: A Flax module to take the place of the thesis's. From `(batch, *shape, 3)`, the
            frozen sites' cosines and sines and T/J, it gives `(batch, *shape, 3 * bins)`, which are
            the identity at zero. Each layer has its own parameters of it.
    """

    blocks: int = 15
    width: int = 32
    bins: int = 5
    conditioner: nn.Module | None = None

    name = "cc_csf"
    fits_any_size = True
    correction = "none"  # Its weights are too uneven to use.
    limits = {"blocks": (1, 1024), "width": (1, 1024), "bins": (2, 64)}  # noqa: RUF012

    @classmethod
    def supports(cls, model: Model) -> bool:
        is_planar = model.is_thermal and model.space.is_angle and model.space.is_continuous
        return is_planar and model.lattice.is_hypercubic and model.coupling_names == ("beta",)

    def default_recipe(self, loss: str) -> dict[str, Any]:
        steps = 6000 if self.model.lattice.volume <= 64 else 2000
        by_loss: dict[str, dict[str, Any]] = {
            "forward_kl": {"magnetization_normalization": True},
            "reverse_kl": {"alpha": 0.1, "regularizer": 1 / (2 * math.pi**2)},
        }
        recipe = {"steps": steps, "batch_size": 64, "learning_rate": 1e-3, "optimizer": "adam"}
        return recipe | by_loss.get(loss, {})

    @property
    def training_bytes_per_site(self) -> int:
        return 16 * self.blocks * (self.width + 3 * self.bins)

    def __post_init__(self) -> None:
        super().__post_init__()
        lattice = self.model.lattice
        if lattice.dimensions != 2 or any(side % 2 for side in lattice.shape):
            raise RequestError(f"`size`={lattice} must have two even sides for `flow`={self.name}.")
        for field in ("blocks", "width", "bins"):
            if getattr(self, field) < 1:
                raise RequestError(f"`{field}`={getattr(self, field)} must be at least 1.")

    def init(self, key: jax.Array) -> Params:
        if self.conditioner is None:
            return self._conditioners.init(key)
        image = jnp.zeros((1, *self.model.lattice.shape, 3))
        return jax.vmap(self.conditioner.init, (0, None))(
            jax.random.split(key, 2 * self.blocks), image
        )

    def sample_and_log_prob(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        beta = jnp.asarray(couplings.beta)
        shape = (len(beta), *self.model.lattice.shape)
        z = jax.random.uniform(key, shape, beta.dtype, -math.pi, math.pi)
        x, log_det = self.forward_and_log_det(params, z, couplings)
        return x, self._base_log_prob - log_det

    def log_prob(self, params: Params, fields: jax.Array, couplings: Couplings) -> jax.Array:
        return self._base_log_prob + self.inverse_and_log_det(params, fields, couplings)[1]

    def forward_and_log_det(
        self, params: Params, z: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """Configurations `(batch, *shape)` from base angles, and log |det ∂x/∂z| `(batch,)`."""
        return self._transform(params, z, couplings, inverse=False)

    def inverse_and_log_det(
        self, params: Params, x: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        """Base angles `(batch, *shape)` from configurations, and log |det ∂z/∂x| `(batch,)`."""
        return self._transform(params, x, couplings, inverse=True)

    @property
    def _conditioners(self) -> "_Conditioners":
        return _Conditioners(2 * self.blocks, self.width, 3 * self.bins)

    @property
    def _base_log_prob(self) -> float:
        return -self.model.lattice.volume * math.log(math.tau)

    def _by_conditioner(
        self, layer: Any, board: "_Checkerboard", frozen: jax.Array, temperature: jax.Array
    ) -> jax.Array:
        """As `_spline_parameters`, for a layer's `(parameters, active colour)`."""
        assert self.conditioner is not None
        (params, colour), lattice, sites = layer, self.model.lattice, jnp.asarray(board.sites)
        spins = jnp.stack(cos_sin(frozen[:-1]), axis=-1)
        planes = jnp.zeros((lattice.volume, *spins.shape[1:]), spins.dtype)
        planes = planes.at[sites[1 - colour, :-1]].set(spins)
        heat = jnp.broadcast_to(temperature[:, None], planes[..., :1].shape)
        raw: Any = self.conditioner.apply(params, lattice.from_columns(jnp.dstack([planes, heat])))
        return jnp.moveaxis(lattice.to_columns(raw)[sites[colour]], -1, 0)

    def _transform(
        self, params: Params, fields: jax.Array, couplings: Couplings, inverse: bool
    ) -> tuple[jax.Array, jax.Array]:
        lattice = self.model.lattice
        if fields.shape[1:] != lattice.shape:
            raise RequestError(f"Configurations {fields.shape} must be (batch, *{lattice.shape}).")
        board = _checkerboard(lattice)
        columns = lattice.to_columns(jnp.asarray(fields))
        temperature = 1 / jnp.asarray(couplings.beta, columns.dtype)
        if self.conditioner is None:
            weights = jax.tree.map(
                lambda w: w.astype(columns.dtype), self._conditioners.apply(params)
            )
            condition: Any = _spline_parameters
        else:
            weights, condition = (params, np.arange(2 * self.blocks) % 2), self._by_conditioner
        bijection = spline.inverse_and_log_det if inverse else spline.forward_and_log_det

        # Only the costly second convolution is kept for the gradient. The rest is quicker to
        # recompute in the cache than to fetch from memory.
        @functools.partial(
            jax.checkpoint,
            policy=jax.checkpoint_policies.save_only_these_names("raw"),
            prevent_cse=False,
        )
        def layer(state: tuple[jax.Array, ...], weights: Any) -> tuple[tuple[jax.Array, ...], None]:
            active, frozen, log_det = state
            raw = checkpoint_name(condition(weights, board, frozen, temperature), "raw")
            moved, log_derivative = bijection(active, raw)
            return (frozen, moved.reshape(active.shape), log_det + log_derivative), None

        order = -1 if inverse else 1
        active, frozen = take_rows(columns, board.sites[::order])
        state = (active, frozen, jnp.zeros_like(active))
        (*colours, log_det), _ = jax.lax.scan(layer, state, weights, reverse=inverse)
        columns = take_rows(jnp.concatenate(colours[::order]), board.rows)
        return lattice.from_columns(columns), log_det[:-1].sum(axis=0)


class _Weights(NamedTuple):
    """A layer's convolutions as matrices `(outputs, inputs)`, by the colour they act on."""

    hidden_at_active: jax.Array
    hidden_at_frozen: jax.Array
    output_at_active: jax.Array
    output_at_frozen: jax.Array
    output_bias: jax.Array


class _Conditioners(nn.Module):
    """Holds the kernels of all `count` layers, stacked.

    Taps count row by row on the first colour's turns, and in reverse on its mirror image's.
    """

    count: int
    width: int
    outputs: int

    @nn.compact
    def __call__(self) -> _Weights:
        count, width, outputs = self.count, self.width, self.outputs
        lecun = nn.initializers.lecun_normal(in_axis=(2, 3), out_axis=1, batch_axis=0)
        zeros = nn.initializers.zeros
        kernel = self.param("hidden_kernel", lecun, (count, width, len(_OFFSETS), 3))
        bias = self.param("hidden_bias", zeros, (count, width))
        # The temperature is the same under every tap, so it acts like a second bias.
        uniform = jnp.stack([kernel[..., 2].sum(axis=-1), bias], axis=-1)

        def hidden(taps: slice) -> jax.Array:
            spins = kernel[:, :, taps, :2].reshape(count, width, -1)
            return jnp.concatenate([spins, uniform], axis=-1)

        def output(name: str, taps: slice) -> jax.Array:
            return self.param(name, zeros, (count, len(_OFFSETS[taps]) * outputs, width))

        return _Weights(
            hidden(_OTHER),
            hidden(_OWN),
            output("output_kernel_own", _OWN),
            output("output_kernel_other", _OTHER),
            self.param("output_bias", zeros, (count, outputs)),
        )


class _Taps(NamedTuple):
    rows: np.ndarray  # (taps, sites): the row that each tap reads for each site

    def inverse(self) -> "_Taps":
        return _Taps(np.argsort(self.rows))


class _Checkerboard(NamedTuple):
    """The layout of the two colours, each of which ends in a spare row that no site reads.

    Without it the usual sizes give matrices whose rows are a power of two apart, and evict one
    another from the cache.
    """

    sites: np.ndarray  # (2, rows): the site in each row of each colour
    rows: np.ndarray  # (sites,): the row of each site, counting through both colours
    active_to_frozen: _Taps
    active_to_active: _Taps
    frozen_to_frozen: _Taps


@functools.cache
def _checkerboard(lattice: Lattice) -> _Checkerboard:
    active = lattice.coordinates[lattice.sublattices == 0]
    frozen = np.array([0, 1]) - active
    sites = lattice.site_at(np.stack([active, frozen]))
    spare = len(active)
    colour, row = np.divmod(np.argsort(sites.ravel()), spare)

    def with_spare(table: np.ndarray, value: int) -> np.ndarray:
        return np.pad(table, ((0, 0), (0, 1)), constant_values=value)

    def taps(centres: np.ndarray, which: slice) -> _Taps:
        return _Taps(with_spare(row[lattice.site_at(centres + _OFFSETS[which, None])], spare))

    return _Checkerboard(
        with_spare(sites, 0),
        colour * (spare + 1) + row,
        taps(active, _OTHER),
        taps(active, _OWN),
        taps(frozen, _OWN),
    )


def _spline_parameters(
    weights: _Weights, board: _Checkerboard, frozen: jax.Array, temperature: jax.Array
) -> jax.Array:
    """`(3 * bins, sites, batch)` at the active sites, from the frozen angles `(sites, batch)`."""
    spins = jnp.stack(cos_sin(frozen))
    uniform = jnp.stack([jnp.broadcast_to(temperature, frozen.shape), jnp.ones_like(frozen)])

    def contribution(
        first: jax.Array, reads: _Taps, second: jax.Array, read_by: _Taps
    ) -> jax.Array:
        """What the hidden units on one colour add to the output."""
        patches = _spread(spins, reads).reshape(-1, *frozen.shape)
        inputs = jnp.concatenate([patches, uniform]).reshape(-1, frozen.size)
        hidden = _leaky_relu(_product(first, inputs))
        # Multiplying before shifting moves 3 * bins channels per tap, not `width`.
        by_tap = _product(second, hidden).reshape(len(read_by.rows), -1, *frozen.shape)
        return _collect(by_tap, read_by)

    raw = contribution(
        weights.hidden_at_active,
        board.active_to_frozen,
        weights.output_at_active,
        board.active_to_active,
    ) + contribution(
        weights.hidden_at_frozen,
        board.frozen_to_frozen,
        weights.output_at_frozen,
        board.active_to_frozen,
    )
    return once(raw + weights.output_bias[:, None, None])


def _leaky_relu(x: jax.Array) -> jax.Array:
    """`nn.leaky_relu`, without the select that makes it five times slower on a CPU."""
    return 0.505 * x + 0.495 * jnp.abs(x)


def _read(values: jax.Array, rows: np.ndarray, planes: np.ndarray) -> jax.Array:
    """`values[planes, rows]`, broadcast, for `values` of shape `(..., sites, batch)`.

    One flat index keeps this a copy of whole rows, with no transposes around it.
    """
    *_, sites, batch = values.shape
    flat = planes[..., None] * sites + rows
    picked = take_rows(jax.lax.collapse(values, 0, -1), flat.ravel())
    return picked.reshape(*flat.shape, batch)


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _spread(values: jax.Array, taps: _Taps) -> jax.Array:
    """What each tap reads, `(taps, channels, sites, batch)`, of `(channels, sites, batch)`."""
    return _read(values, taps.rows[:, None], np.arange(len(values)))


@functools.partial(jax.custom_vjp, nondiff_argnums=(1,))
def _collect(values: jax.Array, taps: _Taps) -> jax.Array:
    """The sum `(channels, sites, batch)` of what each tap reads of its own `values[tap]`."""
    count, channels = values.shape[:2]
    planes = np.arange(count * channels).reshape(count, channels)
    return functools.reduce(jnp.add, map(functools.partial(_read, values), taps.rows, planes))


# Each tap permutes the sites, so these two are each other's transposes under the inverse
# permutations. Autodiff would scatter and add, which is many times slower.
_spread.defvjp(
    lambda values, taps: (_spread(values, taps), None),
    lambda taps, _, gradient: (_collect(gradient, taps.inverse()),),
)
_collect.defvjp(
    lambda values, taps: (_collect(values, taps), None),
    lambda taps, _, gradient: (_spread(gradient, taps.inverse()),),
)


@jax.custom_vjp
def _product(matrix: jax.Array, columns: jax.Array) -> jax.Array:
    """`matrix @ columns` at full precision, since a GPU's default would spoil the densities."""
    return jnp.matmul(matrix, columns, precision=jax.lax.Precision.HIGHEST)


def _product_backward(
    operands: tuple[jax.Array, jax.Array], gradient: jax.Array
) -> tuple[jax.Array, jax.Array]:
    matrix, columns = operands
    # The barrier keeps the transpose out of the product, where it would halve a CPU's speed.
    transposed = jax.lax.optimization_barrier(matrix.T)
    return _product(gradient, columns.T), _product(transposed, gradient)


_product.defvjp(lambda *operands: (_product(*operands), operands), _product_backward)
