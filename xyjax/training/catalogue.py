"""The flows that a name suffices for."""

from xyjax.flows.base import Sampler
from xyjax.flows.cc_csf import CcCsf
from xyjax.flows.multiscale import Multiscale
from xyjax.flows.spectral import Spectral
from xyjax.nonequilibrium.snf import StochasticFlow

# A model's default is the first that supports it.
STOCK: dict[str, type[Sampler]] = {
    kind.name: kind for kind in (Multiscale, CcCsf, Spectral, StochasticFlow)
}
