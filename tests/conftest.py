import os
import tempfile

import pytest

# Each worker takes one core; the tests of several devices start processes of their own.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Workers and subprocesses inherit one cache, apart from the user's, and share what is compiled.
if "XYJAX_TEST_CACHE" not in os.environ:
    _CACHE = tempfile.TemporaryDirectory(prefix="xyjax-tests-")
    os.environ["XYJAX_TEST_CACHE"] = _CACHE.name
os.environ["JAX_COMPILATION_CACHE_DIR"] = os.environ["XYJAX_TEST_CACHE"]
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.2"


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `xyjax ...` in this process, in an empty folder. Gives the status and both outputs."""
    from xyjax.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main.execute([*line.split(), "--noprogress"])
        return status, *capsys.readouterr()

    return run
