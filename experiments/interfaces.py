"""What a twisted boundary costs: `python -m experiments.interfaces`.

For Ising spins that is the tension of an interface, which Onsager solved. For XY spins a small
twist φ costs Υφ²/2 on a square, where Υ is the helicity modulus.
"""

from pathlib import Path

import numpy as np
from absl import app, flags

import xyjax
from experiments.coverage import exact_magnets
from xyjax import storage
from xyjax.analysis import Estimate
from xyjax.report import render

_SIDE = flags.DEFINE_integer("side", 12, "Of both lattices.")
_TABLE = flags.DEFINE_string("table", "experiments/results/interfaces.csv", "For the results.")
_TWIST = 1.0


def cost(ensembles: xyjax.Ensembles, error: float) -> Estimate:
    """The free energy of the second row, less that of the first."""
    value, spread = xyjax.free_energy(ensembles, error, relative=True)["log_z_difference"]
    temperature = ensembles.parameters["temperature"][0]
    return Estimate(-temperature * value[1], temperature * spread[1])


def study(side: int) -> list[tuple[str, float, float, float, float, float]]:
    """Each row has what was found, and then what it should be at this size and in the limit."""
    rows = []
    for temperature in (1.6, 1.8, 2.0):
        value, error = cost(xyjax.ising(side, temperature, twist=[0, np.pi]), 0.04)
        plain, twisted = (
            exact_magnets.ising_torus(side, temperature, t)["log_z"] for t in (False, True)
        )
        exact = float(temperature * (plain - twisted) / side)
        onsager = 2 + temperature * np.log(np.tanh(1 / temperature))
        rows.append(("Ising tension", temperature, value / side, error / side, exact, onsager))
    for temperature in (0.4, 0.6, 0.8):
        value, error = cost(xyjax.xy(side, temperature, twist=[0, _TWIST]), 0.01)
        modulus = xyjax.monte_carlo(xyjax.xy(side, temperature))["helicity_modulus"].value[0]
        scale = 2 / _TWIST**2
        rows.append(("XY stiffness", temperature, scale * value, scale * error, modulus, np.nan))
    return rows  # type: ignore[return-value]


def main(_: list[str]) -> None:
    xyjax.prepare()
    names, rows = (
        ("quantity", "temperature", "value", "value_err", "expected", "limit"),
        study(_SIDE.value),
    )
    Path(_TABLE.value).parent.mkdir(parents=True, exist_ok=True)
    storage.write_table(Path(_TABLE.value), dict(zip(names, zip(*rows, strict=True), strict=True)))
    print(render(names, [[name, *(f"{x:.4f}" for x in numbers)] for name, *numbers in rows]))


if __name__ == "__main__":
    app.run(main)
