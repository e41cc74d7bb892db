"""Your own lattice and action: U(1) gauge theory in two dimensions, S = -β Σ cos(plaquette).

The variables are the angles on the links, so a cell has two sites: its links along x and along y.
"""

import jax
import jax.numpy as jnp

import xyjax
from xyjax.spaces import Circle
from xyjax.terms import OnPattern

LINKS = xyjax.Cell(vectors=[(1, 0), (0, 1)], basis=[(0.5, 0), (0, 0.5)])
# The links round a plaquette, each as (site of the basis, offset of the cell).
LOOP = [(0, (0, 0)), (1, (1, 0)), (0, (0, 1)), (1, (0, 0))]


def gauge_theory(side: int, betas: list[float]) -> xyjax.Ensembles:
    wilson = OnPattern(lambda south, east, north, west: -jnp.cos(south + east - north - west), LOOP)
    model = xyjax.Model(xyjax.Lattice((side, side), LINKS), Circle(), {"beta": wilson}, "u1")
    return xyjax.Ensembles(model, {"beta": betas})


def flux(links: jax.Array) -> jax.Array:
    """Through each plaquette, in (-π, π], from the links `(side, side, 2)`."""
    x, y = links[..., 0], links[..., 1]
    return xyjax.circle.wrap(x + jnp.roll(y, -1, 0) - jnp.roll(x, -1, 1) - y)


def charge(links: jax.Array) -> jax.Array:
    # As an integer, its error allows for the charges that no sample had.
    return jnp.rint(flux(links).sum() / (2 * jnp.pi)).astype(int)


def main(side: int = 8, beta: float = 2.0) -> xyjax.Result:
    observables = {
        "plaquette": lambda links: jnp.cos(flux(links)).mean(),
        "topological_susceptibility": xyjax.Observable(
            lambda links: charge(links) ** 2, of_means=lambda squared, row: squared / side**2
        ),
    }
    return xyjax.monte_carlo(gauge_theory(side, [beta]), observables=observables)


if __name__ == "__main__":
    print(main())
