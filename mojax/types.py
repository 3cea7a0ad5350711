"""What a task looks like to mojax."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np
from flax.core import FrozenDict
from jaxtyping import Array, ArrayLike

from mojax.errors import InputError

Key = jax.Array
PyTree = Any
Shape = tuple[int, ...]
ObservationShape = Shape | Mapping[str, "ObservationShape"]

# Whatever precision networks learn in, tasks and trained policies compute alike on every device.
exactly = jax.default_matmul_precision("float32")


@dataclasses.dataclass(frozen=True, init=False)
class Box:
    """Continuous actions between finite bounds, which are broadcast to `shape` if it is given."""

    low: tuple[float, ...]
    high: tuple[float, ...]
    shape: Shape

    def __init__(self, low: Any, high: Any, shape: Sequence[int] | None = None) -> None:
        if shape is None:
            shape = np.broadcast_shapes(np.shape(low), np.shape(high))
        low, high = (np.broadcast_to(np.asarray(x, float), shape).ravel() for x in (low, high))
        # Gymnax writes "unbounded" as the largest float32.
        if not np.all((low <= high) & (np.maximum(-low, high) < np.finfo(np.float32).max)):
            raise InputError(f"actions need finite bounds with low <= high, got {low} and {high}")
        object.__setattr__(self, "low", tuple(low.tolist()))
        object.__setattr__(self, "high", tuple(high.tolist()))
        object.__setattr__(self, "shape", tuple(shape))

    @property
    def size(self) -> int:
        """The number of action components."""
        return math.prod(self.shape)


@dataclasses.dataclass(frozen=True)
class Discrete:
    """The actions 0 to `size` - 1."""

    size: int


@dataclasses.dataclass(frozen=True, kw_only=True)
class Spec:
    """The facts about a task.

    Attributes:
        objectives: A name for each entry of the reward. All are maximised.
        observation_shape: The shape of an observation, or a like dict of shapes for a dict.
        action_space: The actions that `step` takes.
        horizon: The time limit. Reaching it cuts an episode short without ending the task.
        reference_point: Where hypervolume is measured from.
        return_discount: The discount of reported returns.
        exact_front: Computes the true Pareto front at `return_discount`, where it is known.
        draw: `draw(axes, state, observation)` pictures one moment on Matplotlib axes.
        members: How many policies its source trains, where that is part of the task. It is the
            default for on-policy populations.
        name: What the command line calls the task.
        options: The arguments that its factory was given.
        source_hash: Of the file that holds its factory.
    """

    objectives: tuple[str, ...]
    observation_shape: ObservationShape
    action_space: Box | Discrete
    horizon: int
    reference_point: tuple[float, ...] | None = None
    return_discount: float = 1.0
    exact_front: Callable[[], np.ndarray] | None = None
    draw: Callable[[Any, PyTree, PyTree], None] | None = None
    members: int | None = None
    name: str = "custom"
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    source_hash: str | None = None

    def __post_init__(self) -> None:
        names = self.objectives
        if isinstance(names, str) or not all(isinstance(name, str) and name for name in names):
            raise InputError(f"objectives must be a sequence of names, got {names!r}")
        if not 0 < len(names) == len(set(names)):
            raise InputError(f"objectives must be one or more different names, got {names!r}")
        if not 1 <= self.horizon == int(self.horizon):
            raise InputError(f"horizon must be a whole number of at least 1, got {self.horizon}")
        # A spec is a static argument of compiled functions, so every field must be hashable.
        object.__setattr__(self, "objectives", tuple(names))
        object.__setattr__(self, "horizon", int(self.horizon))
        object.__setattr__(self, "observation_shape", freeze_shape(self.observation_shape))
        object.__setattr__(self, "options", _frozen(self.options))
        if self.reference_point is not None:
            object.__setattr__(self, "reference_point", tuple(map(float, self.reference_point)))

    @property
    def reach(self) -> int:
        """The steps of an episode that matter to its returns. Defaults are fitted to these."""
        return steps_until(0.05, self.return_discount, self.horizon)

    @property
    def long(self) -> bool:
        """Whether returns reach far, which defaults take as the sign of a task that is hard."""
        return self.reach >= 500

    @property
    def many(self) -> bool:
        """Whether there are many objectives, which leaves a conditioned agent much to learn."""
        return len(self.objectives) >= 5


def steps_until(weight: float, discount: float, horizon: int) -> int:
    """The steps until rewards are discounted to `weight`, or the horizon if that is sooner.

    >>> steps_until(0.2, discount=0.5, horizon=100)
    3
    """
    return min(horizon, math.ceil(math.log(weight, discount))) if 0 < discount < 1 else horizon


def freeze_shape(shape: Sequence[int] | Mapping[str, Any]) -> ObservationShape:
    """Returns an observation shape in a hashable form."""
    if isinstance(shape, Mapping):
        return FrozenDict({name: freeze_shape(shape[name]) for name in sorted(shape)})
    if not isinstance(shape, Iterable):
        raise InputError(f"a shape must be a tuple, such as ({shape},), got {shape!r}")
    return tuple(shape)


def shape_of(observation: PyTree) -> ObservationShape:
    """Returns the shape of an array, or the shapes in a dict of them."""
    if isinstance(observation, Mapping):
        return freeze_shape({name: shape_of(part) for name, part in observation.items()})
    if not (hasattr(observation, "shape") or np.isscalar(observation)):
        raise InputError(
            f"an observation must be an array or a dict of arrays, got {type(observation).__name__}"
        )
    return np.shape(observation)


def _frozen(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if isinstance(value, Mapping):
        return FrozenDict({name: _frozen(part) for name, part in value.items()})
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class Timestep(NamedTuple):
    """The outcome of one action.

    Attributes:
        observation: The true next observation, also on an episode's last step.
        reward: One entry for each objective.
        terminated: Whether the task itself ended. A time limit is not an end.
        info: Scalars to report. Evaluations give each one's total over an episode.
    """

    observation: PyTree
    reward: Array
    terminated: ArrayLike
    info: Mapping[str, ArrayLike] = FrozenDict()


class Environment(Protocol):
    """One instance of a task, as pure functions. It never resets itself and has no time limit."""

    @property
    def spec(self) -> Spec: ...

    def reset(self, key: Key, /) -> tuple[PyTree, PyTree]:
        """Returns a start state and its observation."""

    def step(self, key: Key, state: PyTree, action: Array, /) -> tuple[PyTree, Timestep]:
        """Returns the next state and what the agent sees of it."""


@dataclasses.dataclass(frozen=True)
class Task:
    """An `Environment` made of a spec and two functions."""

    spec: Spec
    reset: Callable[[Key], tuple[PyTree, PyTree]]
    step: Callable[[Key, PyTree, Array], tuple[PyTree, Timestep]]
