"""Geometry: cells, lattices of them, and the tables of sites that follow."""

from xyjax.lattice.cells import Cell, Pattern, hypercubic
from xyjax.lattice.graphs import graph
from xyjax.lattice.lattice import Lattice
from xyjax.lattice.tables import Group, take_rows

__all__ = ["Cell", "Group", "Lattice", "Pattern", "graph", "hypercubic", "take_rows"]
