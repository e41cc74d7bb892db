"""The rule that decides whether a row's numbers are a result."""

from collections.abc import Mapping

import numpy as np

MIN_EFFECTIVE_SAMPLES = 100
MIN_EFFECTIVE_POPULATIONS = 10
MIN_ESS_BEFORE_RESAMPLING = 0.15
MAX_PARETO_INDEX = 0.7
MAX_R_HAT = 1.05
MAX_START_GAP = 5.0  # In errors.
MIN_ROUND_TRIPS = 2  # Of the slowest ladders.
MIN_TARGET_SHARE = 0.25  # Of `ess`, for `ess_target`.
# Above this ESS, on the sampler's samples and on the target's, the fitted tail is too light to move
# an estimate: nearly equal weights give any index, as the fit has no scale.
EVEN_WEIGHTS = 0.5
TWO_PHASES = "chains that start ordered and chains cooled from disorder stay in different states"


def _pareto_limit(effective_samples: float) -> float:
    """Past k = 1/2 weights have no variance, and their mean needs some 10^(1/(1 - k)) draws.

    The limit is so 1/2 at the fewest effective samples that are trusted, and rises slowly.
    """
    return min(MAX_PARETO_INDEX, 1 - 1 / np.log10(effective_samples))


def _too_few(effective: float) -> str:
    return f"only {int(effective)} effective samples, below {MIN_EFFECTIVE_SAMPLES}"


def problem(diagnostics: Mapping[str, float], samples: int, judge_weights: bool) -> str:
    """Why the row cannot be trusted, or an empty string. A NaN fails the test that reads it."""
    if (trips := diagnostics.get("fewest_round_trips", MIN_ROUND_TRIPS)) < MIN_ROUND_TRIPS:
        return f"the tempering did not mix (some ladders made {trips:.0f} round trips)"
    shares = [diagnostics["ess"] if judge_weights else 1.0]
    if "tau_int" in diagnostics:
        shares.append(0.5 / diagnostics["tau_int"])
    for share in shares:
        if not share * samples >= MIN_EFFECTIVE_SAMPLES:
            return _too_few(share * samples if share > 0 else 0)
    if diagnostics.get("start_gap", 0) > MAX_START_GAP:
        return TWO_PHASES
    if np.isnan(diagnostics.get("r_hat", 1)):
        # With one or two samples in each chain, only the warm-up can vouch for them.
        if not diagnostics.get("settled"):
            return "the chains are too short to show that they have settled"
    elif diagnostics.get("r_hat", 1) > MAX_R_HAT:
        return f"the chains disagree (R-hat {diagnostics['r_hat']:.3f}, above {MAX_R_HAT})"
    if not judge_weights:
        return ""
    ess = diagnostics["ess"]
    ess_target = diagnostics.get("ess_target", ess)
    ess_target = ess if np.isnan(ess_target) else ess_target  # Not measured in a row that fails.
    if ess_target < MIN_TARGET_SHARE * ess:
        return f"the sampler misses part of the target (ess_target {ess_target:.2g}, ess {ess:.2g})"
    effective = samples * min(ess, ess_target)
    if effective < MIN_EFFECTIVE_SAMPLES:
        return _too_few(effective)
    limit = _pareto_limit(effective)
    if not diagnostics["pareto_k"] <= limit and min(ess, ess_target) < EVEN_WEIGHTS:
        return (
            f"the weights have a heavy tail "
            f"(Pareto index {diagnostics['pareto_k']:.2f}, above {limit:.2f})"
        )
    if not diagnostics.get("lowest_ess", 1) >= MIN_ESS_BEFORE_RESAMPLING:
        return f"the ESS fell to {diagnostics['lowest_ess']:.2g} before a resampling"
    populations = diagnostics.get("effective_populations", MIN_EFFECTIVE_POPULATIONS)
    if not populations >= MIN_EFFECTIVE_POPULATIONS:
        return f"only {populations:.1f} effective populations, below {MIN_EFFECTIVE_POPULATIONS}"
    return ""
