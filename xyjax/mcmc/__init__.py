"""Markov-chain kernels, and the loop over sweeps."""

from xyjax.mcmc.algorithms import make_kernel
from xyjax.mcmc.chain import advance, run_chain
from xyjax.mcmc.cluster import Wolff
from xyjax.mcmc.global_moves import Reflection, Twist
from xyjax.mcmc.heatbath import HeatBath
from xyjax.mcmc.kernel import FieldKernel, Info, Kernel, State, init_state, state_fields
from xyjax.mcmc.local import LocalKernel
from xyjax.mcmc.metropolis import Metropolis, RandomSiteMetropolis
from xyjax.mcmc.mix import Mix
from xyjax.mcmc.overrelaxation import Overrelaxation
from xyjax.mcmc.tempering import Tempering

__all__ = [
    "FieldKernel",
    "HeatBath",
    "Info",
    "Kernel",
    "LocalKernel",
    "Metropolis",
    "Mix",
    "Overrelaxation",
    "RandomSiteMetropolis",
    "Reflection",
    "State",
    "Tempering",
    "Twist",
    "Wolff",
    "advance",
    "init_state",
    "make_kernel",
    "run_chain",
    "state_fields",
]
