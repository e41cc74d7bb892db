"""Colourings, in which sites that interact differ, so that a colour can be updated at once."""

import heapq

import numpy as np


def checkerboard(coordinates: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For nearest neighbours on a hypercubic torus: two colours, or three if a side is odd."""
    count = 2 if all(side % 2 == 0 for side in shape) else 3
    # Colour each axis's ring properly; the sum then differs across every bond.
    last_of_odd = (coordinates == np.array(shape) - 1) & (coordinates % 2 == 0)
    return np.where(last_of_odd, 2, coordinates % 2).sum(axis=1) % count


def periodic(
    coordinates: np.ndarray,
    basis: np.ndarray,
    shape: tuple[int, ...],
    pairs: np.ndarray,
    reach: int,
) -> np.ndarray:
    """A colour for each site, with the two of each of `pairs` `(2, count)` different.

    Sites that lie a period apart share a colour, which leaves only a small graph to colour. The
    period exceeds `reach`, the most cells between a pair along an axis.
    """
    sides, best = np.array(shape), None
    for period in (reach + 1, reach + 2):
        # The cells past the last whole period each have a class of their own.
        whole = sides - sides % period
        within = np.where(coordinates < whole, coordinates % period, period + coordinates - whole)
        classes = np.ravel_multi_index(tuple(within.T), (2 * period,) * len(shape))
        kinds, classes = np.unique(classes * (basis.max() + 1) + basis, return_inverse=True)
        edges = np.unique(classes[pairs[0]] * len(kinds) + classes[pairs[1]])
        colours = greedy(len(kinds), np.stack(divmod(edges, len(kinds))))[classes]
        best = colours if best is None or colours.max() < best.max() else best
    assert best is not None
    return best


def greedy(count: int, pairs: np.ndarray) -> np.ndarray:
    """Brélaz's rule: colour next the vertex that sees most colours. Bipartite graphs get two."""
    around: list[set[int]] = [set() for _ in range(count)]
    for first, second in pairs.T.tolist():
        around[first].add(second)
        around[second].add(first)
    colours = np.full(count, -1)
    seen: list[set[int]] = [set() for _ in range(count)]
    queue = sorted((0, -len(others), vertex) for vertex, others in enumerate(around))
    while queue:
        vertex = heapq.heappop(queue)[2]
        if colours[vertex] < 0:
            colours[vertex] = colour = min(set(range(len(seen[vertex]) + 1)) - seen[vertex])
            for other in around[vertex]:
                if colours[other] < 0 and colour not in seen[other]:
                    seen[other].add(colour)
                    heapq.heappush(queue, (-len(seen[other]), -len(around[other]), other))
    return colours
