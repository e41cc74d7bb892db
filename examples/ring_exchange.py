"""A term on plaquettes: H = -J Σ cos(θᵢ - θⱼ) - K Σ cos(θ₁ - θ₂ + θ₃ - θ₄), with ring exchange."""

import jax
import jax.numpy as jnp

import xyjax


def ring_exchange(size: int, temperatures: list[float], j: float, k: float) -> xyjax.Ensembles:
    def plaquette(a: jax.Array, b: jax.Array, c: jax.Array, d: jax.Array) -> jax.Array:
        return -k * jnp.cos(a - b + c - d)

    return xyjax.spins(size, temperatures, bond=lambda d: -j * jnp.cos(d), plaquette=plaquette)


if __name__ == "__main__":
    print(xyjax.monte_carlo(ring_exchange(8, [0.8, 1.2, 1.6], j=1.0, k=0.5)))
