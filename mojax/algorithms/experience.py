"""Gathering off-policy experience: a preference for each episode, lasting noise, and replay."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from mojax.networks import Actor
from mojax.normalize import reciprocal
from mojax.replay import Replay
from mojax.rollout import Rollout, Transitions
from mojax.types import Environment, Key, PyTree, Shape, Task, Timestep

_CELL = 0.5  # in standard deviations
_CELLS = 32  # along each of the grid's three axes, after which it wraps round
_POOL = 4  # rows to choose from, for each that is chosen
_RARE = 1 / 2048  # a cell with less than this share of the rows is favoured no further


class Experience(NamedTuple):
    """Rows of replay. `reward` and `next_features` may lie several steps on.

    Attributes:
        action: On the actor's own scale, or one-hot.
        discount: What the value of `next_features` is worth; 0 after a true end.
        usable: 0 for a step that went non-finite, and otherwise 1.
    """

    features: Float[Array, "*batch features"]
    action: Float[Array, "*batch actions"]
    reward: Float[Array, "*batch objectives"]
    next_features: Float[Array, "*batch features"]
    discount: Float[Array, "*batch"]
    usable: Float[Array, "*batch"]


def with_preferences(env: Environment, actor: Actor, draw: Callable[[Key], Array]) -> Rollout:
    """A rollout in which each episode has its own preference, at the end of its features."""

    def reset(key: Key) -> PyTree:
        start_key, preference_key = jax.random.split(key)
        (state, observation), preference = env.reset(start_key), draw(preference_key)
        return (state, preference), (observation, preference)

    def step(key: Key, state: PyTree, action: Array) -> tuple[PyTree, Timestep]:
        after, timestep = env.step(key, state[0], action)
        return (after, state[1]), timestep._replace(observation=(timestep.observation, state[1]))

    def features(seen: PyTree) -> Array:
        return jnp.concatenate([actor.features(seen[0]), seen[1]], axis=-1)

    return Rollout(Task(env.spec, reset, step), features)


def lasting_noise(
    key: Key, last: Float[Array, "envs actions"], length: int, persistence: ArrayLike
) -> Float[Array, "length envs actions"]:
    """Standard normal noise that carries on from `last`, and drifts instead of jumping.

    It forgets its past in 1 step in the first environment, and in `persistence` steps in the last.
    Noise that lasts reaches places that a random walk seldom does.
    """
    kept = 1 - persistence ** -jnp.linspace(0, 1, len(last), dtype="float32")[:, None]

    def drift(last: Array, fresh: Array) -> tuple[Array, Array]:
        noise = kept * last + jnp.sqrt(1 - kept**2) * fresh
        return noise, noise

    return jax.lax.scan(drift, last, jax.random.normal(key, (length, *last.shape), "float32"))[1]


def several_steps(
    seen: Transitions, aimless: Bool[Array, "time envs"], steps: int, discount: ArrayLike
) -> Experience:
    """Looks `steps` ahead from each step, within its episode and short of any aimless step."""
    one = Experience(
        seen.features,
        jnp.nan_to_num(seen.extras),
        seen.reward,
        seen.next_features,
        jnp.where(seen.terminated, 0, discount).astype("float32"),
        (~seen.failed).astype("float32"),
    )
    goes_on = (~seen.done & ~jnp.roll(seen.failed | aimless, -1, axis=0)).at[-1].set(False)

    def lengthen(_: Array, rows: Experience) -> Experience:
        later = jax.tree.map(lambda x: jnp.roll(x, -1, axis=0), rows)
        return one._replace(
            reward=one.reward + jnp.where(goes_on[..., None], discount * later.reward, 0),
            next_features=jnp.where(goes_on[..., None], later.next_features, one.next_features),
            discount=jnp.where(goes_on, discount * later.discount, one.discount),
        )

    rows = jax.lax.fori_loop(1, steps, lengthen, one)
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), rows)


def balanced(key: Key, replay: Replay, shape: Shape) -> Experience:
    """Draws rows so that each part of the state space comes up about equally often.

    Most experience lies near the start of an episode, and a rare find far from it would be drowned.
    A pool of uniform draws is counted into the cells of a random grid, and a row's chance is one
    over its cell's count. That depends on the state alone, so the critics' targets stay unbiased.
    """
    pool_key, turn_key, shift_key, choice_key = jax.random.split(key, 4)
    places = replay.places(pool_key, (_POOL * math.prod(shape),))
    features = replay.read(places).features
    count, width = features.shape
    turn = jax.random.normal(turn_key, (width, 3), "float32") / (_CELL * width**0.5)
    # A few rows tell the features' spread well enough.
    turn *= reciprocal(features[:1024].std(axis=0))[:, None]
    corners = jnp.floor(features @ turn + jax.random.uniform(shift_key, (3,), "float32"))
    cells = (corners.astype("int32") % _CELLS * _CELLS ** jnp.arange(3)).sum(axis=-1)
    counts = jnp.zeros(_CELLS**3, "float32").at[cells].add(1)[cells]
    chances = 1 / jnp.maximum(counts, _RARE * count)
    return replay.read(jax.random.choice(choice_key, places, shape, p=chances / chances.sum()))
