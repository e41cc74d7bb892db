"""Stochastic normalizing flows: coupling blocks interleaved with Monte Carlo updates."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax.errors import RequestError
from xyjax.flows.base import Params, Sampler
from xyjax.mcmc import HeatBath, Metropolis, kernel, local
from xyjax.mcmc.kernel import Colours, State
from xyjax.models import Couplings, Model
from xyjax.nonequilibrium import protocols, work
from xyjax.nonequilibrium.layers import AffineLayer, SplineLayer
from xyjax.terms.sums import site_sum


@dataclasses.dataclass(frozen=True)
class StochasticFlow(Sampler):
    """`blocks` (n_ab) and `updates` (n_sb), spread evenly, with the last update at the target.

    With no updates it is a plain flow, and with no blocks a Jarzynski evolution.

    Args:
        model: What it samples.
        blocks: n_ab. Each has one layer for each colour.
        updates: n_sb.
        protocol: As for `xyjax.anneal`.
    """

    blocks: int = 6
    updates: int = 6
    protocol: tuple[float, ...] = protocols.LINEAR

    name = "snf"
    fits_any_size = True
    limits = {"blocks": (0, 1024), "updates": (0, 100_000)}  # noqa: RUF012

    @classmethod
    def supports(cls, model: Model) -> bool:
        is_scalar = model.space.is_real or (model.space.is_angle and model.space.is_continuous)
        return is_scalar and model.lattice.is_hypercubic

    def default_recipe(self, loss: str) -> dict[str, Any]:
        return {"steps": 1000, "batch_size": 128, "learning_rate": 5e-3, "optimizer": "soap"}

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "protocol", protocols.tabulate(self.protocol))
        if self.blocks + self.updates < 1:
            raise RequestError("`blocks` and `updates` cannot both be 0.")

    @property
    def training_bytes_per_site(self) -> int:
        return 512 + 8 * max(self.blocks, self.updates)

    @property
    def _layer(self) -> AffineLayer | SplineLayer:
        return SplineLayer(self.model) if self.model.space.is_angle else AffineLayer(self.model)

    def init(self, key: jax.Array) -> Params:
        return self._layer.init(key, (max(self.blocks, 1), len(self.model.lattice.colours)))

    def adopt(self, source: Sampler, params: Params) -> Params:
        if len(source.model.lattice.colours) != len(self.model.lattice.colours):
            raise RequestError("`size`: an SNF does not carry over between even and odd sides.")
        return params

    def block(
        self, params: Params, target: Couplings, inverse: bool, colours: Colours
    ) -> tuple[Colours, jax.Array]:
        """One layer for each colour."""
        log_dets = []
        for colour in range(len(colours))[:: -1 if inverse else 1]:
            around = local.surroundings(self.model, colours, colour)
            sites, log_slopes = self._layer.apply(
                {name: values[colour] for name, values in params.items()},
                colours[colour],
                [around.read(around.select(table)) for table in around.lattice.neighbours],
                target,
                inverse,
            )
            colours = local.with_colour(colours, colour, sites)
            log_dets.append(site_sum(log_slopes))
        return colours, functools.reduce(jnp.add, log_dets)

    def _schedule(self) -> dict[str, np.ndarray]:
        """For each step: its block or -1, whether it updates, and its share before and after."""
        steps = max(self.blocks, self.updates)
        started = -(-np.arange(steps + 1) * self.blocks // steps)
        updated = np.arange(steps + 1) * self.updates // steps
        times = updated / self.updates if self.updates else np.arange(steps + 1) // steps
        shares = np.interp(times, np.linspace(0, 1, len(self.protocol)), self.protocol)
        return {
            "block": np.where(np.diff(started) > 0, started[:-1], -1),
            "updates": np.diff(updated) > 0,
            "before": shares[:-1],
            "after": shares[1:],
        }

    def _evolve(
        self, params: Params, key: jax.Array, state: State, target: Couplings, backwards: bool
    ) -> tuple[State, jax.Array]:
        """The final state and the work, of the evolution or of its time reversal."""
        model, schedule = self.model, self._schedule()
        update = (HeatBath if HeatBath.supports(model) else Metropolis)(model, backwards)

        def step(state: State, inputs: tuple[Any, jax.Array]) -> tuple[State, jax.Array]:
            plan, key = inputs
            before, after = (
                protocols.between(
                    model.prior_couplings(target), target, plan[end].astype(target[0].dtype)
                )
                for end in ("before", "after")
            )
            layer = jax.tree.map(lambda leaf: leaf[plan["block"]], params)
            bijector = functools.partial(self.block, layer, target, backwards)
            ends = (after, before) if backwards else (before, after)

            def move(state: State) -> tuple[State, jax.Array]:
                return _either(
                    schedule["block"] >= 0,
                    plan["block"] >= 0,
                    lambda: work.switch(model, state, *ends, bijector),
                    lambda: work.switch(model, state, *ends),
                )

            def relax(state: State) -> State:
                return _either(
                    schedule["updates"],
                    plan["updates"],
                    lambda: work.relax(update, key, state, after),
                    lambda: state,
                )

            if backwards:
                return move(relax(state))
            state, done = move(state)
            return relax(state), done

        # Recomputing each step in the backward pass leaves only the states to store.
        inputs = (schedule, jax.random.split(key, len(schedule["block"])))
        recomputed = jax.checkpoint(step, prevent_cse=False)
        state, works = jax.lax.scan(recomputed, state, inputs, reverse=backwards)
        return state, works.sum(axis=0)

    def sample(
        self, params: Params, key: jax.Array, couplings: Couplings
    ) -> tuple[jax.Array, jax.Array]:
        prior_key, key = jax.random.split(key)
        couplings = jax.tree.map(jnp.asarray, couplings)
        state, log_z = work.start(self.model, prior_key, couplings[0])
        state, done = self._evolve(params, key, state, couplings, backwards=False)
        return kernel.state_fields(self.model, state), log_z - done

    def log_weight(
        self, params: Params, key: jax.Array, fields: jax.Array, couplings: Couplings
    ) -> jax.Array:
        couplings = jax.tree.map(jnp.asarray, couplings)
        state = kernel.init_state(self.model, fields)
        _, log_z = self.model.sample_prior(key, couplings[0])
        return log_z + self._evolve(params, key, state, couplings, backwards=True)[1]


def _either(
    always: np.ndarray, now: jax.Array, present: Callable[[], Any], absent: Callable[[], Any]
) -> Any:
    """A branch on `now`, compiled only if the steps in `always` differ."""
    if always.all() or not always.any():
        return present() if always.all() else absent()
    return jax.lax.cond(now, present, absent)
