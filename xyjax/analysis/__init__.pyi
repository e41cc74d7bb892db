from .autocorrelation import variance_of_sum as variance_of_sum
from .comparison import weighted as weighted
from .estimates import Estimate as Estimate
from .weights import ess as ess
from .weights import ess_target as ess_target
