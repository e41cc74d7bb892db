"""Benchmarks, on Linux: `python -m experiments.benchmark [--sections=metropolis,flows]`."""

from pathlib import Path

from absl import app, flags

from experiments.benchmark import agreement, log_z, magnets, peers, survey
from xyjax import storage
from xyjax.report import render

_SECTIONS = {
    section.__name__: section
    for section in (
        *(peers.metropolis, peers.independent_samples, peers.cc_csf, peers.phi4),
        *(magnets.spins, magnets.critical_spins, magnets.bonds, magnets.realizations),
        *(magnets.tempering, log_z.log_z),
        *(survey.kernels, survey.flows, survey.losses, survey.files),
        *(survey.two_cores, survey.commands, agreement.weights),
    )
}
_CHOSEN = flags.DEFINE_list("sections", list(_SECTIONS), "Which to run.")
_SCALE = flags.DEFINE_float("scale", 1.0, "Multiplies the amount of work: raise it for a GPU.")
_OUT = flags.DEFINE_string("out", "runs/benchmark", "The folder for one CSV file per section.")
flags.register_validator(
    _CHOSEN, lambda names: set(names) <= set(_SECTIONS), f"Choose from {', '.join(_SECTIONS)}."
)


def main(_: list[str]) -> None:
    folder = Path(_OUT.value)
    folder.mkdir(parents=True, exist_ok=True)
    for name in _CHOSEN.value:
        rows = list(_SECTIONS[name](_SCALE.value))
        storage.write_table(
            folder / f"{name}.csv", {key: [row[key] for row in rows] for key in rows[0]}
        )
        cells = [[v if isinstance(v, str) else f"{v:.3g}" for v in row.values()] for row in rows]
        print(name, render(list(rows[0]), cells), "", sep="\n", flush=True)


if __name__ == "__main__":
    app.run(main)
