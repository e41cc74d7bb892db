from .annealing import Route as Route
from .annealing import Start as Start
from .annealing import evolve as evolve
from .snf import StochasticFlow as StochasticFlow
