"""What one site of a lattice holds."""

from xyjax.spaces.base import Components, Space
from xyjax.spaces.circle import Circle, UnitCircle
from xyjax.spaces.real import Real, hartree_stiffness

__all__ = ["Circle", "Components", "Real", "Space", "UnitCircle", "hartree_stiffness"]
