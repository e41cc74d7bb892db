"""Your own observable, and a scan of your own terms: nematic order in the generalized XY model.

H = -Σ [Δ cos δ + (1 - Δ) cos 2δ] over bonds. One job, and one compilation, covers every Δ.
"""

import jax
import jax.numpy as jnp
import numpy as np

import xyjax
from xyjax.terms import AngleBond

DELTAS = np.array([0.2, 0.6, 1.0])


def nematic(theta: jax.Array) -> jax.Array:
    return jnp.abs(jnp.exp(2j * theta).mean())


def main(size: int | tuple[int, ...] = 16, temperature: float = 0.6) -> xyjax.Result:
    ensembles = xyjax.spins(
        size,
        temperature,
        terms={
            "delta": AngleBond(lambda d: -jnp.cos(d)),
            "rest": AngleBond(lambda d: -jnp.cos(2 * d)),
        },
        coefficients={"delta": DELTAS, "rest": 1 - DELTAS},
    )
    binder = xyjax.Observable(
        lambda theta: (nematic(theta) ** 2, nematic(theta) ** 4),
        of_means=lambda means, row: means[1] / means[0] ** 2,
    )
    return xyjax.monte_carlo(ensembles, observables={"nematic": nematic, "nematic_binder": binder})


if __name__ == "__main__":
    print(main())
