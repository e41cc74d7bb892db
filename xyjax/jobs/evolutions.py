"""Jarzynski evolutions through the rows of some ensembles, outwards from the prior and back."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from xyjax import devices
from xyjax.jobs import seeds
from xyjax.jobs.streams import Chunk
from xyjax.mcmc import Kernel
from xyjax.models import Ensembles
from xyjax.nonequilibrium import annealing, protocols
from xyjax.observables import Measurements


def _evolve_block(kernel: Kernel, options: tuple, key: Any, block: Any) -> Any:
    number, route, start = block
    key = seeds.block_key(key, number)
    return annealing.evolve(kernel, key, route, start, **dict(options))


def share_out(updates: int, needs: np.ndarray) -> np.ndarray:
    """Exactly `updates`, in proportion to the legs' `needs`, and at least one for each."""
    covered = (needs + 1e-12).cumsum()
    spare = np.rint((updates - len(needs)) * covered / covered[-1]).astype(int)
    return 1 + np.diff(spare, prepend=0)


@dataclasses.dataclass(frozen=True)
class Evolutions:
    """A *leg* leads from one stop to the next, and the stops are the rows in `order`."""

    ensembles: Ensembles
    kernel: Kernel
    measurements: Measurements
    lanes: int  # Evolutions in a block, which is one population if they are resampled.
    seed: int
    protocol: Any = protocols.LINEAR  # Shares `(points,)` for all legs, or `(legs, points)`.

    @functools.cached_property
    def order(self) -> np.ndarray:
        """Along the rows' axis, from the end that is nearer to the prior."""
        axis, prior = (
            self.ensembles.axis,
            self.ensembles.model.prior_couplings(self.ensembles.couplings_at(np.array(0))),
        )
        distances = np.linalg.norm(self.ensembles.points - prior, axis=1)
        is_falling = distances[axis.argmax()] < distances[axis.argmin()]
        return np.argsort(-axis if is_falling else axis, kind="stable")

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The couplings of the prior and then of each stop, `(1 + legs, couplings)`."""
        model, stops = self.ensembles.model, self.ensembles.points[self.order]
        return np.array([model.prior_couplings(model.make_couplings(*stops[0])), *stops])

    @property
    def lengths(self) -> np.ndarray:
        """Of the legs, in a measure that is logarithmic at strong coupling."""
        return np.linalg.norm(np.diff(np.arcsinh(self.points), axis=0), axis=1)

    def _route(self, points: np.ndarray, legs: np.ndarray, protocol: Any) -> annealing.Route:
        kind = type(self.ensembles.couplings)
        shares = np.broadcast_to(protocol, (len(legs), np.shape(protocol)[-1]))
        return annealing.Route(kind(*points[0]), kind(*points[1:].T), legs, shares)

    def _run(self, purpose: str, blocks: Any, resample: bool, keep_fields: bool) -> Chunk:
        sites = self.lanes * self.ensembles.model.lattice.volume
        options = {
            "resample": resample,
            "keep_fields": keep_fields,
            "measurements": self.measurements,
        }
        return devices.map_blocks(
            _evolve_block,
            (self.kernel, tuple(options.items())),
            seeds.key_data(self.seed, purpose),
            blocks,
            block_sites=sites * len(self.ensembles),
            cpu_capacity=int(np.clip(2**17 // sites, 1, 16)),
        )

    def outwards(
        self,
        purpose: str,
        legs: np.ndarray,
        numbers: np.ndarray,
        resample: bool = False,
        keep_fields: bool = False,
    ) -> Chunk:
        """What the blocks of these `numbers` measure at each row, `(rows, blocks, lanes, ...)`."""
        unused = np.zeros((self.lanes, *self.ensembles.model.field_shape), devices.float_dtype())
        each = (self._route(self.points, legs, self.protocol), annealing.Start(unused, False))
        repeated = jax.tree.map(lambda x: np.broadcast_to(x, (len(numbers), *np.shape(x))), each)
        drawn = self._run(purpose, (numbers, *repeated), resample, keep_fields)
        return {name: v.swapaxes(0, 1)[np.argsort(self.order)] for name, v in drawn.items()}

    def back(
        self, purpose: str, legs: np.ndarray, stops: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        """The work `(stops, samples)` of taking `fields` `(stops, samples, *shape)` to the prior.

        By Crooks's theorem that is, up to a constant, the log-weight of an evolution that ends in
        those fields. `samples` must be a multiple of `lanes`.
        """
        reversed_protocol = 1 - np.asarray(self.protocol)[::-1]
        routes = []
        for stop in stops.repeat(fields.shape[1] // self.lanes):
            # Legs of no updates pad each route, so that one program serves all, and outwards too.
            visits = (stop + 1 - np.arange(len(legs) + 1)).clip(min=0)
            updates = np.append(0, legs)[visits[:-1]]
            routes.append(self._route(self.points[visits], updates, reversed_protocol))
        start = annealing.Start(
            fields.reshape(len(routes), self.lanes, *fields.shape[2:]), np.ones(len(routes), bool)
        )
        blocks = (np.arange(len(routes)), jax.tree.map(lambda *x: np.stack(x), *routes), start)
        drawn = self._run(purpose, blocks, resample=False, keep_fields=False)
        return -drawn["log_weights"][:, -1].reshape(fields.shape[:2])
