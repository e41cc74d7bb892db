"""A model: a lattice, what each site holds, and the action as a sum of couplings times terms."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from xyjax import noise
from xyjax.errors import RequestError, check_name
from xyjax.fusion import once
from xyjax.lattice import Lattice
from xyjax.models import ordered, orders
from xyjax.models.couplings import Couplings, couplings_type
from xyjax.spaces import Components, Space
from xyjax.spaces.base import LocalField
from xyjax.terms import Power, Term, sums
from xyjax.terms.disorder import CHOICE
from xyjax.terms.links import Links
from xyjax.terms.surroundings import Surroundings

# What users set, such as `temperature`, with one entry per row of results.
Parameters = Mapping[str, np.ndarray]
_MOST_ROUNDING = 0.01  # Of one placement's action.
# Kernels and measurements read the terms, so a subclass that replaced these would be ignored.
_FROM_THE_TERMS = (
    *("action", "action_offset", "component_action", "term_totals", "excitation"),
    *("local_action", "local_field"),
)


@dataclasses.dataclass(frozen=True)
class Model:
    """A model with the action S = Σ coupling × term. It holds no arrays, so `jit` can take it.

    Args:
        lattice: Where the sites lie.
        space: What each holds.
        terms: The terms by the names of their couplings. A list of terms shares one coupling.
        name: For titles and files.
    """

    lattice: Lattice
    space: Space
    terms: Any  # Kept as a tuple of `(coupling's name, term)`.
    name: str = "own"

    is_thermal: ClassVar[bool] = (
        False  # Whether the action is H/T, with `beta` among its couplings.
    )
    is_magnetic: ClassVar[bool] = False  # Whether the sum of its vectors is an order parameter.

    def __init_subclass__(cls) -> None:
        for method in _FROM_THE_TERMS:
            if method in vars(cls):
                raise RequestError(
                    f"{cls.__name__}.{method} would be ignored: a model's action is its `terms`."
                )

    def __post_init__(self) -> None:
        given = self.terms.items() if isinstance(self.terms, Mapping) else self.terms
        pairs = [(n, t) for n, many in given for t in (many if isinstance(many, list) else [many])]
        if not pairs or not all(isinstance(term, Term) for _, term in pairs):
            raise RequestError(
                "`terms` must give a Term, such as OnBonds(function), for each name."
            )
        if not self.space.is_unit and all(term.exponent != 2 for _, term in pairs):
            pairs.append(("quadratic", Power(2)))  # The prior needs one. Its coupling may be zero.
        terms = tuple((check_name("terms", n), term.on(self.space, n)) for n, term in pairs)
        object.__setattr__(self, "terms", terms)
        patterns = [pattern for _, term in terms for pattern in term.patterns(self.lattice)]
        contacts = {
            p: None for p in patterns if len(p) > 1 and p not in self.lattice.cell.bond_patterns
        }
        if tuple(contacts) != self.lattice.contacts:
            lattice = dataclasses.replace(self.lattice, contacts=tuple(contacts))
            object.__setattr__(self, "lattice", lattice)

    def resized(self, shape: tuple[int, ...]) -> Self:
        """The same theory on a lattice of other sides."""
        if len(shape) != self.lattice.dimensions:
            raise RequestError(f"The model has {self.lattice.dimensions} axes, not {len(shape)}.")
        return dataclasses.replace(self, lattice=dataclasses.replace(self.lattice, shape=shape))

    @functools.cached_property
    def by_colour(self) -> Self:
        """The same model, for components whose sites lie one colour after another."""
        twin = object.__new__(type(self))  # Unlike `dataclasses.replace`, this repeats no work.
        lattice = dataclasses.replace(self.lattice, by_colour=True)
        vars(lattice)["in_rows"] = self.lattice
        vars(twin).update(vars(self), lattice=lattice, floors=self.floors)
        return twin

    # What it supports.

    def all_terms(self, quality: str) -> bool:
        """Whether every term has a property, such as "is_isotropic"."""
        return all(getattr(term, quality) for _, term in self.terms)

    @property
    def is_isotropic(self) -> bool:
        """Whether turning all spins together leaves the action as it is."""
        return self.space.is_unit and self.all_terms("is_isotropic")

    @property
    def has_local_field(self) -> bool:
        """Whether each site's action has the form of a `LocalField`."""
        is_linear = (term.is_linear or term.exponent for _, term in self.terms)
        return self.space.holds_vectors and all(is_linear)

    @property
    def is_pure_ferromagnet(self) -> bool:
        """Whether it is -s · s' on every bond of a torus, and nothing else."""
        links, is_torus = self.links, all(self.lattice.periodic)
        is_uniform = links is not None and links.is_even and self.all_terms("is_ferromagnetic")
        return len(self.terms) == 1 and self.has_local_field and is_uniform and is_torus

    @property
    def links(self) -> Links | None:
        """Its bonds' strengths and phases, if one exchange term is all that joins its sites."""
        joining = [term for _, term in self.terms if len(term.patterns(self.lattice)[0]) > 1]
        return joining[0].links(self.lattice) if len(joining) == 1 else None

    @property
    def order(self) -> orders.Order | None:
        """The order that its `links` favour, if that is not a ferromagnet's."""
        links = self.links
        if links is None or (np.abs(links.fixed) == links.fixed).all():
            return None
        return orders.favoured(links, self.space)

    @property
    def is_disordered(self) -> bool:
        return "realization" in self.bond_parameters

    @property
    def has_frustrated_bonds(self) -> bool:
        """Whether no state satisfies all its `links`, even with no twist."""
        links, order = self.links, self.order
        has_random_signs = bool(links and links.disorder and not links.has_vacancies)
        return has_random_signs or not (order is None or order.is_satisfied)

    @property
    def is_frustrated(self) -> bool:
        """Whether it `has_frustrated_bonds`, or a twist that its spins cannot spread out."""
        can_spread = self.space.is_angle and self.space.is_continuous
        return self.has_frustrated_bonds or ("twist" in self.bond_parameters and not can_spread)

    @property
    def has_one_phase(self) -> bool:
        """Whether chains that start ordered are known to reach equilibrium at any couplings."""
        return False

    @property
    def needs_tempering(self) -> bool:
        """Whether plain chains may be trapped in it, and hotter copies would free them."""
        return False

    @property
    def winding_axes(self) -> tuple[int, ...]:
        """The axes round which the spins may wind, at too great a cost for local updates."""
        return ()

    # Couplings.

    @property
    def linear_names(self) -> tuple[str, ...]:
        """The couplings in which the action is linear."""
        return tuple(dict.fromkeys(name for name, _ in self.terms))

    @property
    def bond_parameters(self) -> tuple[str, ...]:
        """The others, which set the bonds: a `twist`, and the choice of a realization."""
        return tuple(dict.fromkeys(n for _, term in self.terms for n in term.bond_parameters))

    @property
    def coupling_names(self) -> tuple[str, ...]:
        return self.linear_names + self.bond_parameters

    @property
    def _linear_defaults(self) -> dict[str, float | None]:
        return {name: 0.0 if name == "quadratic" else None for name in self.linear_names}

    @property
    def parameter_defaults(self) -> dict[str, float | None]:
        """What a row sets, with None for what must be given. The first labels the rows."""
        return self._linear_defaults | ({"twist": 0.0} if "twist" in self.bond_parameters else {})

    def labels(self, parameters: Parameters) -> tuple[str, ...]:
        """The parameters that a table shows."""
        return tuple(parameters)

    def make_couplings(self, *values: Any) -> Couplings:
        """From one value for each of `coupling_names`."""
        return couplings_type(*self.coupling_names)(*values)

    def _linear_couplings(self, parameters: Parameters) -> list[np.ndarray]:
        return [parameters[name] for name in self.linear_names]

    def couplings(self, parameters: Parameters, disorder_seed: int = 0) -> Couplings:
        """In float64, at the first realization. Refuses parameters that define no ensemble."""
        linear = self._linear_couplings(parameters)
        twist = parameters["twist"] if "twist" in self.bond_parameters else 0 * linear[0]
        if not self.space.is_angle and (np.abs(np.sin(twist)) > 2e-3).any():
            raise RequestError("`twist` must be 0 or π, unless the spins are planar.")
        twist = twist if self.space.is_angle else np.pi * np.round(twist / np.pi)
        choice = (np.full_like(linear[0], part) for part in (0, *divmod(disorder_seed, 2**16)))
        others = {"twist": twist, **dict(zip(CHOICE, choice, strict=True))}
        return self.make_couplings(*linear, *(others[name] for name in self.bond_parameters))

    def with_tables(self, couplings: Couplings) -> Couplings:
        """The same couplings, holding the links that follow from them, for a loop to reuse."""
        if not self.bond_parameters or hasattr(couplings, "tables"):
            return couplings
        every = (term.links(self.lattice) for _, term in self.terms if term.bond_parameters)
        holder = self.make_couplings(*couplings)
        holder.tables = {links: links.table(couplings) for links in every if links}
        return holder

    def occupied(self, couplings: Couplings) -> jax.Array | None:
        """If it has vacancies, 0 on each and 1 elsewhere, `(sites, 1, batch)`.

        A vacant site holds a spin like any other, which no bond joins and no probe counts.
        """
        links = self.links
        if links is None or links.disorder is None or not links.has_vacancies:
            return None
        return links.disorder.occupied(self.lattice.row_major, couplings)

    def check_precision(self, couplings: Couplings) -> None:
        for name, term in self.terms:
            if term.rounding * np.abs(getattr(couplings, name)).max() > _MOST_ROUNDING:
                raise RequestError(
                    f"Rounding moves a term by {term.rounding:.1g}, too much for so strong a "
                    "coupling or so low a temperature: take any large constant out of it."
                )

    def prior_couplings(self, bonds_of: Couplings = None) -> Couplings:
        """Couplings at which the sites are independent, with their space's prior.

        That holds for any bonds, so an evolution starts with those that it is bound for.
        """
        squares = [name for name, term in self.terms if term.exponent == 2]
        gaussian = None if self.space.is_unit else squares[0]
        bonds = (getattr(bonds_of, name, 0.0) for name in self.bond_parameters)
        return self.make_couplings(*(float(n == gaussian) for n in self.linear_names), *bonds)

    def prior_parameters(self) -> dict[str, float]:
        """For a model with no temperature, those that give the `prior_couplings`."""
        return {name: getattr(self.prior_couplings(), name) for name in self.linear_names}

    def step_size(self, couplings: Couplings) -> jax.Array:
        """A good Metropolis step, before any tuning."""
        stiffness = sum(
            jnp.abs(getattr(couplings, name)) * float(term.sharpness) for name, term in self.terms
        )
        return 2.4 / jnp.sqrt(0.4 + stiffness)

    # Fields.

    @property
    def field_shape(self) -> tuple[int, ...]:
        """Of one configuration."""
        return (*self.lattice.site_shape, *self.space.shape)

    def to_components(self, fields: jax.Array) -> Components:
        """From fields `(batch, *field_shape)`."""
        return once(self.space.encode(self.lattice.to_columns(fields)[:, None]))

    def to_fields(self, components: Components) -> jax.Array:
        return self.lattice.from_columns(self.space.decode(components)[:, 0])

    def sample_prior(self, key: jax.Array, like: jax.Array) -> tuple[jax.Array, float]:
        """Exact samples `(batch, *field_shape)` at `prior_couplings`, and ln Z there.

        `like` is an array `(batch,)` of the wanted dtype.
        """
        values = self.space.sample_prior(
            noise.draws(key, (self.lattice.volume, len(like)), like.dtype)
        )
        return self.lattice.from_columns(values), self.lattice.volume * self.space.log_measure

    def ground_state(self, key: jax.Array, couplings: Couplings) -> jax.Array:
        """Ordered fields `(batch, *field_shape)`, which start chains with no frozen defects."""
        like = jnp.asarray(couplings[0])
        if self.links and len(self.terms) == 1:
            columns = orders.ordered_state(self.lattice, self.space, self.order, couplings)
        else:
            columns = ordered.best(self.lattice, self.space, self.terms, couplings)
        if self.is_isotropic and self.space.is_angle and self.space.is_continuous:
            columns += jax.random.uniform(key, like.shape, like.dtype, -np.pi, np.pi)
        return self.lattice.from_columns(columns)

    # The action.

    @functools.cached_property
    def _lowest(self) -> dict[str, float]:
        found = dict.fromkeys(self.linear_names, 0.0)
        for name, term in self.terms:
            found[name] += term.lowest(self.space) * term.count(self.lattice) / self.lattice.volume
        return found

    @functools.cached_property
    def floors(self) -> dict[str, float]:
        """For each coupling, the constant per site that its terms' totals leave out."""
        if len(self._lowest) > 1 or self.has_local_field or not self.space.is_unit:
            return self._lowest
        # Terms that cannot all be lowest at once are measured from their best ordered state.
        excess = ordered.least_energy(self.lattice, self.space, self.terms)
        return {name: lowest + excess for name, lowest in self._lowest.items()}

    def _densities(
        self, name: str, components: Components, couplings: Couplings
    ) -> list[jax.Array]:
        found = [
            density
            for coupling, term in self.terms
            if coupling == name
            for density in term.densities(self.lattice, self.space, components, couplings)
        ]
        if found and (excess := self.floors[name] - self._lowest[name]):
            found[0] -= excess * self.lattice.volume / len(found[0])
        return found

    def term_totals(self, components: Components, couplings: Couplings) -> dict[str, jax.Array]:
        """What each coupling multiplies, `(batch,)`, above its floor."""
        names = dict.fromkeys(name for name, _ in self.terms)
        return {name: sums.total(self._densities(name, components, couplings)) for name in names}

    def component_action(self, components: Components, couplings: Couplings) -> jax.Array:
        """The action `(batch,)` of fields that are held as components, less `action_offset`."""
        return sums.total(
            getattr(couplings, name) * density
            for name in self.linear_names
            for density in self._densities(name, components, couplings)
        )

    def action(self, fields: jax.Array, couplings: Couplings) -> jax.Array:
        """The action `(batch,)` of fields `(batch, *field_shape)`, less `action_offset`."""
        return self.component_action(self.to_components(fields), couplings)

    def action_offset(self, couplings: Couplings) -> np.ndarray:
        """The constant, in float64, that `action` leaves out so that float32 suffices for it."""
        parts = [np.asarray(getattr(couplings, n), np.float64) * f for n, f in self.floors.items()]
        return self.lattice.volume * np.sum(np.broadcast_arrays(*parts), axis=0)

    def absolute_log_weights(self, log_weights: Any, couplings: Couplings) -> np.ndarray:
        """A sampler's log-weights in float64, with the offset put back: their mean weight is Z.

        `couplings` must broadcast against `log_weights`, and be of one realization.
        """
        occupied = self.occupied(jax.tree.map(lambda leaf: np.ravel(leaf)[0], couplings))
        vacant = 0 if occupied is None else (np.asarray(occupied) == 0).sum()
        offset = self.action_offset(couplings) + vacant * self.space.log_measure
        return np.asarray(log_weights, np.float64) - offset

    def local_field(self, around: Surroundings, couplings: Couplings) -> LocalField:
        """For a model that `has_local_field`, that of the sites `around`."""
        linear = [
            (getattr(couplings, n), t.field(around, couplings))
            for n, t in self.terms
            if t.is_linear
        ]
        quadratic, quartic = (
            sum((getattr(couplings, n) for n, term in self.terms if term.exponent == power), 0.0)
            for power in (2, 4)
        )
        if len(linear) == 1 and self.all_terms("is_isotropic"):
            # Scaling after the sum is cheaper, and leaves the field a direction at zero coupling.
            return LocalField(linear[0][1], linear[0][0], quadratic, quartic)
        vector = list(around.zeros)
        for coupling, field in linear:
            for axis, component in enumerate(field):
                vector[axis] += coupling * component
        return LocalField(tuple(vector), 1.0, quadratic, quartic)

    def local_action(
        self, around: Surroundings, couplings: Couplings
    ) -> Callable[[Components], jax.Array]:
        """A function from values of the sites `around` to the action of all that holds each."""
        parts = [(getattr(couplings, n), term.local(around, couplings)) for n, term in self.terms]
        return lambda sites: functools.reduce(operator.add, (c * f(sites) for c, f in parts))
