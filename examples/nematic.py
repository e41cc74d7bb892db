"""A user's own Hamiltonian: the generalized XY model, with bonds -Δ cos δ - (1 - Δ) cos 2δ."""

import jax
import jax.numpy as jnp

import xyjax

DELTA = 0.6


def bond(difference: jax.Array) -> jax.Array:
    return -DELTA * jnp.cos(difference) - (1 - DELTA) * jnp.cos(2 * difference)


def main(steps: int = 1500) -> tuple[xyjax.Result, xyjax.Result]:
    ensembles = xyjax.spins(8, [0.6, 0.9, 1.2], bond=bond)
    chains = xyjax.monte_carlo(ensembles, algorithm="metropolis")
    model = xyjax.train(ensembles, xyjax.Recipe(steps=steps))
    return chains, xyjax.sample(ensembles, 20_000, checkpoint=model)


if __name__ == "__main__":
    print(*main(), sep="\n\n")
