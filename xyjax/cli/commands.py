"""The commands. Each turns its flags into one call of the library, and prints the result."""

import dataclasses
import hashlib
import json
import os
from pathlib import Path
from typing import Any

import xyjax
from xyjax import devices
from xyjax.cli import flags, inputs, runtime
from xyjax.cli.inputs import Given, pick
from xyjax.errors import RequestError
from xyjax.jobs.output import Output
from xyjax.models.ensembles import Ensembles
from xyjax.report import results
from xyjax.storage import folders, tables

_NOT_SETTINGS = ("overwrite", "progress", "debug", *flags.HOSTS)


def _output(name: str, given: Given, arguments: list[str]) -> Output:
    """Without --out, the same command on the same files finds its folder again, and resumes."""
    named = [*arguments, *pick(given, "checkpoint", "data", "bonds").values()]
    sources = [Path(source).expanduser().resolve() for source in named]
    files = [path / folders.CONFIG if path.is_dir() else path for path in sources]
    identity = [
        {flag: value for flag, value in given.items() if flag not in _NOT_SETTINGS},
        [(str(file), file.stat().st_mtime_ns) for file in files if file.exists()],
    ]
    code = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    folder = Path(given.get("out") or f"runs/{name}-{code[:8]}").expanduser()
    return Output(
        folder,
        progress=given.get("progress", True),
        inputs=tuple(files),
        **pick(given, "overwrite", "save_samples"),
    )


def _protocol(given: Given) -> Given:
    if "protocol" not in given:
        return given
    return {**given, "protocol": tuple(inputs.numbers("protocol", given["protocol"]))}


def _checkpoint(given: Given) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """The `checkpoint` argument, and the ensembles on which that model was trained."""
    if "checkpoint" not in given:
        return {}, None
    trained = xyjax.load_model(Path(given["checkpoint"]).expanduser())
    if given.get("model", trained.sampler.model.name) != trained.sampler.model.name:
        raise RequestError(
            f"--checkpoint={given['checkpoint']} is for --model={trained.sampler.model.name}, "
            f"not --model={given['model']}."
        )
    return {"checkpoint": trained}, trained.settings


def _training(given: Given) -> tuple[Ensembles, dict[str, Any]]:
    options, trained_on = _checkpoint(given)
    options |= {
        "recipe": xyjax.Recipe(**pick(_protocol(given), *flags.RECIPE)),
        **pick(given, "seed"),
    }
    if "data" in given:
        data = inputs.read_data(given["data"], given)
        return data.ensembles, options | {"data": inputs.training_data(data)}
    for flag in pick(given, *flags.READING):
        raise RequestError(f"--{flag} needs --data.")
    return inputs.ensembles(given, trained_on), options


def _run(given: Given, output: Output) -> list[Any]:
    ensembles, options = _training(given)
    options |= pick(given, "samples", "correction", "observables", *flags.CHAINS)
    done = xyjax.run(ensembles, output=output, **options)
    return [done.chains, done.flow]


def _mcmc(given: Given, output: Output) -> list[Any]:
    options = pick(given, "samples", "seed", "observables", *flags.CHAINS)
    return [xyjax.monte_carlo(inputs.ensembles(given), output=output, **options)]


def _train(given: Given, output: Output) -> list[Any]:
    ensembles, options = _training(given)
    trained = xyjax.train(ensembles, output=output, **options, **pick(given, "samples"))
    rows = [(f"{x:.5g}", f"{ess:.3g}") for x, ess in zip(*trained.validation.values(), strict=True)]
    return [f"{results.title(trained.settings)}\n{results.render(list(trained.validation), rows)}"]


def _sample(given: Given, output: Output) -> list[Any]:
    options, trained_on = _checkpoint(given)
    options |= pick(given, "samples", "seed", "correction", "observables")
    return [xyjax.sample(inputs.ensembles(given, trained_on), output=output, **options)]


def _anneal(given: Given, output: Output) -> list[Any]:
    names = ("samples", "seed", "updates", "protocol", "resample", "correction", "observables")
    return [xyjax.anneal(inputs.ensembles(given), output=output, **pick(_protocol(given), *names))]


def _free_energy(given: Given, output: Output) -> list[Any]:
    options, trained_on = _checkpoint(given)
    options |= pick(given, "relative", "route", "seed")
    if "error" in given:
        try:
            options["error"] = float(given["error"].removeprefix("log_z:"))
        except ValueError:
            raise RequestError(f"--error must be such as 0.05, not {given['error']}.") from None
    return [xyjax.free_energy(inputs.ensembles(given, trained_on), output=output, **options)]


def _measure(given: Given, output: Output, name: str) -> list[Any]:
    data = inputs.read_data(name, given)
    options = {"origin": data.origin, **pick(given, "observables")}
    return [xyjax.measure(data.ensembles, data.configurations, output=output, **options)]


def _compare(given: Given, output: Output, *names: str) -> list[Any]:
    unsaved = dataclasses.replace(output, folder=None)
    sides = [
        inputs.own_samples(Path(name).expanduser()) or _measure(given, unsaved, name)[0]
        for name in names
    ]
    comparison = xyjax.compare(*sides)
    marks = {"approximate": [1] * len(comparison.metrics)} if comparison.approximate else {}
    with output.claim(
        {"command": "compare", "inputs": names, **pick(given, *flags.ENSEMBLE, *flags.READING)}
    ):
        if folder := output.writable():
            tables.write_table(folder / folders.COMPARISON, comparison.table)
            tables.write_table(folder / folders.SUMMARY, comparison.summary() | marks)
    return [comparison]


_COMMANDS: dict[str, Any] = {
    "run": _run,
    "mcmc": _mcmc,
    "free_energy": _free_energy,
    "train": _train,
    "sample": _sample,
    "anneal": _anneal,
    "measure": _measure,
    "compare": _compare,
}


def dispatch(name: str, given: Given, arguments: list[str]) -> bool:
    """Runs a command, and says whether all of its results can be trusted."""
    output = _output(name, given, arguments)
    runtime.prepare()
    if set(flags.HOSTS) <= set(flags.COMMANDS[name].flags):
        request = {flag: value for flag, value in given.items() if flag not in _NOT_SETTINGS}
        runtime.join_hosts(json.dumps([name, os.getcwd(), request]), **pick(given, *flags.HOSTS))
    shown = _COMMANDS[name](given, output, *arguments)
    if devices.is_writer():
        print(
            *(flags.as_flags(str(item)) for item in shown), f"Saved in {output.folder}", sep="\n\n"
        )
    return not any(getattr(item, "problems", None) for item in shown)
