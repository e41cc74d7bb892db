"""The pieces of work that are timed. Each goes through the interface that users call."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Any

import h5py
import jax
import numpy as np
import optax

import xyjax
from experiments.benchmark.timing import Work
from xyjax import Ensembles, Flow, Result, Training, storage
from xyjax.training import Batch, forward_kl

T_BKT = 0.8929


def _sites(result: Result) -> float:
    return float(
        result.table["samples"].sum()
        * result.settings.get("sites", np.prod(result.settings["size"]))
    )


def chains(ensembles: Ensembles, options: dict[str, Any]) -> Work:
    """Warm-up counts as time, but not as work done. Short calls skip it, as they only compile."""

    def work(samples: int) -> dict[str, float]:
        short: dict[str, Any] = {"warmup": 1, "thin": 1} if samples < 100 else {}
        result = xyjax.monte_carlo(ensembles, samples, **options | short)
        table, total = result.table, samples * len(ensembles)
        taus = {
            name.removeprefix("tau_int_"): v.mean()
            for name, v in table.items()
            if "tau_int_" in name
        }
        return {
            "site sweeps": _sites(result) * table["thin"][0],
            "clusters" if options.get("algorithm") == "wolff" else "sweeps": total
            * table["thin"][0],
            **{f"independent {name}": total / (2 * tau) for name, tau in taus.items()},
        }

    return work


def _weighted(result: Result) -> dict[str, float]:
    samples = result.table["samples"]
    effective = (samples * result.table["ess"]).sum()
    return {"sites": _sites(result), "samples": samples.sum(), "effective samples": effective}


def sampling(
    ensembles: Ensembles, recipe: xyjax.Recipe | None, correction: str | None = None
) -> Work:
    """From the shipped model, or one trained by `recipe`: with no steps, for its speed alone."""
    model = None
    if recipe:
        model = xyjax.train(ensembles, recipe, validate=bool(recipe.steps))
        # Sampling would otherwise measure this, and that is no part of its speed.
        model = dataclasses.replace(model, ess_target=np.nan_to_num(model.ess_target, nan=1))
    return lambda count: _weighted(
        xyjax.sample(ensembles, count, checkpoint=model, correction=correction)
    )


def annealing(ensembles: Ensembles, options: dict[str, Any]) -> Work:
    def work(count: int) -> dict[str, float]:
        result = xyjax.anneal(ensembles, count, **options)
        return _weighted(result) | {
            "site sweeps": _sites(result) * options["updates"] / len(ensembles)
        }

    return work


def training(ensembles: Ensembles, recipe: xyjax.Recipe) -> Work:
    job = Training(ensembles, recipe)
    state = job.first_state()
    sites = job.settings["batch_size"] * ensembles.model.lattice.volume

    def work(steps: int) -> dict[str, float]:
        moved, done = state, 0
        while done < steps:
            moved, metrics = job.advance(moved, done, steps - done)
            done += len(metrics["loss"])
        return {"steps": steps, "sites": steps * sites}

    return work


def bare_flow(kind: type[Flow], task: str) -> Work:
    """One jitted Adam step, or one batch of samples: the same harness for a peer and for ours."""
    ensembles, key, optimizer = xyjax.xy(16), jax.random.key(0), optax.adam(2e-4)
    flow = kind(ensembles.model)
    params = jax.jit(flow.init)(key)
    angles = jax.random.uniform(key, (64, 16, 16), minval=-np.pi, maxval=np.pi)
    batch = Batch(ensembles.couplings_at(np.arange(64) // 2), angles)

    def step(params: Any, state: Any, batch: Batch) -> Any:
        if task == "sampling":
            return flow.sample_and_log_prob(params, key, batch.couplings)
        gradient = jax.grad(lambda p: forward_kl(flow, p, key, batch)[0])(params)
        updates, state = optimizer.update(gradient, state)
        return optax.apply_updates(params, updates), state

    compiled, state = jax.jit(step), optimizer.init(params)

    def work(calls: int) -> dict[str, float]:
        for _ in range(calls):
            jax.block_until_ready(compiled(params, state, batch))
        return {"samples": 64 * calls}

    return work


def files(operation: str) -> Work:
    """Writing a run with its configurations, measuring, comparing, or reading a user's file."""
    scratch, ensembles = tempfile.TemporaryDirectory(), xyjax.xy(16, T_BKT)
    angles = np.random.default_rng(0).uniform(-np.pi, np.pi, (1, 20_000, 16, 16)).astype(np.float32)
    path = Path(scratch.name) / f"angles.{operation.removeprefix('read ')}"
    if path.suffix == ".npy":
        np.save(path, angles)
    elif path.suffix == ".csv":
        np.savetxt(path, angles.reshape(-1, 256), fmt="%.6f", delimiter=",")
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["angles"] = angles
    measured = xyjax.measure(ensembles, angles) if operation == "compare" else None

    def work(repeats: int) -> dict[str, float]:
        for _ in range(repeats):
            if operation.startswith("read"):
                storage.read_configurations(path, storage.Reading())
            elif measured:
                xyjax.compare(measured, measured)
            else:
                saved = xyjax.Output(scratch.name, overwrite=True, save_samples=True)
                xyjax.measure(
                    ensembles, angles, output=saved if operation == "write" else xyjax.Output()
                )
        return {"sites": repeats * angles.size}

    return work
