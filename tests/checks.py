"""Comparisons in units of the error, and small tools that several tests share."""

import jax
import numpy as np

from experiments import reference
from xyjax.storage import checkpoints

# The suite makes about a thousand such comparisons, so four errors would fail by chance.
TOLERANCE = 4.5
# The command, with checkpoints from the first chunk, so that kills do not depend on the clock.
# A shell's background job inherits SIGINT as ignored, so this restores what a terminal gives.
EAGER_XYJAX = (
    "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
    "import xyjax.storage.checkpoints as c; c._SECONDS = 0; import xyjax.__main__"
)
# The largest error of each observable in a comparison with the tables.
TABLE_PRECISION = {
    "energy": 0.003,
    "specific_heat": 0.12,
    "magnetization": 0.006,
    "magnetization_squared": 0.005,
    "binder_ratio": 0.04,
    "vortex_density": 3e-4,
    "helicity_modulus": 0.03,
}


def assert_agrees(estimate, truth, truth_error=0.0, *, precision):
    """`precision` bounds the estimate's error, so that a wide one cannot pass for agreement."""
    value, error = estimate
    pulls = (value - np.asarray(truth)) / np.hypot(error, truth_error)
    assert np.all(np.abs(pulls) < TOLERANCE), f"{value} ± {error} against {truth}: pulls {pulls}"
    assert np.all(error < precision), f"errors {error} exceed {precision}"


def assert_matches_table(result, side):
    _, columns = reference.xy_monte_carlo(side)
    for name, (values, errors) in columns.items():
        assert_agrees(result[name], values, errors, precision=TABLE_PRECISION[name])


def assert_covers(estimates, truth):
    """About 68% of independent estimates lie within one error, and their pulls have unit spread."""
    values, errors = np.array(estimates).reshape(len(estimates), 2, -1).transpose(1, 0, 2)
    pulls = ((values - truth) / errors).ravel()
    assert len(pulls) >= 200
    assert abs(np.mean(np.abs(pulls) < 1) - 0.683) < 3.5 * np.sqrt(0.683 * 0.317 / len(pulls))
    assert abs(pulls.std() - 1) < 3.5 / np.sqrt(2 * len(pulls))


def stop_at_first_checkpoint(monkeypatch):
    """Makes a job save after its first chunk, and then raise KeyboardInterrupt."""
    write = checkpoints._write

    def write_and_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(checkpoints, "_SECONDS", 0.0)
    monkeypatch.setattr(checkpoints, "_write", write_and_stop)


def perturbed(params, scale, seed=0):
    generator = np.random.default_rng(seed)
    return jax.tree.map(
        lambda leaf: leaf + scale * generator.standard_normal(leaf.shape, np.float32), params
    )


def mean_weight(log_weights):
    """ln⟨w⟩ and its error."""
    log_weights = np.asarray(log_weights, np.float64).ravel()
    weights = np.exp(log_weights - log_weights.max())
    error = weights.std() / weights.mean() / np.sqrt(len(weights))
    return np.log(weights.mean()) + log_weights.max(), error
