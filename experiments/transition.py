"""The BKT transition from the helicity modulus: `python -m experiments.transition`."""

from pathlib import Path

import numpy as np
from absl import app, flags
from scipy import optimize

import xyjax
from xyjax import storage
from xyjax.analysis import Estimate
from xyjax.report import figures
from xyjax.storage import Table

_SIZES = flags.DEFINE_list("sizes", ["16", "32", "64", "128"], "At least three.")
_SAMPLES = flags.DEFINE_integer("samples", 40_000, "Per fitted point at L = 128; more below.")
_WORK = flags.DEFINE_string("work", "runs/transition", "For the runs, which resume.")
_OUT = flags.DEFINE_string("out", "experiments/results/transition", "For the results.")

FITTED = np.linspace(0.86, 0.92, 5)
_PLOTTED = (0.5, 0.6, 0.7, 0.8, 0.96, 1.0, 1.05, 1.1, 1.2)
_COLUMNS = ("temperature", "helicity_modulus", "helicity_modulus_err", "eta", "eta_err")


def critical_stiffness(log_ratio: np.ndarray) -> np.ndarray:
    """Υ/T at the transition, for ln(L/L₀).

    The constants are those of a square torus (Hasenbusch, cond-mat/0502556). The ln ln term is the
    next order of the Kosterlitz flow; without it, sizes like ours put T_BKT too low.
    """
    return 0.63650818 + 0.31889945 / (log_ratio + np.log(log_ratio) / 2)


def fit(sizes: np.ndarray, stiffness: np.ndarray, errors: np.ndarray) -> tuple[Estimate, float]:
    """T_BKT, and χ² per degree of freedom, from Υ/T `(sizes, temperatures)` at `FITTED`.

    Each size is a parabola in T that passes through `critical_stiffness` at T_BKT.
    """

    def residuals(parameters: np.ndarray) -> np.ndarray:
        critical, offset, *rest = parameters
        slopes, bends = np.reshape(rest, (2, -1, 1))
        distance = FITTED - critical
        curves = critical_stiffness(np.log(sizes) + offset)[:, None]
        return ((curves + distance * (slopes + bends * distance) - stiffness) / errors).ravel()

    start = [FITTED.mean(), 1.0, *[-2.0] * len(sizes), *[0.0] * len(sizes)]
    best = optimize.least_squares(residuals, start, x_scale="jac")
    error = np.sqrt(np.linalg.inv(best.jac.T @ best.jac)[0, 0])
    return Estimate(best.x[0], error), 2 * best.cost / (stiffness.size - len(start))


def simulate(sizes: list[int], samples: int, work: Path) -> Table:
    parts = []
    for side in sizes:
        for name, temperatures, share in (("fit", FITTED, 1), ("plot", _PLOTTED, 0.1)):
            count = max(2000, int(samples * share * min(8, 128 / side)))
            output = xyjax.Output(work / f"{name}_{side}", progress=True)
            result = xyjax.monte_carlo(
                xyjax.xy(side, temperatures), count, seed=side, output=output
            )
            if result.problems:
                raise ValueError(f"At L = {side}, {result.problems[0]}")
            columns = {column: result.table[column] for column in _COLUMNS}
            parts.append({"size": np.full(len(temperatures), side), **columns})
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    order = np.lexsort((table["temperature"], table["size"]))
    return {name: values[order] for name, values in table.items()}


def extrapolate(table: Table) -> dict[str, float]:
    """The error adds, to the fit's own, the shift from leaving out the smallest size."""
    sizes, used = np.unique(table["size"]), np.isin(table["temperature"], FITTED)
    values, errors = (table[name][used].reshape(len(sizes), -1) / FITTED for name in _COLUMNS[1:3])
    critical, chi_squared = fit(sizes, values, errors)
    shift = abs(fit(sizes[1:], values[1:], errors[1:])[0].value - critical.value)
    return {
        "t_bkt": float(critical.value),
        "t_bkt_err": float(np.hypot(critical.error, shift)),
        "statistical_err": float(critical.error),
        "size_err": float(shift),
        "chi_squared_per_dof": chi_squared,
    }


def draw(table: Table, critical: Estimate, path: Path) -> None:
    figure, (helicity, exponent) = figures.grid(2, f"T_BKT = {critical}")
    for side in np.unique(table["size"]):
        temperature, *columns = (table[name][table["size"] == side] for name in _COLUMNS)
        helicity.errorbar(temperature, columns[0], columns[1], fmt=".-", label=f"L = {side}")
        exponent.errorbar(temperature, columns[2], columns[3], fmt=".-")
    span = np.array([0.5, 1.2])
    helicity.plot(span, 2 * span / np.pi, "k--", label="2T/π")
    exponent.axhline(0.25, color="k", linestyle="--")
    exponent.set_ylim(0, 0.6)
    for axes, heading in ((helicity, "helicity modulus"), (exponent, "η, from G(r)")):
        axes.axvline(float(critical.value), color="0.7", zorder=0)
        figures.label(axes, "temperature", heading)
    helicity.legend()
    figures.save(figure, path)


def main(argv: list[str]) -> None:
    xyjax.prepare()
    sizes, out = sorted({int(side) for side in _SIZES.value}), Path(_OUT.value)
    if len(sizes) < 3 or sizes[0] < 8:
        raise app.UsageError("--sizes needs three or more sides, each at least 8.")
    table = simulate(sizes, _SAMPLES.value, Path(_WORK.value))
    found = extrapolate(table)
    critical = Estimate(np.array(found["t_bkt"]), np.array(found["t_bkt_err"]))
    out.mkdir(parents=True, exist_ok=True)
    storage.write_table(out / "helicity.csv", table)
    storage.write_table(out / "fit.csv", {name: [value] for name, value in found.items()})
    draw(table, critical, out / "transition.png")
    print(f"T_BKT = {critical}, with χ²/dof = {found['chi_squared_per_dof']:.2f}. Saved in {out}")


if __name__ == "__main__":
    app.run(main)
