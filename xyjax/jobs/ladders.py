"""Chains on tempering ladders, which xyjax builds: how hot the top is, and where the rungs lie.

Rungs are spaced evenly in *length*, the action's standard deviation integrated over ln T. Rungs
that are a length ℓ apart swap with the probability erfc(ℓ/2).
"""

import dataclasses
from typing import Any

import numpy as np

from xyjax.analysis import trust
from xyjax.jobs import chain_blocks, warmup
from xyjax.jobs.chain_blocks import ChainBlocks, Layout
from xyjax.jobs.streams import Carry
from xyjax.mcmc import Kernel, Tempering
from xyjax.models import Ensembles
from xyjax.observables import Measurements

PAIR = 2  # Ladders in a block: one starts ordered and one hot, and they are two replicas.
_SPACING = 1.1  # At which about half of the swaps succeed.
_PILOT_POINTS, _PILOT_CHAINS, _PILOT_SWEEPS = 24, 8, 128
# The top is a paramagnet: so few spins are correlated, and chains forget in so few sweeps.
_TOP_GLASS_SUSCEPTIBILITY, _TOP_TAU = 8.0, 3.0
_SLOWEST = 0.02  # The share of the ladders that `fewest_round_trips` leaves out, if there are many.


def _hottest(ensembles: Ensembles) -> float:
    """The energy that binds one spin, which is above any transition."""
    model, lattice = ensembles.model, ensembles.model.lattice
    bound = sum(
        np.abs(getattr(ensembles.couplings, name))
        * (term.span / 2 * term.count(lattice) * len(term.patterns(lattice)[0]) / lattice.volume)
        for name, term in model.terms
    )
    if model.links:  # A term's span is that of its mean bond, and the strongest must melt too.
        bound *= np.abs(model.links.fixed).max() / np.abs(model.links.fixed).mean()
    temperatures = ensembles.parameters["temperature"]
    return float(max((bound * temperatures).max(), temperatures.max(), 1.5 * temperatures.min()))


def likely_rungs(ensembles: Ensembles) -> float:
    """Before any pilot, from the heat capacity of spin waves."""
    span = np.log(_hottest(ensembles) / 4 / ensembles.parameters["temperature"].min())
    return float(np.sqrt(ensembles.model.lattice.volume / 2) * span / _SPACING)


def _place(
    knots: np.ndarray, logs: np.ndarray, lengths: np.ndarray, rungs: int | None
) -> np.ndarray:
    """Temperatures that hold the `knots`, given the `lengths` between the points exp(`logs`)."""
    along = np.append(0, (lengths + 1e-3).cumsum())
    marks = np.interp(np.log(knots), logs, along)
    gaps = np.diff(marks)
    steps = np.ones(len(gaps), int) if rungs else np.ceil(gaps / _SPACING).clip(min=1).astype(int)
    # Whole vectors of lanes cost no more than parts of them.
    rungs = rungs or max(16, -(-(steps.sum() + 1) // 8) * 8)
    for _ in range(rungs - 1 - steps.sum()):
        steps[(gaps / steps).argmax()] += 1
    firsts = np.append(0, steps.cumsum())
    ladder = np.exp(np.interp(np.interp(np.arange(rungs), firsts, marks), along, logs))
    ladder[firsts] = knots
    return ladder


def plan(ensembles: Ensembles, kernel: Kernel, key: np.ndarray) -> tuple[np.ndarray, bool]:
    """A ladder from short plain chains, and whether the coldest row is slow enough to need one."""
    model, wanted = ensembles.model, np.unique(ensembles.parameters["temperature"])
    grid = np.geomspace(wanted[0], _hottest(ensembles), _PILOT_POINTS)
    # The other parameters take the values of the first row and of the last, in turn.
    rows = np.arange(_PILOT_POINTS) % 2 * (len(ensembles) - 1)
    pilot = ensembles.select(rows)
    options = {
        "disorder_seed": ensembles.disorder_seed,
        "realizations": min(1 << int(np.log2(ensembles.realizations)), _PILOT_CHAINS // PAIR),
    }
    pilot = dataclasses.replace(
        pilot, parameters=pilot.parameters | {"temperature": grid}, options=options
    )
    layout = chain_blocks.side_by_side(pilot, _PILOT_CHAINS)
    chains = ChainBlocks(pilot, kernel, Measurements(model, replicas=True), layout, key)
    carry = warmup.advance(chains, chains.start(two_sided=True), _PILOT_SWEEPS)
    _, series = warmup.record(chains, carry, _PILOT_SWEEPS, 1)
    correlated = model.lattice.volume * series["overlap_squared"].mean(axis=(0, 1))
    is_slow = correlated > min(_TOP_GLASS_SUSCEPTIBILITY, max(2, model.lattice.volume / 4))
    is_slow |= warmup.times(chains, series)[0] > _TOP_TAU
    top = grid[min(np.flatnonzero(is_slow).max(initial=0) + 1, len(grid) - 1)]
    beta, energies = pilot.couplings.beta, model.lattice.volume * series["excitation"]
    spreads = beta * np.sqrt(energies.var(axis=0).mean(axis=0))
    lengths = (spreads[1:] + spreads[:-1]) / 2 * np.log(grid[1] / grid[0])
    knots = np.union1d(wanted, max(top, wanted[-1]))
    return _place(knots, np.log(grid), lengths, None), bool(is_slow.any())


class Ladders(ChainBlocks):
    """Each block is a pair of ladders. Rows that differ only in temperature share theirs."""

    def __init__(
        self,
        ensembles: Ensembles,
        kernel: Kernel,
        measurements: Measurements,
        chains: int,
        key: np.ndarray,
        temperatures: np.ndarray,
    ) -> None:
        self.temperatures, self._within = temperatures, kernel
        others = {n: v for n, v in ensembles.parameters.items() if n != "temperature"}
        families, self._family = np.unique(
            np.stack([*others.values()], 1), axis=0, return_inverse=True
        )
        self._rung = np.searchsorted(temperatures, ensembles.parameters["temperature"])
        self._shape = (len(families), -(-chains // PAIR), len(temperatures), PAIR)
        lanes = len(temperatures) * PAIR
        chain_blocks.require_room(ensembles, chains, self._shape[0] * self._shape[1], lanes)
        family, pair, rung, side = np.indices(self._shape).reshape(4, -1, lanes)
        parameters = {name: families[family, column] for column, name in enumerate(others)}
        parameters["temperature"] = temperatures[rung]
        places = self._by_rung(np.arange(family.size))[self._family, self._rung, :chains]
        layout = Layout(parameters, PAIR * pair + side, places)
        super().__init__(
            ensembles, Tempering(kernel.model, kernel, PAIR), measurements, layout, key
        )
        self.patience = max(self.patience, 32 * len(temperatures) ** 2)

    def _by_rung(self, values: Any) -> np.ndarray:
        """From one for each lane to `(families, rungs, chains)`."""
        by_pair = np.asarray(values).reshape(self._shape).swapaxes(1, 2)
        return by_pair.reshape(*by_pair.shape[:2], -1)

    def recount(self, carry: Carry) -> Carry:
        """Counts swaps and round trips from now."""
        zeros = np.zeros(self._chain.shape, np.int32)
        own = carry["own"] | {"swaps": zeros, "round_trips": zeros}
        return carry | {"own": own, "counted_from": carry["sweeps"], "ladder": self.temperatures}

    def _swap_rates(self, carry: Carry) -> np.ndarray:
        """`(families, rungs - 1)`. Each pair of rungs is tried in every other sweep."""
        swaps = self._by_rung(carry["own"]["swaps"]).mean(axis=-1)[:, :-1]
        return (2 * swaps / max(carry["sweeps"] - carry["counted_from"], 2)).clip(max=1)

    def _trips(self, carry: Carry, *shares: float) -> np.ndarray:
        """Quantiles over each row's ladders, `(shares, rows)`."""
        trips = self.by_row(np.asarray(carry["own"]["round_trips"]))
        return np.quantile(trips, shares, axis=1, method="lower")

    def respaced(self, carry: Carry) -> "Ladders":
        """The same rungs, moved so that their swap rates become alike."""
        from scipy import special  # It is slow to import.

        lengths = 2 * special.erfcinv(self._swap_rates(carry).min(axis=0).clip(min=1e-3))
        knots = np.union1d(self.ensembles.parameters["temperature"], self.temperatures[-1])
        moved = _place(knots, np.log(self.temperatures), lengths, len(self.temperatures))
        return Ladders(
            self.ensembles, self._within, self.measurements, self.chains, self._key, moved
        )

    def mixing(self, carry: Carry) -> tuple[Any, Any]:
        """Warm-up lasts until about half of a ladder's configurations have been to the row."""
        fewest, few, usual = self._trips(carry, _SLOWEST, 0.25, 0.5)
        return (fewest >= 1) & (usual >= (len(self.temperatures) - self._rung) / 2), few == 0

    def sweeps_to_mix(self, carry: Carry) -> np.ndarray:
        """For each row, a run that should give even the slowest ladders enough round trips."""
        fewest, usual = self._trips(carry, _SLOWEST, 0.5).clip(min=1)
        needed = trust.MIN_ROUND_TRIPS * np.maximum(3 / fewest, 10 / usual)
        return needed * (carry["sweeps"] - carry["counted_from"])

    def columns(self, carry: Carry) -> dict[str, np.ndarray]:
        rates = np.pad(self._swap_rates(carry), ((0, 0), (0, 1)), "edge")
        lowest = np.minimum.accumulate(rates[:, ::-1], axis=1)[:, ::-1]
        fewest, usual = self._trips(carry, _SLOWEST, 0.5)
        return {
            "rungs": np.full(len(usual), len(self.temperatures)),
            "swap_rate": lowest[self._family, self._rung],
            "round_trips": usual,
            "fewest_round_trips": fewest,
        }
