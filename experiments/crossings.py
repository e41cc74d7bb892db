"""Critical temperatures from crossings of a Binder ratio: `python -m experiments.crossings`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from absl import app, flags
from scipy import optimize

import xyjax
from xyjax import storage
from xyjax.analysis import Estimate
from xyjax.report import figures
from xyjax.storage import Table


class Study(NamedTuple):
    ensembles: Callable[..., xyjax.Ensembles]  # From a side and temperatures.
    column: str
    temperatures: np.ndarray
    samples: dict[int, int]  # By side.


STUDIES = {
    "chiral": Study(
        functools.partial(xyjax.xy, flux=0.5),
        "chirality_binder_ratio",
        np.linspace(0.448, 0.460, 4),
        {16: 200_000, 24: 150_000, 32: 150_000, 48: 60_000},
    ),
    "heisenberg": Study(
        functools.partial(xyjax.heisenberg, dimensions=3),
        "binder_ratio",
        np.linspace(1.434, 1.452, 4),
        {8: 400_000, 12: 600_000, 16: 500_000, 24: 250_000},
    ),
}
_STUDY = flags.DEFINE_enum("study", "heisenberg", list(STUDIES), "Which transition.")
_SCALE = flags.DEFINE_float("share", 1.0, "Multiplies the samples.")
_WORK = flags.DEFINE_string("runs_in", "runs/crossings", "For the runs, which resume.")
_OUT = flags.DEFINE_string("results_in", "experiments/results/crossings", "For the results.")


def simulate(study: Study, share: float, work: Path) -> Table:
    parts = []
    for side, samples in study.samples.items():
        result = xyjax.monte_carlo(
            study.ensembles(side, study.temperatures),
            int(share * samples),
            seed=side,
            output=xyjax.Output(work / str(side), progress=True),
        )
        if result.problems:
            raise ValueError(f"At L = {side}, {result.problems[0]}")
        parts.append([0 * study.temperatures + side, study.temperatures, *result[study.column]])
    names = ("size", "temperature", "ratio", "ratio_err")
    return dict(zip(names, np.concatenate(parts, axis=1), strict=True))


def crossing(table: Table) -> dict[str, float]:
    """Each curve is one parabola in (T - T_c) L^(1/ν), with ν free, and a correction in 1/L."""
    sizes, temperatures = table["size"] / table["size"].max(), table["temperature"]

    def residuals(parameters: np.ndarray) -> np.ndarray:
        critical, power, correction, *coefficients = parameters
        curves = np.polyval(coefficients, (temperatures / critical - 1) * sizes**power)
        return (curves + correction / sizes - table["ratio"]) / table["ratio_err"]

    start = [temperatures.mean(), 1.2, 0.0, 0.0, 5.0, table["ratio"].mean()]
    best = optimize.least_squares(residuals, start, x_scale="jac")
    chi_squared = 2 * best.cost / (len(sizes) - len(start))
    # A poor fit shows further corrections, and widens the error.
    variance = np.linalg.inv(best.jac.T @ best.jac)[0, 0] * max(chi_squared, 1)
    return {
        "temperature": best.x[0],
        "temperature_err": np.sqrt(variance),
        "chi_squared_per_dof": chi_squared,
    }


def main(_: list[str]) -> None:
    xyjax.prepare()
    name, out = _STUDY.value, Path(_OUT.value)
    table = simulate(STUDIES[name], _SCALE.value, Path(_WORK.value) / name)
    found = crossing(table)
    critical = Estimate(np.array(found["temperature"]), np.array(found["temperature_err"]))
    out.mkdir(parents=True, exist_ok=True)
    storage.write_table(out / f"{name}.csv", table)
    storage.write_table(out / f"{name}_fit.csv", {key: [value] for key, value in found.items()})
    figure, (axes,) = figures.grid(1, f"{name}: T_c = {critical}")
    for side in np.unique(table["size"]):
        _, x, values, errors = (column[table["size"] == side] for column in table.values())
        axes.errorbar(x, values, errors, fmt=".-", label=f"L = {side:g}")
    axes.legend()
    axes.locator_params(nbins=4)
    figures.label(axes, "temperature", STUDIES[name].column)
    figures.save(figure, out / f"{name}.png")
    print(f"T_c = {critical}, with χ²/dof = {found['chi_squared_per_dof']:.2f}. Saved in {out}")


if __name__ == "__main__":
    app.run(main)
