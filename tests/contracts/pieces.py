"""Every model, kernel and flow, the examples' too. A new piece joins the contracts here."""

import functools
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import numpy as np

import xyjax
from examples import hmc, real_nvp, ring_exchange, u1_gauge
from xyjax import flows, mcmc
from xyjax.nonequilibrium import StochasticFlow
from xyjax.spaces import Real
from xyjax.terms import AngleBond, OnBonds, OnSites


def ahead(x, *axes):
    return np.roll(x, [-1] * len(axes), [1 + axis for axis in axes])


def bonds(function, x, axes=(0, 1)):
    return sum(function(x, ahead(x, axis)) for axis in axes)


def cosine(a, b):
    return -np.cos(a - b)


class Case(NamedTuple):
    """Small and hot, so that the prior's samples can be reweighted to it."""

    make: Any  # Gives ensembles of one row.
    density: Any  # The action's definition in NumPy, from fields to an array to sum.


MODELS = {
    "xy": Case(lambda: xyjax.xy((3, 2), 2.5), lambda x: bonds(cosine, x) / 2.5),
    "xy in a field": Case(
        lambda: xyjax.xy((4,), 1.5, coupling=0.8, field=-0.5),
        lambda x: (0.8 * bonds(cosine, x, [0]) + 0.5 * np.cos(x)) / 1.5,
    ),
    "xy with flux and a twist": Case(
        lambda: xyjax.xy((2, 3), 2.5, flux=1 / 3, twist=0.7, coupling=[1, -0.5]),
        lambda x: (
            (
                -np.cos(x - ahead(x, 0) - 2 * np.pi * np.arange(3) / 3 - [[0], [0.7]])
                + 0.5 * np.cos(x - ahead(x, 1))
            )
            / 2.5
        ),
    ),
    "heisenberg in a field": Case(
        lambda: xyjax.heisenberg((3,), 1.2, field=0.5, boundary="open"),
        lambda x: -((x[:, 1:] * x[:, :-1]).sum((1, 2)) + 0.5 * x[..., 0].sum(1)) / 1.2,
    ),
    "heisenberg": Case(
        lambda: xyjax.heisenberg((4,), 1.2, twist=np.pi),
        lambda x: -x * ahead(x, 0) * [[1], [1], [1], [-1]] / 1.2,
    ),
    "ising on a graph": Case(
        lambda: xyjax.ising(None, 1.5, bonds=[(0, 1, 1), (2, 1, -0.5), (0, 2, 0.8), (3, 0, 1)]),
        lambda x: -x[:, [0, 2, 0, 3]] * x[:, [1, 1, 2, 0]] * [1, -0.5, 0.8, 1] / 1.5,
    ),
    "clock": Case(lambda: xyjax.clock((5,), 1.2, states=5), lambda x: bonds(cosine, x, [0]) / 1.2),
    "phi4": Case(
        lambda: xyjax.phi4((2, 2), 0.1, 0.1),
        lambda x: -0.2 * bonds(np.multiply, x) + 0.8 * x**2 + 0.1 * x**4,
    ),
    "phi4 in a field": Case(
        lambda: xyjax.phi4((3,), 0.2, 0.1, field=0.4),
        lambda x: -0.4 * bonds(np.multiply, x, [0]) + 0.8 * x**2 + 0.1 * x**4 - 0.4 * x,
    ),
    "own spins": Case(
        lambda: xyjax.spins(
            2,
            2.5,
            bond=lambda d: jnp.sin(d + 1),
            onsite=lambda a: jnp.cos(2 * a),
            terms={"k": AngleBond(lambda d: jnp.cos(3 * d), direction=1)},
            coefficients={"k": 0.3},
        ),
        lambda x: (
            (
                bonds(lambda a, b: np.sin(a - b + 1), x)
                + np.cos(2 * x)
                + 0.3 * np.cos(3 * (x - ahead(x, 1)))
            )
            / 2.5
        ),
    ),
    "own field": Case(
        lambda: xyjax.Ensembles(
            xyjax.Model(
                xyjax.Lattice((4,)),
                Real(),
                {
                    "a": OnBonds(lambda a, b: (a - b) ** 2),
                    "b": OnSites(lambda a: a**2 - jnp.cos(a)),
                },
            ),
            {"a": 0.2, "b": 0.9},
        ),
        lambda x: 0.2 * (x - ahead(x, 0)) ** 2 + 0.9 * (x**2 - np.cos(x)),
    ),
    "ring exchange": Case(
        lambda: ring_exchange.ring_exchange((2, 3), [2.5], 0.5, 1.0),
        lambda x: (
            (0.5 * bonds(cosine, x) - np.cos(x - ahead(x, 0) + ahead(x, 0, 1) - ahead(x, 1))) / 2.5
        ),
    ),
    "u1": Case(
        lambda: u1_gauge.gauge_theory(2, [0.8]),
        lambda x: -0.8 * np.cos(x[..., 0] + ahead(x[..., 1], 0) - ahead(x[..., 0], 1) - x[..., 1]),
    ),
}


@functools.cache
def ensembles_of(name):
    return MODELS[name].make()


def action_by_definition(name, fields):
    density = MODELS[name].density(np.asarray(fields, np.float64))
    return density.reshape(len(density), -1).sum(axis=1)


KERNELS = (
    *(mcmc.Metropolis, mcmc.RandomSiteMetropolis, mcmc.HeatBath, mcmc.Overrelaxation),
    *(mcmc.Wolff, mcmc.Twist, mcmc.Reflection, hmc.Hmc),
)


class Conditioner(nn.Module):
    @nn.compact
    def __call__(self, image):
        return nn.Conv(9, (3, 3), padding="CIRCULAR", kernel_init=nn.initializers.zeros)(image)


# Each flow's class, its fields, and the ensembles to try it on.
FLOWS = {
    "multiscale": (flows.Multiscale, {"width": 4, "depth": 1}, lambda: xyjax.xy(2, 2.5)),
    "multiscale, own terms": (
        flows.Multiscale,
        {"width": 4, "depth": 1},
        lambda: ensembles_of("own spins"),
    ),
    "cc_csf": (flows.CcCsf, {"blocks": 1, "width": 4}, lambda: xyjax.xy(2, 2.5)),
    "cc_csf, own conditioner": (
        flows.CcCsf,
        {"blocks": 1, "bins": 3, "conditioner": Conditioner()},
        lambda: xyjax.xy(2, 2.5),
    ),
    "spectral": (flows.Spectral, {"blocks": 1, "width": 4}, lambda: ensembles_of("phi4")),
    "snf": (StochasticFlow, {"blocks": 1, "updates": 2}, lambda: ensembles_of("phi4 in a field")),
    "real_nvp": (real_nvp.RealNvp, {"layers": 2}, lambda: ensembles_of("phi4")),
}
