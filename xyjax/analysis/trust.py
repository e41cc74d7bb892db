"""The rule that decides whether a row's numbers are a result."""

from collections.abc import Mapping

MIN_EFFECTIVE_SAMPLES = 100
MIN_EFFECTIVE_POPULATIONS = 10
MIN_ESS_BEFORE_RESAMPLING = 0.15
MAX_PARETO_INDEX = 0.7
MAX_R_HAT = 1.05
MIN_TARGET_SHARE = 0.25  # Of `ess`, for `ess_target`.
# Above this ESS, on the sampler's samples and on the target's, the fitted tail is too light to move
# an estimate: nearly equal weights give any index, as the fit has no scale.
EVEN_WEIGHTS = 0.5


def problem(diagnostics: Mapping[str, float], samples: int, judge_weights: bool) -> str:
    """Why the row cannot be trusted, or an empty string. A NaN fails the test that reads it."""
    shares = [diagnostics["ess"] if judge_weights else 1.0]
    if "tau_int" in diagnostics:
        shares.append(0.5 / diagnostics["tau_int"])
    for share in shares:
        if not share * samples >= MIN_EFFECTIVE_SAMPLES:
            effective = share * samples if share > 0 else 0
            return f"only {int(effective)} effective samples, below {MIN_EFFECTIVE_SAMPLES}"
    if not diagnostics.get("r_hat", 1) <= MAX_R_HAT:
        return f"the chains disagree (R-hat {diagnostics['r_hat']:.3f}, above {MAX_R_HAT})"
    if not judge_weights:
        return ""
    ess = diagnostics["ess"]
    ess_target = diagnostics.get("ess_target", ess)
    if not ess_target >= MIN_TARGET_SHARE * ess:
        return f"the sampler misses part of the target (ess_target {ess_target:.2g}, ess {ess:.2g})"
    if diagnostics["pareto_k"] > MAX_PARETO_INDEX and min(ess, ess_target) < EVEN_WEIGHTS:
        return (
            f"the weights have a heavy tail "
            f"(Pareto index {diagnostics['pareto_k']:.2f}, above {MAX_PARETO_INDEX})"
        )
    if not diagnostics.get("lowest_ess", 1) >= MIN_ESS_BEFORE_RESAMPLING:
        return f"the ESS fell to {diagnostics['lowest_ess']:.2g} before a resampling"
    populations = diagnostics.get("effective_populations", MIN_EFFECTIVE_POPULATIONS)
    if not populations >= MIN_EFFECTIVE_POPULATIONS:
        return f"only {populations:.1f} effective populations, below {MIN_EFFECTIVE_POPULATIONS}"
    return ""
