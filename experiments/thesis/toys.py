"""Figures 3.1 and 3.3: spline flows fitted to a density on the circle and to one on the torus."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from experiments.thesis import fitting
from experiments.thesis.toy_flow import ToyFlow
from experiments.thesis.workspace import Workspace, launch
from xyjax.flows import Params
from xyjax.report import figures
from xyjax.training import make_optimizer

# The thesis shows its mixture but does not list it.
_SHARES = np.array([0.3, 0.2, 0.35, 0.15])
_CENTRES = np.array([-2.2, -0.7, 0.9, 2.3])
_CONCENTRATIONS = np.array([12.0, 25.0, 8.0, 18.0])
_GRID_POINTS = 2**16


def log_mixture(points: jax.Array) -> jax.Array:
    log_heights = np.log(_SHARES / (math.tau * special.i0(_CONCENTRATIONS)))
    exponents = _CONCENTRATIONS * jnp.cos(points[0, :, None] - _CENTRES)
    return jax.nn.logsumexp(exponents + log_heights, axis=-1)


def log_ridge(points: jax.Array) -> jax.Array:
    return 4 * jnp.cos(points[0] - points[1]) - math.log(math.tau**2 * special.i0(4))


def _mixture_samples() -> np.ndarray:
    generator = np.random.default_rng(0)
    component = generator.choice(len(_SHARES), (1, 2**20), p=_SHARES)
    return generator.vonmises(_CENTRES[component], _CONCENTRATIONS[component])


class Toy(NamedTuple):
    flow: ToyFlow
    log_target: Callable[[jax.Array], jax.Array]  # Normalized.
    loss: str
    thesis_ess: float  # In percent.


TOYS = {
    "circle_reverse_kl": Toy(ToyFlow(1, 10), log_mixture, "reverse_kl", 99.86),
    "circle_forward_kl": Toy(ToyFlow(1, 10), log_mixture, "forward_kl", 99.61),
    "torus_reverse_kl": Toy(ToyFlow(2, 8, hidden=16), log_ridge, "reverse_kl", 98.4),
}


@dataclasses.dataclass(frozen=True)
class Schedule:
    steps: int = 8000
    batch_size: int = 512
    learning_rate: float = 5e-3


def train(workspace: Workspace, toy: Toy, schedule: Schedule) -> Params:
    def reverse_kl(params: Params, key: jax.Array, data: tuple) -> jax.Array:
        shape = (toy.flow.axes, schedule.batch_size)
        base = jax.random.uniform(key, shape, minval=-math.pi, maxval=math.pi)
        points, _ = toy.flow.push(params, base)
        # The score term has a mean of zero. Without it the noise vanishes as the fit becomes exact.
        log_prob = toy.flow.log_prob(jax.lax.stop_gradient(params), points)
        return (log_prob - toy.log_target(points)).mean()

    def forward_kl(params: Params, key: jax.Array, data: jax.Array) -> jax.Array:
        points = jax.random.choice(key, data, (schedule.batch_size,), axis=1)
        return -toy.flow.log_prob(params, points).mean()

    forward = toy.loss == "forward_kl"
    return fitting.fit(
        workspace.folder("toy", toy.flow, toy.loss, schedule),
        toy.flow.init,
        forward_kl if forward else reverse_kl,
        make_optimizer("adam", schedule.learning_rate, max(schedule.steps, 1)),
        schedule.steps,
        _mixture_samples if forward else tuple,
    )


def grid(axes: int) -> np.ndarray:
    """Midpoints `(axes, points)` of equal cells that tile the circle or the torus."""
    count = round(_GRID_POINTS ** (1 / axes))
    return (math.tau * (np.indices((count,) * axes).reshape(axes, -1) + 0.5) / count) - math.pi


def densities(toy: Toy, params: Params) -> np.ndarray:
    """The target's and the flow's, `(2, points)` on the grid."""
    both = jax.jit(lambda x: (toy.log_target(x), toy.flow.log_prob(params, x)))
    return np.exp(np.array(both(grid(toy.flow.axes)), np.float64))


def _draw(workspace: Workspace, fitted: dict[str, Params], ess: dict[str, float]) -> None:
    figure, (*lines, maps, exact, learned) = figures.grid(5, "Figures 3.1 and 3.3: toy problems")
    angles, base = grid(1)[0], grid(1)[:, ::64]
    for axes, name in zip(lines, TOYS, strict=False):
        toy = TOYS[name]
        target, flow = densities(toy, fitted[name])
        axes.fill_between(angles[::64], target[::64], color="0.8", label="target")
        axes.plot(angles, flow, label="flow")
        figures.label(axes, "x", f"{toy.loss}, ESS {ess[name]:.2f}%")
        images = np.unwrap(jax.jit(toy.flow.push)(fitted[name], base)[0][0])
        maps.plot(base[0], images, label=toy.loss)
    lines[0].legend()
    maps.legend()
    figures.label(maps, "z", "the learned bijections, unwrapped")
    name = "torus_reverse_kl"
    headings = ("target", f"reverse_kl, ESS {ess[name]:.2f}%")
    pair = densities(TOYS[name], fitted[name]).reshape(2, math.isqrt(_GRID_POINTS), -1)
    for axes, density, heading in zip((exact, learned), pair, headings, strict=True):
        extent = (-math.pi, math.pi, -math.pi, math.pi)
        axes.imshow(density.T, origin="lower", extent=extent, vmin=0, vmax=pair[0].max())
        axes.set_ylabel("x₂")
        figures.label(axes, "x₁", heading)
    figures.save(figure, workspace.result("toys.png"))


def run(workspace: Workspace) -> None:
    fitted, rows = {}, []
    for name, toy in TOYS.items():
        schedule = workspace.settings(name, Schedule(), steps=300, batch_size=128)
        fitted[name] = train(workspace, toy, schedule)
        target, flow = densities(toy, fitted[name])
        cell = math.tau**toy.flow.axes / len(flow)
        # Quadrature gives ⟨w⟩²/⟨w²⟩ with no noise, and sees any region that the flow misses.
        scores = {"ess": 100 / (cell * (target**2 / flow).sum()), "thesis_ess": toy.thesis_ess}
        rows.append({"toy": name, **scores, "mass": cell * flow.sum(), **vars(schedule)})
    workspace.write("toys.csv", rows, ("toy", "ess", "thesis_ess"))
    _draw(workspace, fitted, {row["toy"]: row["ess"] for row in rows})


if __name__ == "__main__":
    launch(run)
