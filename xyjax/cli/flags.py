"""Each command's flags and help. Nothing here imports JAX, so help is quick."""

import re
import textwrap
from typing import Any, NamedTuple

from absl import flags

from xyjax.errors import RequestError

_TEXT, _WHOLE, _REAL = flags.DEFINE_string, flags.DEFINE_integer, flags.DEFINE_float
_SWITCH = flags.DEFINE_boolean

# A flag that is left out is None, and takes the library's default.
_FLAGS: dict[str, tuple[Any, str]] = {
    "model": (_TEXT, "xy (default), heisenberg, ising, clock or phi4."),
    "states": (_WHOLE, "Of the clock model. Default 6."),
    "lattice": (_TEXT, "square (default; hypercubic), triangular, honeycomb or kagome."),
    "boundary": (_TEXT, "periodic (default) or open, for all axes or as periodic,open."),
    "bonds": (_TEXT, "In place of a lattice: a text file of rows i j J, or i j J A, from site 0."),
    "flux": (_TEXT, "Quanta per plaquette, such as 0.5, which is fully frustrated, or 1/3."),
    "twist": (_TEXT, "Radians across the first axis's boundary, as values and ranges."),
    "disorder": (_TEXT, "bimodal:P, gaussian, vacancies:P, or phases:K (0 is the gauge glass)."),
    "realizations": (_WHOLE, "Of the disorder, to average over. Default 32."),
    "disorder_seed": (_WHOLE, "Default 0. The same gives the same realizations."),
    "tempering": (_SWITCH, "Parallel tempering. By default auto uses it where a model needs it."),
    "size": (
        _TEXT,
        "Cells along one side, or all of them as 16x8 or 8x8x8. Default 16, or that of the input.",
    ),
    "dimensions": (_WHOLE, "1 to 4 (default 2), when --size is one side."),
    "temperatures": (
        _TEXT,
        "Values and ranges first:last:count, such as 0.5,0.9 or 0.05:2.05:32, the default "
        "(1:4.1:32 for ising).",
    ),
    "coupling": (_TEXT, "J, of either sign, or one for each axis as 1x0.4. Default 1."),
    "kappa": (_TEXT, "phi4's hopping parameter, as values and ranges. Default 0.2."),
    "lam": (_TEXT, "phi4's quartic coupling, as values and ranges. Default 0.022."),
    "field": (_TEXT, "A field h along x, as values and ranges. Only one flag may give a list."),
    "observables": (
        _TEXT,
        "More than the usual, joined by commas: nematic, harmonic:N, order:KxK (K in turns per "
        "cell), structure_factor, correlator, field_response.",
    ),
    "samples": (
        _WHOLE,
        "For each temperature, over all chains. Default 10000; 2048 for anneal; 500 for each "
        "realization of disorder. For train, those that check the model.",
    ),
    "seed": (_WHOLE, "Default 0. The same seed and settings give the same numbers."),
    "algorithm": (
        _TEXT,
        "auto (default), metropolis, random_site, heatbath, overrelaxation or wolff.",
    ),
    "thin": (_WHOLE, "Sweeps per kept sample. Default: from the autocorrelation time."),
    "warmup": (_WHOLE, "Sweeps before the first sample. Default: until the chains have settled."),
    "chains": (
        _WHOLE,
        "For each temperature. Default: from --samples. A GPU needs thousands in all.",
    ),
    "flow": (_TEXT, "multiscale (default for xy), spectral (default for phi4), cc_csf or snf."),
    "loss": (_TEXT, "forward_kl (default) or reverse_kl, which for snf is the mean work."),
    "steps": (_WHOLE, "Training steps. Default: a few minutes' worth at L = 16."),
    "batch_size": (_WHOLE, "Configurations per step, rounded up to fill equal micro-batches."),
    "learning_rate": (_REAL, "The peak of the schedule."),
    "optimizer": (_TEXT, "soap, or adam (default for cc_csf)."),
    "magnetization_normalization": (
        _SWITCH,
        "cc_csf with forward_kl: turn the data along +x. On by default.",
    ),
    "alpha": (_REAL, "cc_csf with reverse_kl: the tempering. Default 0.1."),
    "regularizer": (
        _REAL,
        "cc_csf with reverse_kl: the weight of the summed squared angles. Default 0.0507.",
    ),
    "width": (_WHOLE, "Of the networks' hidden layers."),
    "depth": (_WHOLE, "multiscale: gated layers."),
    "neighbours": (_WHOLE, "multiscale: known spins that each site sees."),
    "components": (_WHOLE, "multiscale: von Mises densities in each mixture."),
    "blocks": (_WHOLE, "Coupling blocks; n_ab for snf."),
    "bins": (_WHOLE, "cc_csf: pieces of each spline."),
    "updates": (
        _WHOLE,
        "Monte Carlo sweeps in an evolution; n_sb for snf. anneal chooses by default.",
    ),
    "protocol": (
        _TEXT,
        "The share of the way covered at even times, such as 0,0.1,0.4,1. Default linear.",
    ),
    "resample": (_SWITCH, "Resample when weights grow uneven, as in sequential Monte Carlo."),
    "error": (_TEXT, "To aim at, in ln Z: 0.05 or log_z:0.05. Default 0.05, more past 4096 sites."),
    "relative": (_SWITCH, "Give only differences from the first row, by evolutions each way."),
    "route": (_TEXT, "auto (default), flow or integration."),
    "data": (_TEXT, "Configurations for forward_kl: a run with --save_samples, or your own file."),
    "checkpoint": (
        _TEXT,
        "A trained model's folder or file: to sample, or to start training from.",
    ),
    "correction": (
        _TEXT,
        "reweight (default), metropolis, or none (default for cc_csf; approximate).",
    ),
    "units": (_TEXT, "radians, degrees or turns, where a file's values do not settle it."),
    "layout": (
        _TEXT,
        "angles, pairs_first or pairs_last; blocks or interleaved. See docs/own-data.md.",
    ),
    "dataset": (_TEXT, "The array to read from an npz, an HDF5 file or a pickled dict."),
    "out": (
        _TEXT,
        "The run's folder. Default: in runs/, named by the flags. Repeat a command to resume.",
    ),
    "overwrite": (
        _SWITCH,
        "Replace the run that --out holds, unless it is this one and unfinished.",
    ),
    "save_samples": (_SWITCH, "Keep whole configurations in samples.h5."),
    "progress": (_SWITCH, "Show progress bars. On by default."),
    "debug": (_SWITCH, "Show the traceback of any error."),
    "coordinator": (
        _TEXT,
        "host:port of process 0, to run on several hosts. Under srun, leave it out.",
    ),
    "processes": (_WHOLE, "How many processes share the job."),
    "process_id": (_WHOLE, "This process's number, from 0."),
}


ENSEMBLE = (
    *("model", "states", "size", "dimensions", "lattice", "boundary", "bonds"),
    *("temperatures", "coupling", "kappa", "lam", "field", "flux", "twist"),
    *("disorder", "realizations", "disorder_seed"),
)
CHAINS = ("algorithm", "thin", "warmup", "chains", "tempering")
RECIPE = (
    *("flow", "loss", "steps", "batch_size", "learning_rate", "optimizer"),
    *("magnetization_normalization", "alpha", "regularizer"),
    *("width", "depth", "neighbours", "components", "blocks", "bins", "updates", "protocol"),
)
READING = ("units", "layout", "dataset")
HOSTS = ("coordinator", "processes", "process_id")
_FOLDER = ("out", "overwrite", "progress", "debug")
_SAMPLES = ("samples", "seed", "save_samples", "observables")
_TRAINING = (*RECIPE, "checkpoint", "data", *READING)


class Command(NamedTuple):
    summary: str
    example: str
    flags: tuple[str, ...]
    arguments: tuple[str, ...] = ()


COMMANDS = {
    "run": Command(
        "Train a flow, sample it, run Monte Carlo beside it, and report both.",
        "--size=16 --out=runs/first",
        (*ENSEMBLE, *_SAMPLES, "correction", *_TRAINING, *CHAINS, *_FOLDER, *HOSTS),
    ),
    "mcmc": Command(
        "Run Markov chains.",
        "--size=32 --temperatures=0.7:1.2:11 --samples=20000",
        (*ENSEMBLE, *_SAMPLES, *CHAINS, *_FOLDER, *HOSTS),
    ),
    "free_energy": Command(
        "Give ln Z, the free energy and the entropy of any model, to a chosen error.",
        "--size=24 --temperatures=0.9 --error=0.02",
        (*ENSEMBLE, "error", "relative", "route", "checkpoint", "seed", *_FOLDER, *HOSTS),
    ),
    "train": Command(
        "Train one flow for a range of temperatures or couplings.",
        "--size=12 --temperatures=0.5:1.5:21 --out=runs/l12",
        (*ENSEMBLE, "samples", "seed", *_TRAINING, *_FOLDER, *HOSTS),
    ),
    "sample": Command(
        "Sample a trained or shipped flow, with exact weights and ln Z.",
        "--size=16 --temperatures=0.5,0.9",
        (*ENSEMBLE, *_SAMPLES, "checkpoint", "correction", *_FOLDER, *HOSTS),
    ),
    "anneal": Command(
        "Estimate ln Z and observables by Jarzynski's equality, with no training.",
        "--model=phi4 --size=16x8 --kappa=0.2 --updates=100",
        (*ENSEMBLE, *_SAMPLES, "updates", "protocol", "resample", "correction", *_FOLDER, *HOSTS),
    ),
    "measure": Command(
        "Measure the observables of stored configurations, your own too.",
        "angles.npy --temperatures=0.9",
        (*ENSEMBLE, *READING, "seed", "save_samples", "observables", *_FOLDER),
        ("FILE",),
    ),
    "compare": Command(
        "Give the EMD, percent overlap and L2 error between two runs or files.",
        "runs/first runs/first/mcmc",
        (*ENSEMBLE, *READING, "seed", *_FOLDER),
        ("A", "B"),
    ),
}


def parse(name: str, words: list[str]) -> tuple[dict[str, Any], list[str]]:
    """The flags that were given, and the positional arguments."""
    command, values = COMMANDS[name], flags.FlagValues()
    for flag in command.flags:
        define, text = _FLAGS[flag]
        define(flag, None, text, flag_values=values)
    try:
        arguments = values([name, *words])[1:]
    except flags.Error as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise RequestError(
            f"{cause}{'' if cause.endswith('?') else '.'} See xyjax {name} --help."
        ) from None
    if len(arguments) != len(command.arguments):
        wanted = " ".join(command.arguments) or "flags only"
        raise RequestError(
            f"xyjax {name} takes {wanted}, but got {' '.join(arguments) or 'nothing'}."
        )
    given = {flag: values[flag].value for flag in command.flags}
    return {flag: value for flag, value in given.items() if value is not None}, arguments


def as_flags(text: str) -> str:
    """`text`, with the arguments that the library names in backticks spelled as flags."""

    def spell(match: re.Match) -> str:
        name = "out" if match[1] == "output" else match[1]
        return f"--{name}" if name in _FLAGS else match[0]

    return re.sub(r"`(\w+)`", spell, text)


def overview() -> str:
    lines = [f"  {name:<13}{command.summary}" for name, command in COMMANDS.items()]
    return "\n".join(
        [
            "Usage: xyjax COMMAND [flags]\n",
            "Samples lattice models by Monte Carlo, normalizing flows and Jarzynski evolutions.\n",
            *lines,
            "\nxyjax COMMAND --help gives a command's flags and an example.",
            "Exit status: 0 done, 1 failed, 2 bad request, 3 done but some row cannot be trusted.",
        ]
    )


def usage(name: str) -> str:
    command = COMMANDS[name]
    lines = [f"Usage: xyjax {' '.join([name, *command.arguments])} [flags]\n", command.summary]
    lines.append(f"\nExample: xyjax {name} {command.example}\n")
    for flag in command.flags:
        define, text = _FLAGS[flag]
        spelled = (
            f"  --{flag}, --no{flag}"
            if define is _SWITCH and "y default" in text
            else f"  --{flag}"
        )
        lines.append(textwrap.fill(f"{spelled:<18}  {text}", 100, subsequent_indent=" " * 20))
    return "\n".join(lines)
