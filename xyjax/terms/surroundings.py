"""What some sites that do not interact see of all the others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from xyjax.lattice import Group, Lattice, tables
from xyjax.spaces import Components, Space


class Slot(NamedTuple):
    """One placement for each of the sites."""

    others: list[Components]  # At the pattern's other sites, in order.
    lookup: Callable[[np.ndarray], Any]  # Their entries of a table with one for each placement.
    present: Any  # `(sites,)`: false where a site has no such placement. None if all have.


class Surroundings(NamedTuple):
    lattice: Lattice
    space: Space
    select: Callable[[np.ndarray], Any]  # From a table `(all sites,)` to these sites' entries.
    read: Callable[[Any], Components]  # From site numbers `(sites,)` to the components there.
    candidates: np.ndarray | slice  # Every site that `select` may choose.
    zeros: Components  # Of the shape of these sites' components.

    def slots(self, groups: Sequence[Group], role: int) -> Iterator[Slot]:
        """The placements in which these sites have the place `role` of the groups' pattern."""
        sites = np.concatenate([group.sites for group in groups], axis=1)
        for placements in tables.slots(groups, role, self.lattice.volume):
            present = placements >= 0
            if not present[self.candidates].any():
                return

            def lookup(table: np.ndarray, placements: np.ndarray = placements) -> Any:
                return self.select(table[placements])

            others = [self.read(lookup(row)) for place, row in enumerate(sites) if place != role]
            everywhere = present[self.candidates].all()
            yield Slot(others, lookup, None if everywhere else self.select(present))
