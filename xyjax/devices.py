"""Spreading work over cores, devices and hosts.

Work comes in *blocks* of fixed size, each with its own random stream, so results do not depend on
how many devices share them.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Whole = TypeVar("Whole", bool, int)
AXIS = "blocks"
SHARED, SPLIT = PartitionSpec(), PartitionSpec(AXIS)
# Sites in flight on one accelerator: enough to fill it, in a few GB.
_ACCELERATOR_SITES = 2**26
# XLA stops at 256 bits by default. Where a CPU has 512, sweeps take a quarter less time.
_COMPILER_OPTIONS = {"cpu": {"xla_cpu_prefer_vector_width": 512}}


def use_all_cores() -> None:
    """Makes each core a CPU device, unless JAX has started or the user chose a count."""
    chosen = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    if not chosen and jax.config.jax_num_cpu_devices < 0:  # type: ignore[attr-defined]
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        with contextlib.suppress(RuntimeError):
            jax.config.update("jax_num_cpu_devices", len(cores) if cores else os.cpu_count())


@functools.cache
def mesh() -> Mesh:
    use_all_cores()
    return Mesh(np.array(jax.devices()), (AXIS,))


def on_cpu() -> bool:
    return mesh().devices.flat[0].platform == "cpu"


def float_dtype() -> np.dtype:
    return np.dtype(jax.dtypes.canonicalize_dtype(np.float64))


def is_writer() -> bool:
    """Whether this is the one process that writes results."""
    return mesh().devices.flat[0].process_index == jax.process_index()


def agree(value: Whole) -> Whole:
    """The writer's `value`, on every process."""
    if jax.process_count() == 1:
        return value
    return type(value)(multihost_utils.broadcast_one_to_all(np.int32(value)))


def all_same(text: str) -> bool:
    """Whether every process gave this `text`."""
    if jax.process_count() == 1:
        return True
    digest = np.frombuffer(hashlib.sha256(text.encode()).digest(), np.uint32)
    return bool((multihost_utils.process_allgather(digest) == digest).all())


def place(tree: Any, spec: PartitionSpec) -> Any:
    """Arrays on the mesh, from host arrays that every process holds."""

    sharding = NamedSharding(mesh(), spec)

    def put(leaf: Any) -> jax.Array:
        if isinstance(leaf, jax.Array) and leaf.sharding == sharding:
            return leaf
        leaf = np.asarray(leaf)
        leaf = leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype), copy=False)
        return jax.make_array_from_callback(leaf.shape, sharding, lambda index: leaf[index])

    return jax.tree.map(put, tree)


def fetch(tree: Any) -> Any:
    """Host arrays on every process, from arrays on the mesh."""
    if jax.process_count() == 1:
        return jax.device_get(tree)
    return multihost_utils.process_allgather(tree, tiled=True)


def sharded(
    function: Callable[..., Any], in_specs: Any, out_specs: Any, donated: tuple[int, ...] = ()
) -> Any:
    """`function`, compiled to run on each device's share."""
    return jax.jit(
        jax.shard_map(
            function, mesh=mesh(), in_specs=in_specs, out_specs=out_specs, check_vma=False
        ),
        donate_argnums=donated,
        compiler_options=_COMPILER_OPTIONS.get(jax.default_backend()),
    )


def deal(blocks: Any, capacity: int) -> tuple[Any, np.ndarray]:
    """Deals blocks round the devices, padded to `capacity` each, and marks the real ones."""
    count = len(jax.tree.leaves(blocks)[0])
    order = np.arange(mesh().size * capacity).reshape(capacity, -1).T.ravel()
    return jax.tree.map(lambda leaf: leaf[order.clip(max=count - 1)], blocks), order < count


def undeal(dealt: Any, real: np.ndarray) -> Any:
    """The inverse of `deal`."""
    position = np.arange(len(real)).reshape(mesh().size, -1).T.ravel()[: real.sum()]
    return jax.tree.map(lambda leaf: leaf[position], dealt)


def each_block(function: Callable[[Any], Any], blocks: Any, real: jax.Array) -> Any:
    """Maps over one device's blocks: in turn on a CPU, to stay in cache, and at once elsewhere."""
    if not on_cpu():
        return jax.vmap(function)(blocks)
    # Tracing is slow, and `jit` lets the shape query and the loop share one trace.
    traced = jax.jit(function)
    shapes = jax.eval_shape(traced, jax.tree.map(lambda leaf: leaf[0], blocks))

    def skip(_: Any) -> Any:
        return jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)

    return jax.lax.map(lambda pair: jax.lax.cond(pair[0], traced, skip, pair[1]), (real, blocks))


class Resident:
    """An array of blocks that stays on the devices, in one dealt part for each call of a program.

    `np.asarray` fetches it, and every process must ask for that together.
    """

    def __init__(self, reals: list[np.ndarray], *parts: jax.Array) -> None:
        self._reals, self.parts = reals, parts

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        starts = np.cumsum([0, *map(np.sum, self._reals)])
        blocks = np.empty((starts[-1], *self.parts[0].shape[1:]), dtype or self.parts[0].dtype)
        for part, real, start in zip(self.parts, self._reals, starts, strict=False):
            # An array keeps what was fetched from it for as long as it lives, so fetch from a copy.
            blocks[start : start + real.sum()] = undeal(fetch(part.copy()), real)
        return blocks


@functools.lru_cache(maxsize=64)
def compiled(function: Callable[..., Any], static: tuple[Any, ...]) -> Any:
    """The program behind `advance_blocks`, of `(shared, blocks, state, real)`."""

    def on_device(shared: Any, blocks: Any, state: Any, real: jax.Array) -> Any:
        return each_block(lambda pair: function(*static, shared, *pair), (blocks, state), real)

    return sharded(on_device, (SHARED, SPLIT, SPLIT, SPLIT), SPLIT, donated=(2,))


def advance_blocks(
    function: Callable[..., Any],
    static: tuple[Any, ...],
    shared: Any,
    blocks: Any,
    state: Any,
    *,
    block_sites: int,
    cpu_capacity: int = 1,
) -> tuple[Any, Any]:
    """`function(*static, shared, block, state)` for each block, giving a new state and outputs.

    Blocks lie along the first axis of every leaf. The outputs are host arrays. The new state is
    `Resident`, and a resident `state` is used up. A CPU takes `cpu_capacity` blocks per call,
    whatever their number, so that new jobs reuse what is compiled.
    """
    count, devices = len(jax.tree.leaves(blocks)[0]), mesh().size
    capacity = cpu_capacity
    if not on_cpu():
        needed = 1 << (-(-count // devices) - 1).bit_length()
        capacity = max(1, min(needed, _ACCELERATOR_SITES // block_sites))
    shared, per_call = place(shared, SHARED), devices * capacity
    order = [
        deal(np.arange(s, min(s + per_call, count)), capacity) for s in range(0, count, per_call)
    ]

    def part(call: int, leaf: Any) -> jax.Array:
        return (
            leaf.parts[call] if isinstance(leaf, Resident) else place(leaf[order[call][0]], SPLIT)
        )

    # Queueing calls keeps every device busy; a bounded queue keeps memory flat.
    depth = max(1, 2**22 // (block_sites * capacity))
    states, queued, done = [], [], []
    for call, (_, real) in enumerate(order):
        inputs = jax.tree.map(functools.partial(part, call), (blocks, state))
        moved, outputs = compiled(function, static)(shared, *inputs, place(real, SPLIT))
        states.append(moved)
        queued.append((outputs, real))
        if len(queued) == depth or call == len(order) - 1:
            jax.block_until_ready(moved)
            done += [undeal(fetch(outputs), real) for outputs, real in queued]
            queued = []
    state = jax.tree.map(functools.partial(Resident, [real for _, real in order]), *states)
    return state, done[0] if len(done) == 1 else jax.tree.map(lambda *p: np.concatenate(p), *done)


def _stateless(function: Callable[..., Any], *arguments: Any) -> Any:
    return (), function(*arguments[:-1])


def map_blocks(
    function: Callable[..., Any], static: tuple[Any, ...], shared: Any, blocks: Any, **sizes: int
) -> Any:
    """`advance_blocks` for a `function(*static, shared, block)` that has no state."""
    return advance_blocks(_stateless, (function, *static), shared, blocks, (), **sizes)[1]


def work_scale() -> int:
    """How many CPU cores' worth of work a chunk should hold."""
    return mesh().size * (1 if on_cpu() else 256)
