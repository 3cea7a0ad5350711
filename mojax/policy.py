"""A trained Pareto front that can act."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.export import is_symbolic_dim
from jaxtyping import Array, Bool, Float, Int

from mojax.errors import InputError, require_known
from mojax.networks import Actor
from mojax.types import PyTree, Spec

_CHUNK = 256  # rows that gather their own copy of a policy at a time


class Front(NamedTuple):
    """The points of a front, in the task's units.

    Attributes:
        returns: Mean returns on episodes that played no part in choosing the points.
        standard_errors: Of those means.
        preferences: Of the member that trained each point, or what a conditioned agent is asked
            for there. They are in the method's own units, and are not weights for `Policy.act`.
    """

    returns: Float[Array | np.ndarray, "points objectives"]
    standard_errors: Float[Array | np.ndarray, "points objectives"]
    preferences: Float[Array | np.ndarray, "points objectives"]


class Policy(struct.PyTreeNode):
    """One deterministic policy for each point of a front.

    It is a pytree of fixed size, so it passes through `jax.jit` and `jax.vmap`: `rows` begin with
    the front, in rising order of the first objective, and `valid` marks how far it goes. `source`
    says which agent of `stack` stands behind each row.
    """

    actor: Actor = struct.field(pytree_node=False)
    objectives: tuple[str, ...] = struct.field(pytree_node=False)
    stack: PyTree
    source: Int[Array, "capacity"]
    rows: Front
    valid: Bool[Array, "capacity"]

    @property
    def front(self) -> Front:
        """The valid rows, as NumPy arrays."""
        valid = self._single()
        return Front(*(np.asarray(column)[valid] for column in self.rows))

    def act(self, observation: Any, preference: Any) -> Array:
        """Returns the action of the point with the greatest `preference` · returns.

        Args:
            observation: One observation, or a batch with any leading axes.
            preference: Non-negative weights on the task's own units, one for each objective. It
                may have leading axes too, which broadcast against the observations'.
        """
        return _act(self, _arrays(observation), self._checked(preference))

    def index(self, preference: Any) -> Int[Array, "*batch"]:
        """Returns the row of the front that answers `preference` in `act`."""
        return _index(self, self._checked(preference))

    def take(self, points: Sequence[int]) -> Self:
        """Returns the policy of only these rows of the front, in the order given."""
        rows = np.array([self._row(point) for point in points], "int32")
        agents, source = np.unique(np.asarray(self.source)[rows], return_inverse=True)
        return self.replace(
            stack=jax.tree.map(lambda x: np.asarray(x)[agents], self.stack),
            source=source.astype("int32"),
            rows=Front(*(column[rows] for column in self.front)),
            valid=np.ones(len(rows), bool),
        )

    def point(self, index: int | Array) -> Callable[[Any], Array]:
        """Returns the policy behind row `index` of the front, as a function of observations."""
        traced = any(isinstance(x, jax.core.Tracer) for x in (index, self.valid))
        row = jnp.asarray(index % self.valid.sum() if traced else self._row(index), "int32")
        return lambda observation: _act_at(self, row, _arrays(observation))

    def select(self, maximize: str, at_least: Mapping[str, float] | None = None) -> int:
        """Returns the row that is best in one objective, among those that meet the given floors."""
        floors = at_least or {}
        for name in (maximize, *floors):
            require_known("objective", name, self.objectives)
        columns = dict(zip(self.objectives, self.front.returns.T, strict=True))
        allowed = np.ones(len(columns[maximize]), bool)
        for name, floor in floors.items():
            allowed &= columns[name] >= floor
        if not allowed.any():
            best = ", ".join(f"{name} {columns[name].max():.6g}" for name in floors)
            raise InputError(f"no point has at least {dict(floors)}; the best reach {best}")
        return int(np.where(allowed, columns[maximize], -np.inf).argmax())

    def require_fit(self, spec: Spec) -> None:
        """Refuses a task that is of another shape than the one that it was trained on."""
        ours = self.objectives, self.actor.action_space, self.actor.observation_shape
        if (spec.objectives, spec.action_space, spec.observation_shape) != ours:
            raise InputError(
                f"the policy was trained with other objectives or actions than {spec.name}'s, "
                "or on other observations"
            )

    def _single(self) -> np.ndarray:
        """`valid`, on the host."""
        if self.valid.ndim != 1:
            raise InputError(
                "this is a batch of runs; take one with jax.tree.map(lambda x: x[i], ...)"
            )
        return np.asarray(self.valid)

    def _row(self, index: Any) -> int:
        points = int(np.count_nonzero(self._single()))
        if not -points <= operator.index(index) < points:
            raise IndexError(f"point {index} is not on this front of {points} points")
        return operator.index(index) % points

    def _checked(self, preference: Any) -> Any:
        preference = _arrays(preference)
        if preference.shape[-1:] != (len(self.objectives),):
            raise InputError(
                f"a preference needs a weight for each of {self.objectives}, "
                f"got the shape {preference.shape}"
            )
        if not isinstance(preference, jax.core.Tracer) and preference.size:
            weights = np.asarray(preference)
            if not (0 <= weights.min() <= weights.max() < np.inf and weights.any(-1).all()):
                raise InputError(
                    f"weights must be finite, non-negative and not all zero, got {weights}"
                )
        return preference


@jax.jit
def _index(self: Policy, preference: Array) -> Array:
    utilities = (self.rows.returns * preference[..., None, :]).sum(axis=-1)
    return jnp.where(self.valid, utilities, -jnp.inf).argmax(axis=-1)


@jax.jit
def _act_at(self: Policy, row: Array, observation: PyTree) -> Array:
    return _act_on(self, row, self.actor.features(observation))


def _act_on(self: Policy, row: Array, features: Array) -> Array:
    policy = jax.tree.map(lambda x: x[self.source[row]], self.stack)
    return self.actor.act(policy, features, self.rows.preferences[row])


@jax.jit
def _act(self: Policy, observation: PyTree, preference: Array) -> Array:
    features, rows = self.actor.features(observation), _index(self, preference)
    if rows.ndim == 0:
        return _act_on(self, rows, features)
    try:
        batch = jnp.broadcast_shapes(features.shape[:-1], rows.shape)
    except ValueError:
        raise InputError(
            f"a batch of {features.shape[:-1]} observations does not match one of "
            f"{rows.shape} preferences"
        ) from None
    width = features.shape[-1]
    features = jnp.broadcast_to(features, (*batch, width)).reshape(-1, width)
    rows = jnp.broadcast_to(rows, batch).ravel()
    first, chunk = rows.max(initial=0), None if is_symbolic_dim(rows.size) else _CHUNK
    actions = jax.lax.cond(
        (rows == first).all(),
        lambda: _act_on(self, first, features),
        lambda: jax.lax.map(lambda pair: _act_on(self, *pair), (rows, features), batch_size=chunk),
    )
    return actions.reshape(batch + actions.shape[1:])


def _arrays(value: Any) -> Any:
    """Lets lists and numbers stand for arrays, which `jax.jit` would take for pytrees."""
    if isinstance(value, Mapping):
        return {name: _arrays(part) for name, part in value.items()}
    if isinstance(value, np.ndarray | jax.Array):
        return value
    try:
        return np.asarray(value, "float32")
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
