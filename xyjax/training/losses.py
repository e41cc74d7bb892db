"""Losses: pure functions of `(sampler, params, key, batch)` to a scalar and its metrics."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from xyjax import circle
from xyjax.flows.base import Flow, Params, Sampler
from xyjax.models import Couplings

# Consecutive configurations of a batch that share their couplings, and so a baseline.
GROUP = 4
_CLIP = 10.0

LossValue = tuple[jax.Array, dict[str, jax.Array]]


class Batch(NamedTuple):
    """What a loss is given. Each run of `GROUP` entries has the same couplings.

    Args:
        couplings: With leaves `(batch,)`.
        fields: Samples of the target, `(batch, *field_shape)`, if the loss reads them.
    """

    couplings: Couplings
    fields: Any = None


def normalize_magnetization(angles: jax.Array) -> jax.Array:
    """Turns each configuration so that its magnetization lies along +x.

    Args:
        angles: `(batch, *shape)`.
    """
    axes = tuple(range(1, angles.ndim))
    (x, y), _ = circle.direction(*(c.sum(axes, keepdims=True) for c in circle.cos_sin(angles)))
    return circle.wrap(angles - circle.arctan2(y, x))


def _deviations(log_weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each log-weight less the mean of the others in its group, and each group's variance."""
    grouped = jax.lax.stop_gradient(log_weights).reshape(-1, GROUP)
    centred = grouped - grouped.mean(axis=1, keepdims=True)
    return centred.ravel() * GROUP / (GROUP - 1), grouped.var(axis=1, ddof=1)


def _with_gradient(value: jax.Array, surrogate: jax.Array) -> jax.Array:
    return jax.lax.stop_gradient(value - surrogate) + surrogate


def forward_kl(
    flow: Flow,
    params: Params,
    key: jax.Array,
    batch: Batch,
    *,
    magnetization_normalization: bool = False,
    low_variance: bool = False,
) -> LossValue:
    """The mean of -log q over samples of the target.

    Args:
        flow: Gives log q.
        params: Its parameters.
        key: Unused.
        batch: With its fields.
        magnetization_normalization: Whether to turn them along +x first, as the thesis does.
        low_variance: Whether to blend in the gradient of half the variance of the log-weights. Near
            the optimum the two agree, but the noise of the second shrinks with that variance, so
            each gets the inverse of its noise as its share.
    """
    fields = normalize_magnetization(batch.fields) if magnetization_normalization else batch.fields
    log_prob = flow.log_prob(params, fields, batch.couplings)
    deviations, variances = _deviations(-flow.model.action(fields, batch.couplings) - log_prob)
    loss, variance = -log_prob.mean(), variances.mean()
    if low_variance:
        shares = (variance + deviations.clip(-_CLIP, _CLIP)) / (1 + variance)
        loss = _with_gradient(loss, -(shares * log_prob).mean())
    return loss, {"log_weight_variance": variance}


def tempered_reverse_kl(
    sampler: Sampler,
    params: Params,
    key: jax.Array,
    batch: Batch,
    *,
    alpha: float = 0.0,
    regularizer: float = 0.0,
) -> LossValue:
    """The thesis's Eq. 5.7, ⟨log q + (1 - α) H/T + λ Σθ²⟩, differentiated through the samples.

    Args:
        sampler: Gives the samples.
        params: Its parameters.
        key: For the samples.
        batch: Gives the couplings.
        alpha: The tempering α.
        regularizer: λ.
    """
    fields, log_weights = sampler.sample(params, key, batch.couplings)
    terms = -log_weights
    if alpha:
        terms -= alpha * sampler.model.action(fields, batch.couplings)
    if regularizer:
        terms += regularizer * (fields**2).reshape(len(fields), -1).sum(axis=1)
    return terms.mean(), {"log_weight_variance": _deviations(log_weights)[1].mean()}


def mean_work(sampler: Sampler, params: Params, key: jax.Array, batch: Batch) -> LossValue:
    """Jarzynski's work, ⟨W⟩ = -⟨log w⟩: the loss of a stochastic flow, and a flow's reverse KL.

    Args:
        sampler: Gives the samples, through which it is differentiated.
        params: Its parameters.
        key: For the samples.
        batch: Gives the couplings.
    """
    return tempered_reverse_kl(sampler, params, key, batch)


def reverse_kl_by_score(flow: Flow, params: Params, key: jax.Array, batch: Batch) -> LossValue:
    """The mean work, differentiated by the score with a leave-one-out baseline (VarGrad).

    It needs no differentiable sampler, and its noise vanishes as the flow becomes exact.

    Args:
        flow: Gives the samples and their density.
        params: Its parameters.
        key: For the samples.
        batch: Gives the couplings.
    """
    fields, log_weights = flow.sample(jax.lax.stop_gradient(params), key, batch.couplings)
    deviations, variances = _deviations(log_weights)
    # Groups far from converged, the coldest at first, must not drown out the others.
    shares = deviations / jnp.repeat(jnp.sqrt(1 + variances / _CLIP), GROUP)
    surrogate = -(shares * flow.log_prob(params, fields, batch.couplings)).mean()
    return _with_gradient(-log_weights.mean(), surrogate), {"log_weight_variance": variances.mean()}
