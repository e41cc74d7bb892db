"""A user's energy of several sites, frozen, and examined at random values of them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.frozen import Frozen
from xyjax.spaces import Space
from xyjax.terms import periodic

_POINTS = 2**16


class SampledEnergy:
    """Calling it gives the energy above `lowest`, elementwise over its arguments' leading axes.

    Attributes:
        lowest: About the smallest value in a compact space, and otherwise zero.
        is_isotropic: Whether adding one angle to all its arguments leaves it as it is.
        prefers_no_turn: Whether it is even in the angles, and lowest where they are all equal.
        span, sharpness, smoothness, rounding, digest: As for `periodic.PeriodicEnergy`.
    """

    def __init__(self, name: str, function: Callable[..., Any], space: Space, arity: int) -> None:
        self._frozen = Frozen(name, function, *(space.shape,) * arity)
        result, self._axes = self._frozen.result, len(space.shape)
        if getattr(result, "shape", None) != () or result.dtype.kind == "c":
            raise RequestError(f"`{name}` must give one real energy for each placement.")
        self.lowest = 0.0
        # A fixed sequence that fills the cube, so that the digest depends on no generator.
        uniforms = np.sqrt(np.arange(4 * arity) + np.pi)[:, None] * np.arange(1, _POINTS + 1) % 1
        with jax.ensure_compile_time_eval(), jax.enable_x64():
            draws: Any = jnp.asarray(uniforms.reshape(arity, 2, 2, _POINTS))
            sites = np.array([space.sample_prior(draw.__getitem__) for draw in draws])
        sites[:, 0] = space.landmarks[0]
        # Made before `lowest` is known, this program gives the plain values.
        program = jax.jit(lambda sites: self(*sites))
        values = periodic.tabulate(program, sites)
        if not np.isfinite(values).all():
            raise RequestError(f"`{name}` must be finite.")
        self.span, scale = float(np.ptp(values)), np.abs(values).max()
        self.digest, tolerance = periodic.digest(values), 1e-6 * self.span + 1e-12 * scale

        def is_same(moved: np.ndarray) -> bool:
            return np.mean(np.abs(periodic.tabulate(program, moved) - values) > tolerance) < 1e-3

        self.is_isotropic = self.prefers_no_turn = False
        self.sharpness, self.smoothness = min(self.span / 2, np.inf if space.is_unit else 1), 0
        if space.is_angle:
            if not all(is_same(sites + turn[:, None]) for turn in 2 * np.pi * np.eye(arity)):
                raise RequestError(f"`{name}` must be periodic in 2π in each angle.")
            self.is_isotropic = is_same(sites + 1)
            self.prefers_no_turn = is_same(-sites) and values[0] <= values.min() + tolerance
            # A closed line of this slope crosses every plane on which a kink is likely to lie.
            rates = 2.0 ** np.arange(arity)
            self.smoothness = periodic.smoothness(
                lambda t: self(*(a + r * t for a, r in zip(sites[:, 1], rates, strict=True)))
            )
        rounded = periodic.tabulate(program, sites, double=False)
        self.rounding = float(np.quantile(np.abs(rounded - values), 0.9))
        self.lowest = float(f"{values.min():.7g}") if space.is_unit else 0.0

    def __repr__(self) -> str:
        return self.digest

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, SampledEnergy) and self._frozen == other._frozen

    def __hash__(self) -> int:
        return hash(self._frozen)

    def __call__(self, *values: jax.Array) -> jax.Array:
        core = "(n)" * self._axes or "()"
        function = jnp.vectorize(self._frozen, signature=f"{','.join([core] * len(values))}->()")
        return function(*values).astype(values[0].dtype) - self.lowest
