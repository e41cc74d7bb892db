"""Your own kernel: Hamiltonian Monte Carlo, with a step that warm-up tunes for each chain."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

import xyjax


@dataclasses.dataclass(frozen=True)
class Hmc(xyjax.FieldKernel):
    leaps: int = 8

    @classmethod
    def supports(cls, model: xyjax.Model) -> bool:
        return model.space.is_continuous and model.space.shape == ()

    def init(self, state: xyjax.mcmc.State, couplings: Any) -> dict[str, jax.Array]:
        return {"leap": state.zeros + 0.1}

    def update(self, key: jax.Array, fields: jax.Array, own: Any, couplings: Any) -> Any:
        kick_key, leap_key, test_key = jax.random.split(key, 3)
        each = (slice(None), *(None,) * (fields.ndim - 1))  # From `(batch,)` to the fields' axes.
        # A random length keeps any mode from coming back to where it started.
        leap = (own["leap"] * jax.random.uniform(leap_key, own["leap"].shape, minval=0.3))[each]
        force = jax.grad(lambda x: -self.model.action(x, couplings).sum())

        def energy(x: jax.Array, p: jax.Array) -> jax.Array:
            return self.model.action(x, couplings) + (p**2).reshape(len(p), -1).sum(axis=1) / 2

        def leapfrog(_: int, pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            halfway = pair[0] + leap / 2 * pair[1]
            p = pair[1] + leap * force(halfway)
            return halfway + leap / 2 * p, p

        start = fields, jax.random.normal(kick_key, fields.shape, fields.dtype)
        end = jax.lax.fori_loop(0, self.leaps, leapfrog, start)
        accepted = jax.random.exponential(test_key, (len(fields),)) > energy(*end) - energy(*start)
        return jnp.where(accepted[each], end[0], fields), accepted

    def adapt(self, own: Any, info: xyjax.mcmc.Info, gain: jax.Array) -> dict[str, jax.Array]:
        return {"leap": own["leap"] * jnp.exp(gain / 4 * (info.acceptance - 0.8))}


if __name__ == "__main__":
    ensembles = xyjax.phi4(8, [0.2, 0.27])
    print(xyjax.monte_carlo(ensembles, algorithm=Hmc(ensembles.model)))
