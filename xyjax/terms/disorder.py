"""Quenched disorder. A realization is a function of a seed and its number."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.errors import RequestError
from xyjax.lattice import Lattice, take_rows

# Each kind, with the letter and the largest value of its parameter.
_KINDS = {
    "bimodal": ("P", 1.0),
    "gaussian": ("", 0.0),
    "vacancies": ("P", 1.0),
    "phases": ("K", 1e4),
}
# The entries of the couplings that choose a realization. They are traced, so that a new seed needs
# no new program, and each half of the seed is exact in float32.
CHOICE = ("realization", "seed_high", "seed_low")
_SCORES = np.linspace(-5.5, 5.5, 4097)


@dataclasses.dataclass(frozen=True)
class Disorder:
    """Random bonds or sites.

    Args:
        kind: "bimodal" reverses each bond with the probability P, "gaussian" multiplies it by a
            standard normal number, "vacancies" empties each site with the probability P, and
            "phases" adds to each bond a phase A with the density exp(K cos A).
        value: P or K.
    """

    kind: str
    value: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in _KINDS or not 0 <= self.value <= _KINDS[self.kind][1]:
            raise RequestError(_usage(f"{self.kind}:{self.value:g}"))

    @classmethod
    def parse(cls, text: str) -> "Disorder":
        """From text such as "bimodal:0.5"."""
        kind, _, value = str(text).strip().partition(":")
        try:
            number = float(value) if value or _KINDS[kind][0] else 0.0
        except (KeyError, ValueError):
            raise RequestError(_usage(text)) from None
        return cls(kind, number)

    def __str__(self) -> str:
        return self.kind + f":{self.value!r}".removesuffix(".0") * bool(_KINDS[self.kind][0])

    @property
    def has_phases(self) -> bool:
        return self.kind == "phases"

    @property
    def has_vacancies(self) -> bool:
        return self.kind == "vacancies"

    def _uniform(self, numbers: np.ndarray, couplings: Any) -> jax.Array:
        choice = [jnp.ravel(getattr(couplings, name)) for name in CHOICE]
        realization, high, low = (jnp.rint(part).astype(np.uint32) for part in choice)
        counter = (jnp.asarray(numbers, np.uint32)[:, None, None], realization)
        return noise.to_uniform(noise.threefry((high, low), counter, rounds=20)[0], choice[0].dtype)

    def occupied(self, places: np.ndarray, couplings: Any) -> jax.Array:
        """For vacancies: 1 or 0 at some places of a flattened field, `(places, 1, batch)`."""
        uniform = self._uniform(places, couplings)
        return (uniform > self.value).astype(uniform.dtype)

    def bonds(self, lattice: Lattice, couplings: Any) -> tuple[Any, Any]:
        """A factor and a phase for each bond, `(bonds, 1, batch)` or scalars."""
        if self.has_vacancies:
            first, second = (self.occupied(ends, couplings) for ends in lattice.bond_ends)
            return first * second, 0.0
        uniform = self._uniform(np.arange(lattice.bond_ends.shape[1]), couplings)
        if self.kind == "bimodal":
            return jnp.where(uniform < self.value, -1, jnp.ones_like(uniform)), 0.0
        normal = noise.to_normal(uniform)
        if not self.has_phases:
            return normal, 0.0
        # The quantile is smooth in the normal score, even in the tails, so a table of it suffices.
        table = jnp.asarray(_von_mises_quantiles(self.value), normal.dtype)
        place = (normal - float(_SCORES[0])) / float(_SCORES[1] - _SCORES[0])
        low, high = (take_rows(table, place.astype(np.int32) + step) for step in (0, 1))
        return 1.0, low + (place - jnp.floor(place)) * (high - low)


def _von_mises_quantiles(concentration: float) -> np.ndarray:
    from scipy import special  # It is slow to import.

    edges = np.linspace(-1, 1, 2**16 + 1) * min(np.pi, 10 / np.sqrt(concentration + 1e-9))
    weights = np.exp(concentration * (np.cos((edges[1:] + edges[:-1]) / 2) - 1))
    return np.interp(special.ndtr(_SCORES), np.append(0, weights.cumsum() / weights.sum()), edges)


def _usage(given: str) -> str:
    return (
        "`disorder` must be bimodal:P, gaussian, vacancies:P or phases:K, with P from 0 to 1 and K "
        f"from 0 to 10,000, not {given}."
    )
