"""The named algorithms: which kernels, in what mix, for what a model supports."""

from xyjax.errors import RequestError
from xyjax.mcmc.cluster import Wolff
from xyjax.mcmc.global_moves import Reflection, Twist
from xyjax.mcmc.heatbath import HeatBath
from xyjax.mcmc.kernel import Kernel
from xyjax.mcmc.metropolis import Metropolis, RandomSiteMetropolis
from xyjax.mcmc.mix import Mix
from xyjax.mcmc.overrelaxation import Overrelaxation
from xyjax.models import Model

Parts = list[tuple[Kernel, int]]


def _mixes(model: Model) -> dict[str, Parts]:
    """Each algorithm that `model` supports. Every one is ergodic."""
    space, metropolis = model.space, (Metropolis(model), 1)
    mixes: dict[str, Parts] = {"metropolis": [metropolis], "auto": [(Metropolis(model), 2)]}
    if space.is_unit and space.is_continuous:
        # Wide proposals cross between the wells that a user's bond may have.
        mixes["auto"].append((Metropolis(model, step_size=space.widest_step), 1))
    if RandomSiteMetropolis.supports(model):
        mixes["random_site"] = [(RandomSiteMetropolis(model), 1)]
    cluster: Parts = [(Wolff(model), 1)] if Wolff.supports(model) else []
    if cluster:
        # A mirror keeps a site's length, so only unit spins need no other update.
        mixes["wolff"] = cluster if space.is_unit else [metropolis, *cluster]
    if HeatBath.supports(model):
        mixes["heatbath"] = [(HeatBath(model), 1)]
        mixes["auto"] = [metropolis, (HeatBath(model), 2), *cluster]
    if HeatBath.supports(model) and space.is_unit:
        # A heat bath weighs every state, which is dear if there are many.
        local = (HeatBath(model), 1) if space.states <= 8 else (Metropolis(model), 2)
        # A frustrated cluster fills the lattice long before the spins order.
        has_clusters = cluster and not model.has_frustrated_bonds
        mixes["auto"] = [local, (Wolff(model), 2)] if has_clusters else [(local[0], 2 * local[1])]
    if Overrelaxation.supports(model):
        # A mirror sweep carries a spin wave about a site, so their number follows the side.
        side = max(model.lattice.shape) if model.lattice.is_regular else model.lattice.volume**0.5
        mirrors = (Overrelaxation(model), min(2 + int(side) // 10, 64))
        mixes["overrelaxation"] = [metropolis, mirrors]
        mixes["auto"] = [*mixes.get("heatbath", [metropolis]), mirrors]
    return mixes


def _across_sectors(model: Model, algorithm: str) -> Parts:
    if Reflection.supports(model):
        # Continuous spins with no field turn freely by themselves.
        is_free = model.space.is_continuous and model.is_isotropic
        # Local flips take far too long to put a rare wall across a strip of discrete spins.
        has_walls = (
            model.lattice.is_thin and not model.space.is_continuous and Wolff.supports(model)
        )
        return [] if is_free else [((Wolff if has_walls else Reflection)(model), 1)]
    # A model of several phases may lock in a winding, or an orientation, on any lattice.
    is_unknown = model.lattice.is_regular and not (model.has_one_phase or model.is_disordered)
    # The move costs as much as a sweep, and frustrated chains would show a lock as a disagreement.
    is_unknown &= algorithm == "auto" or not model.has_frustrated_bonds
    locks = model.winding_axes or is_unknown or not model.is_isotropic
    return [(Twist(model), 1)] if Twist.supports(model) and locks else []


def make_kernel(model: Model, algorithm: str | Kernel = "auto") -> Kernel:
    """The kernel whose step is one sweep of a named algorithm.

    Args:
        model: What it samples.
        algorithm: One of the names of `xyjax.monte_carlo`, or a kernel, which is checked.
    """
    if isinstance(algorithm, Kernel):
        if algorithm.model != model or not algorithm.supports(model):
            raise RequestError(
                "`algorithm` is a kernel for another model than that of `ensembles`."
            )
        return algorithm
    mixes = _mixes(model)
    if algorithm not in mixes:
        raise RequestError(
            f"`algorithm`={algorithm} is not for this {model.name} model: "
            f"choose from {', '.join(sorted(mixes))}."
        )
    parts = (*mixes[algorithm], *_across_sectors(model, algorithm))
    return parts[0][0] if len(parts) == 1 and parts[0][1] == 1 else Mix(model, parts)


def evolution_kernel(model: Model) -> Kernel:
    """For evolutions, whose couplings change after every sweep, so that cheap sweeps are best."""
    # Discrete spins need their clusters, or stripes freeze in and spoil the weights.
    is_cheaper = HeatBath.supports(model) and not model.space.is_unit
    if is_cheaper and model.all_terms("is_mirror_symmetric"):
        return HeatBath(model)  # The prior is symmetric already, so no flip is needed.
    return make_kernel(model, "heatbath" if is_cheaper else "auto")
