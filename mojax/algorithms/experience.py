"""Gathering off-policy experience: a preference for each episode, lasting noise, and returns."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float

from mojax.networks import Actor
from mojax.rollout import Rollout, Transitions
from mojax.types import Environment, Key, PyTree, Task, Timestep


class Experience(NamedTuple):
    """Rows of replay. `reward` and `next_features` may lie several steps on.

    Attributes:
        action: On the actor's own scale, or one-hot.
        discount: What the value of `next_features` is worth; 0 after a true end.
        usable: 0 for a step that went non-finite, and otherwise 1. A store may weigh rows by it.
        preference: That of the episode which the row is from.
    """

    features: Float[Array, "*batch features"]
    action: Float[Array, "*batch actions"]
    reward: Float[Array, "*batch objectives"]
    next_features: Float[Array, "*batch features"]
    discount: Float[Array, "*batch"]
    usable: Float[Array, "*batch"]
    preference: Float[Array, "*batch objectives"]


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
    """Looks `steps` ahead from each step, within its episode and short of any aimless step.

    The features of `seen` end in the preference, as `with_preferences` gives them.
    """
    edge = -seen.reward.shape[-1]
    one = Experience(
        seen.features[..., :edge],
        jnp.nan_to_num(seen.extras),
        seen.reward,
        seen.next_features[..., :edge],
        jnp.where(seen.terminated, 0, discount).astype("float32"),
        (~seen.failed).astype("float32"),
        seen.features[..., edge:],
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
