"""The job: a route for each row, and the table."""

import dataclasses

import numpy as np

from xyjax.errors import RequestError
from xyjax.flows.trained import Source, Trained
from xyjax.jobs import results, seeds, streams
from xyjax.jobs.chains import monte_carlo
from xyjax.jobs.free_energies import by_evolution, by_flow, by_integration
from xyjax.jobs.free_energies.findings import Finding
from xyjax.jobs.output import NO_OUTPUT, Output
from xyjax.models import Ensembles, descriptions
from xyjax.report.results import Result
from xyjax.storage import folders
from xyjax.storage.tables import Table

_ROUTES = ("auto", "flow", "integration")
_CHECK_SAMPLES = 4000
_ANCHORS = (0.8, 0.6, 0.3)  # Shares of a row's temperature, at which a flow is better.
_ROUNDING = 4 * float(np.finfo(np.float32).eps)  # Of ln Z, for each site.


def _prior(ensembles: Ensembles) -> Finding:
    """ln Z where the sites are independent."""
    model = ensembles.model
    log_z = model.lattice.volume * model.space.log_measure
    prior = model.prior_couplings(ensembles.couplings_at(np.array(0)))
    return Finding(float(model.absolute_log_weights(log_z, prior)), 0.0, "")


def _anchor(
    bridge: by_flow.FlowBridge, trained: Trained, family: Ensembles, error: float
) -> tuple[float, Finding] | None:
    """J/T and ln Z at a temperature near the `family`'s at which the flow serves, if any."""
    known, coldest = trained.ensembles.couplings.beta, family.couplings.beta.max()
    for beta in dict.fromkeys(np.clip(coldest / np.array(_ANCHORS), known.min(), known.max())):
        row = family.at(temperature=family.row(0)["coupling"] / beta)
        (pilot,) = bridge.ratios(row, by_flow.PILOT_SAMPLES)
        if pilot.overlap >= 4 * by_flow.LEAST_OVERLAP:
            return beta, bridge.finish(row, pilot, error)
    return None


def _absolute(
    ensembles: Ensembles,
    trained: Trained | None,
    route: str,
    error: float,
    seed: int,
    output: Output,
) -> list[Finding]:
    found: dict[int, Finding] = {}
    bridge = trained and by_flow.FlowBridge(trained, ensembles, seeds.offspring(seed, 0), output)
    if bridge:
        for row, pilot in enumerate(bridge.ratios(ensembles, by_flow.PILOT_SAMPLES)):
            if pilot.overlap >= by_flow.LEAST_OVERLAP:
                found[row] = bridge.finish(ensembles.select(np.array([row])), pilot, error)
            elif route == "flow":
                problem = f"the flow's overlap is only {pilot.overlap:.2g}; use `route`=auto"
                found[row] = Finding(np.nan, np.nan, "flow", 0, pilot.overlap, problem)
    # Rows that differ only in temperature lie on one path.
    families: dict[tuple, list[int]] = {}
    for row in (row for row in range(len(ensembles)) if row not in found):
        others = tuple(v for name, v in ensembles.row(row).items() if name != "temperature")
        families.setdefault(others, []).append(row)
    for number, rows in enumerate(families.values(), 1):
        family, allowed = ensembles.select(np.array(rows)), error
        start, anchor = 0.0, _prior(ensembles)
        if not ensembles.model.is_thermal:
            path, stops = by_integration.straight_path(family), np.ones(len(rows))
        else:
            path, stops = by_integration.cooling_path(family), family.couplings.beta
            if trained and bridge and (better := _anchor(bridge, trained, family, 0.6 * error)):
                (start, anchor), allowed = better, 0.8 * error
        steps = by_integration.integrate(
            path, start, stops, allowed, seeds.offspring(seed, number), output
        )
        found |= zip(rows, map(anchor.then, steps), strict=True)
    return [found[row] for row in range(len(ensembles))]


def _relative(ensembles: Ensembles, error: float, seed: int, output: Output) -> list[Finding]:
    found, each = [Finding(0.0, 0.0, "")], error / np.sqrt(len(ensembles) - 1)
    for row in range(1, len(ensembles)):
        pair = ensembles.select(np.array([row - 1, row]))
        step = by_evolution.difference(pair, each, seeds.offspring(seed, row), output)
        found.append(found[-1].then(step)._replace(route=step.route))
    return found


def _table(ensembles: Ensembles, found: list[Finding], chains: Result, relative: bool) -> Table:
    """The `chains` of the rows themselves give the energy, and vouch for the other chains."""
    value, error, route, samples, overlap, problem = map(np.array, zip(*found, strict=True))
    refused = chains["problem"].tolist()
    if relative:  # Each row rests on all those before it.
        refused = [next(filter(None, refused[: row + 1]), "") for row in range(len(refused))]
    problem = np.array([own or other for own, other in zip(problem, refused, strict=True)])
    volume, columns = ensembles.model.lattice.volume, {"log_z_difference": (value, error)}
    if not relative:
        error = np.hypot(error, _ROUNDING * volume)
        temperature = ensembles.parameters.get("temperature", 1)
        columns = {
            "log_z": (value, error),
            "free_energy": (-temperature * value / volume, temperature * error / volume),
        }
        if ensembles.model.is_thermal:
            energy, spread = columns["energy"] = chains["energy"]
            columns["entropy"] = (
                value / volume + energy / temperature,
                np.hypot(error / volume, spread / temperature),
            )
    table = ensembles.labels | {"samples": samples, "ess": chains["ess"]}
    for name, pair in columns.items():
        table[name], table[f"{name}_err"] = np.where(problem == "", pair, np.nan)
    return table | {"bennett_overlap": overlap, "route": route, "problem": problem}


def free_energy(
    ensembles: Ensembles,
    error: float | None = None,
    *,
    relative: bool = False,
    route: str = "auto",
    checkpoint: Source | None = None,
    seed: int = 0,
    output: Output = NO_OUTPUT,
) -> Result:
    """The absolute ln Z, the free energy and the entropy of any model, with no training.

    Args:
        ensembles: The model and its rows.
        error: To aim at, in ln Z. The default is 0.05, and grows with the side past 4,096 sites.
        relative: Whether to give only `log_z_difference` from the first row, by evolutions from
            each row to the next and back. Its default error is 0.04.
        route: "flow" or "integration". By default each row takes a flow if one overlaps its chains.
        checkpoint: A trained flow. By default, the shipped one of the nearest size, if any.
        seed: The same seed and settings give the same numbers.
        output: What to write and show.
    """
    streams.require_one_realization(ensembles)
    model, seed = ensembles.model, seeds.check_seed(seed)
    if error is None:
        error = 0.04 if relative else 0.05 * max(1, np.sqrt(model.lattice.volume) / 64)
    if not 1e-3 <= error <= 1e3:
        raise RequestError(f"`error` must be from 0.001 to 1000, not {error:g}.")
    if route not in _ROUTES:
        raise RequestError(f"`route` must be one of {', '.join(_ROUTES)}, not {route}.")
    if relative and (len(ensembles) < 2 or route != "auto" or checkpoint is not None):
        raise RequestError("`relative` needs two rows or more, and no `route` or `checkpoint`.")
    streams.require_no_field_on_vacancies(ensembles)
    trained = (
        None if relative or route == "integration" else by_flow.find_flow(checkpoint, ensembles)
    )
    if route == "flow" and trained is None:
        raise RequestError(
            "No flow ships for this model: give a `checkpoint`, or use `route`=auto."
        )
    settings = {
        "command": "free_energy",
        "method": "free energy" + " differences" * relative,
        **descriptions.describe(ensembles),
        **{"error": float(error), "relative": bool(relative), "route": route, "seed": seed},
        "checkpoint": trained and trained.digest,
    }
    with output.sparing(checkpoint).claim(settings, model):
        if done := output.finished(folders.OBSERVABLES):
            return results.load_result(done.parent)
        unsaved = dataclasses.replace(output, folder=None, save_samples=False)
        chains = monte_carlo(ensembles, _CHECK_SAMPLES, seed=seed, output=unsaved)
        if relative:
            found = _relative(ensembles, error, seed, unsaved)
        else:
            found = _absolute(ensembles, trained, route, error, seed, unsaved)
        result = Result(settings, _table(ensembles, found, chains, relative), {})
        if folder := output.writable():
            from xyjax.report import figures  # Matplotlib is slow to import.

            figures.save(figures.draw_result(result), folder / folders.REPORT)
            results.save_tables(result, folder)
    return result
