"""The time to a given error in ln Z: the flow beside integration with the tuned chains."""

from collections.abc import Iterator

import xyjax
from experiments.benchmark import peers, timing
from experiments.benchmark.peers import Row
from experiments.benchmark.workloads import T_BKT


def _weighing(side: int, route: str) -> timing.Work:
    """The amount of work is a statistical weight, 1/error², which grows with the time."""

    def work(weight: int) -> dict[str, float]:
        result = xyjax.free_energy(xyjax.xy(side, T_BKT), weight**-0.5, route=route)
        return {"weight": float(result["log_z"].error[0] ** -2)}

    return work


def log_z(scale: float) -> Iterator[Row]:
    """Whole jobs, with their pilots and checks."""
    for side, by_flow, by_integration in ((16, 1_000_000, 4000), (64, 10_000, 100)):
        ours, theirs = (
            timing.time_work(_weighing, side, route, small=1, large=int(scale * weight))
            for route, weight in (("flow", by_flow), ("integration", by_integration))
        )
        rates = ours.rates["weight"], "integration", theirs.rates["weight"]
        yield peers.row(f"ln Z by the flow, L = {side}", "1/error²", *rates)
