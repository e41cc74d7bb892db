import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import chex
import jax
import numpy as np
import pytest

import xyjax
from tests.checks import EAGER_XYJAX
from xyjax import devices
from xyjax.jobs.chains import ChainStream
from xyjax.jobs.feeding import Feeding
from xyjax.jobs.training import Training
from xyjax.storage import folders

SCRIPT = Path(__file__).with_name("on_devices.py")


def start(count, *words, **variables):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(count), "JAX_PLATFORMS": "cpu"}
    environment |= {name: str(value) for name, value in variables.items()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, *map(str, words)], env=environment, text=True, **pipes)


def finish(process):
    try:
        shown, errors = process.communicate(timeout=300)
    finally:
        process.kill()
    assert process.returncode == 0, errors
    return shown


def report(process):
    count, found = json.loads(finish(process).splitlines()[-1])
    return count, {name: np.array(values) for name, values in found.items()}


def assert_same(found, alone):
    # SOAP's eigenvectors magnify the rounding of a sum over devices.
    np.testing.assert_allclose(found.pop("soap"), alone["soap"], atol=2e-3)
    chex.assert_trees_all_close(found, {n: alone[n] for n in found}, rtol=1e-6, atol=1e-5)


def free_address():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    found = report(start(1, SCRIPT, tmp_path_factory.mktemp("alone")))[1]
    assert np.abs(found["params"]).max() > 1e-3
    return found


@pytest.mark.parametrize("count", [3, 4])
@pytest.mark.slow
def test_devices_give_the_same_samples_and_gradients(alone, count, tmp_path):
    used, found = report(start(count, SCRIPT, tmp_path))
    assert used == count
    assert_same(found, alone)


def srun(*lines):
    address = free_address()
    step = {"SLURM_JOB_ID": 1, "SLURM_NTASKS": len(lines), "SLURM_STEP_NUM_TASKS": len(lines)}
    step["SLURM_STEP_NODELIST"], step["JAX_COORDINATOR_PORT"] = address.split(":")
    step["JAX_COORDINATOR_BIND_ADDRESS"] = address
    return [
        start(1, *words, **step, SLURM_PROCID=i, SLURM_LOCALID=i) for i, words in enumerate(lines)
    ]


def test_slurm_tasks_with_different_flags_run_apart(tmp_path):
    rows = {"cold": [0.5, 0.6], "hot": [1.4, 1.5]}
    lines = [
        f"-m xyjax mcmc --size=4 --temperatures={a},{b} --out={tmp_path / name}".split()
        for name, (a, b) in rows.items()
    ]
    for process, temperatures in zip(srun(*lines), rows.values(), strict=True):
        assert str(xyjax.monte_carlo(xyjax.xy(4, temperatures))) in finish(process)


def test_the_processes_of_one_job_must_have_the_same_settings(tmp_path):
    line = f"-m xyjax mcmc --size=4 --out={tmp_path} --coordinator={free_address()} --processes=2"
    processes = [
        start(1, *line.split(), f"--process_id={i}", f"--temperatures={1 + i}") for i in range(2)
    ]
    messages = [process.communicate(timeout=120)[1] for process in processes]
    assert all(process.returncode for process in processes) and not list(tmp_path.iterdir())
    assert "different settings" in messages[0]


@pytest.mark.slow
def test_two_slurm_tasks_give_the_same_and_one_writes(alone, tmp_path):
    first, second = srun(*([SCRIPT, tmp_path / str(i)] for i in range(2)))
    used, found = report(first)
    finish(second)
    assert used == 2 and [path.name for path in tmp_path.iterdir()] == ["0"]
    assert_same(found, alone)


@pytest.mark.slow
def test_a_dead_process_ends_the_job_which_then_resumes(tmp_path):
    line = f"mcmc --size=16 --temperatures=0.9 --samples=30000 --thin=25 --out={tmp_path}".split()
    hosts = [f"--coordinator={free_address()}", "--processes=2"]
    first, second = (
        start(1, "-c", EAGER_XYJAX, *line, *hosts, f"--process_id={i}") for i in range(2)
    )
    while first.poll() is None and not (tmp_path / folders.SAMPLING_STATE).exists():
        time.sleep(0.01)
    second.kill()
    second.communicate()
    first.communicate(timeout=120)
    assert first.returncode != 0 and (tmp_path / folders.SAMPLING_STATE).exists()
    resumed = finish(start(2, "-m", "xyjax", *line))
    assert str(xyjax.monte_carlo(xyjax.xy(16, 0.9), 30_000, thin=25)) in resumed


def test_sharded_chains_do_not_communicate():
    code = """
import xyjax
from xyjax import devices
compiled, texts = devices.compiled, []
def spy(function, static):
    def call(*arguments):
        texts.append(compiled(function, static).lower(*arguments).compile().as_text())
        return compiled(function, static)(*arguments)
    return call
devices.compiled = spy
xyjax.monte_carlo(xyjax.xy(4, 1.0), 128, chains=128, thin=1, warmup=0)
print(*texts)
"""
    programs = finish(start(4, "-c", code))
    assert "num_partitions=4" in programs and "while(" in programs
    assert not any(
        word in programs for word in ("all-reduce", "all-gather", "all-to-all", "collective-")
    )


def test_new_temperatures_and_counts_reuse_the_programs(caplog):
    xyjax.monte_carlo(xyjax.xy(6, [0.7]), 2000)
    with jax.log_compiles():
        xyjax.monte_carlo(xyjax.xy(6, [0.5, 1.1, 3.0], coupling=2), 3333, seed=4)
        assert "Compiling" not in caplog.text
        xyjax.monte_carlo(xyjax.xy((6, 7), [0.7]), 10, thin=1, warmup=0)
    assert "Compiling" in caplog.text


def test_the_accelerator_path_gives_the_same_numbers(monkeypatch):
    def job():
        devices.compiled.cache_clear()
        return xyjax.anneal(xyjax.xy(4, 1.5), 300, updates=10).samples["log_weights"]

    in_turn = job()
    monkeypatch.setattr(devices, "on_cpu", lambda: False)
    at_once = job()
    devices.compiled.cache_clear()
    # Another order of rounding can flip a rare decision.
    assert np.isclose(at_once, in_turn, atol=1e-3).mean() > 0.98


def test_defaults_give_each_device_a_block_unless_memory_forbids():
    def chains(side, device_count):
        stream = ChainStream(xyjax.xy(side, 0.9), 100_000, device_count=device_count)
        return stream.binning.chains

    assert [chains(16, count) for count in (1, 2, 6, 16)] == [64, 64, 192, 512]
    assert chains(1024, 16) == chains(1024, 2)
    for side, recipe in ((8, xyjax.Recipe()), (16, xyjax.Recipe()), (16, xyjax.Recipe("cc_csf"))):
        batch = Training(xyjax.xy(side), recipe, device_count=12).settings["batch_size"]
        assert Feeding(xyjax.xy(side), batch, None, False).slots == 12
    given = Training(xyjax.xy(16), xyjax.Recipe(batch_size=64), device_count=12)
    assert given.settings["batch_size"] == 64


def test_a_run_keeps_the_defaults_of_the_devices_on_which_it_began(tmp_path):
    line = f"mcmc --size=4 --temperatures=0.9 --samples=20000 --out={tmp_path}".split()
    finish(start(4, "-m", "xyjax", *line))
    (tmp_path / folders.OBSERVABLES).unlink()
    for overwrite, chains in ((False, 128), (True, max(2, min(4, jax.device_count())) * 32)):
        output = xyjax.Output(tmp_path, overwrite)
        result = xyjax.monte_carlo(xyjax.xy(4, 0.9), 20_000, output=output)
        assert result.settings["chains"] in range(chains, chains + 32)


def test_chains_and_flows_run_under_pmap_on_several_devices():
    code = """
import jax, numpy as np, xyjax
from xyjax import mcmc
ensembles = xyjax.xy(8, 0.9)
model, couplings = ensembles.model, ensembles.couplings_at(np.zeros(32, int))
flow = xyjax.shipped_model(model)
def work(key):
    fields, log_weights = flow.sampler.sample(flow.params, key, couplings)
    state = mcmc.init_state(model, fields)
    _, series = mcmc.run_chain(mcmc.Overrelaxation(model), key, state, couplings, 3)
    return log_weights, series["excitation"]
keys = jax.random.split(jax.random.key(0), jax.device_count())
together = jax.pmap(work)(keys)
assert len(together[0].sharding.device_set) == 3 and np.ptp(together[1], axis=0).min() > 0
for device, alone in enumerate(map(jax.jit(work), keys)):
    for one, other in zip(alone, together):
        np.testing.assert_allclose(one, np.asarray(other)[device], atol=1e-3)
"""
    finish(start(3, "-c", code))
