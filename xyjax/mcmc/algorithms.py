"""The named algorithms: which kernels, in what mix, for which model."""

from xyjax.errors import RequestError
from xyjax.mcmc.cluster import Wolff
from xyjax.mcmc.global_moves import SignFlip, Twist
from xyjax.mcmc.heatbath import Phi4HeatBath, XYHeatBath
from xyjax.mcmc.kernel import Kernel, Mix
from xyjax.mcmc.metropolis import WIDEST_TURN, Metropolis, RandomSiteMetropolis
from xyjax.mcmc.overrelaxation import Overrelaxation
from xyjax.models.base import Model
from xyjax.models.phi4 import Phi4
from xyjax.models.spins import XY


def make_kernel(model: Model, algorithm: str = "auto") -> Kernel:
    """The kernel whose step is one sweep of `algorithm`. Every choice is ergodic."""
    local: dict[str, list[tuple[Kernel, int]]] = {
        "metropolis": [(Metropolis(model), 1)],
        "random_site": [(RandomSiteMetropolis(model), 1)],
    }
    if isinstance(model, XY):
        # A mirror sweep carries a spin wave about a site, so their number follows the side.
        mirrors = (Overrelaxation(model), min(2 + max(model.lattice.shape) // 10, 64))
        local |= {
            "heatbath": [(XYHeatBath(model), 1)],
            "overrelaxation": [(Metropolis(model), 1), mirrors],
            "auto": [(XYHeatBath(model), 1), mirrors],
            "wolff": [(Wolff(model), 1)],
        }
        across: list[tuple[Kernel, int]] = [(Twist(model), 1)] if model.winding_axes else []
    elif isinstance(model, Phi4):
        local |= {
            "heatbath": [(Phi4HeatBath(model), 1)],
            "wolff": [(Metropolis(model), 1), (Wolff(model), 1)],
            "auto": [(Metropolis(model), 1), (Phi4HeatBath(model), 2), (Wolff(model), 1)],
        }
        across = [(SignFlip(model), 1)]
    else:
        # Wide proposals cross between the wells that a user's bond may have.
        local["auto"] = [(Metropolis(model), 2), (Metropolis(model, fixed_width=WIDEST_TURN), 1)]
        across = [(Twist(model), 1)]
    if algorithm not in local:
        raise RequestError(
            f"`algorithm`={algorithm} is not for the {model.name} model: "
            f"choose from {', '.join(sorted(local))}."
        )
    parts = (*local[algorithm], *across)
    return parts[0][0] if len(parts) == 1 and parts[0][1] == 1 else Mix(model, parts)


def has_width(kernel: Kernel) -> bool:
    """Whether the kernel's `Info` is that of a Metropolis proposal for warm-up to tune."""
    first = kernel.parts[0][0] if isinstance(kernel, Mix) else kernel
    return isinstance(first, Metropolis | RandomSiteMetropolis)
