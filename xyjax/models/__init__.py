"""Models, each a lattice, a space and named terms, and their ensembles."""

from xyjax.models.base import Model
from xyjax.models.couplings import Couplings, couplings_type
from xyjax.models.ensembles import Ensembles
from xyjax.models.magnets import magnet
from xyjax.models.phi4 import Phi4Couplings
from xyjax.models.spins import SpinCouplings, SpinModel

__all__ = [
    "Couplings",
    "Ensembles",
    "Model",
    "Phi4Couplings",
    "SpinCouplings",
    "SpinModel",
    "couplings_type",
    "magnet",
]
