"""What one site of a lattice holds."""

from xyjax.spaces.base import Components, Space
from xyjax.spaces.circle import Circle, UnitCircle
from xyjax.spaces.clock import Clock
from xyjax.spaces.real import Real, hartree_stiffness
from xyjax.spaces.signs import Signs
from xyjax.spaces.sphere import Sphere

__all__ = [
    "Circle",
    "Clock",
    "Components",
    "Real",
    "Signs",
    "Space",
    "Sphere",
    "UnitCircle",
    "hartree_stiffness",
]
