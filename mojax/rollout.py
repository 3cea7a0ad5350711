"""Stepping environments: time limits, resets, collecting experience and evaluating policies."""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mojax import trees
from mojax.types import Environment, Key, PyTree, Timestep, exactly, steps_until


class Slots(NamedTuple):
    """A batch of environments, each in the middle of an episode."""

    state: PyTree
    features: Float[Array, "envs features"]
    clock: Int[Array, "envs"]


class Transitions(NamedTuple):
    """Experience, time first. All of it is finite.

    A step that went non-finite is marked `failed`. It stands as a time limit with no reward and no
    movement, and its environment starts afresh.
    """

    features: Float[Array, "time envs features"]
    extras: PyTree
    reward: Float[Array, "time envs objectives"]
    next_features: Float[Array, "time envs features"]
    terminated: Bool[Array, "time envs"]
    done: Bool[Array, "time envs"]
    failed: Bool[Array, "time envs"]


class Episodes(NamedTuple):
    """Totals of whole episodes. One that went non-finite is `failed`, and counts up to there."""

    returns: Float[Array, "episodes objectives"]
    info: dict[str, Float[Array, "episodes"]]
    failed: Bool[Array, "episodes"]


@dataclasses.dataclass(frozen=True)
class Rollout:
    """Steps batches of `env`, and shows observations to agents as `features(observation)`.

    `collect` cuts episodes short at the task's horizon, or at `limit` if that is sooner.
    """

    env: Environment
    features: Callable[[PyTree], Array]
    limit: float = math.inf

    @property
    def _horizon(self) -> int:
        return int(min(self.env.spec.horizon, self.limit))

    @exactly
    def start(self, key: Key, count: int, *, stagger: bool = False) -> Slots:
        """Starts `count` episodes.

        With `stagger` their time limits come at different steps, so that every batch of experience
        holds all phases of an episode.
        """
        state, observation = jax.vmap(self.env.reset)(jax.random.split(key, count))
        spacing = self._horizon / count if stagger else 0
        clock = (jnp.arange(count) * spacing).astype("int32")
        return Slots(_packed(state), self.features(observation), clock)

    def collect(
        self,
        key: Key,
        slots: Slots,
        behave: Callable[[Array, PyTree], tuple[Array, PyTree]],
        noise: Float[Array, "time envs ..."],
    ) -> tuple[Slots, Transitions]:
        """Takes a step for each row of `noise`, and starts a new episode wherever one ends.

        Args:
            key: Randomness for the environments.
            slots: Where to carry on from.
            behave: Maps features and a row of noise to actions, and to extras worth keeping.
            noise: The behaviour's randomness.
        """
        length, count = noise.shape[:2]
        reset_key, step_key = jax.random.split(key)
        # Under vmap a reset would be paid on every step, so start states come from a pool that is
        # drawn once. No slot sees an entry twice, and no two slots see one at the same time.
        stride = math.ceil(length / min(count, self._horizon))
        pool = self.start(reset_key, count * stride)

        def advance(slots: Slots, inputs: PyTree) -> tuple[Slots, Transitions]:
            time, keys, noise = inputs
            before = jnp.where(jnp.isfinite(slots.features), slots.features, 0)
            action, extras = behave(before, noise)
            after, step, failed = self._step(keys, slots, action)
            terminated = step.terminated & ~failed
            done = terminated | failed | (after.clock >= self._horizon)
            reached = trees.where(failed, before, after.features)
            fresh = (time + stride * jnp.arange(count)) % (count * stride)
            slots = trees.where(done, jax.tree.map(lambda x: x[fresh], pool), after)
            return slots, Transitions(
                before, extras, step.reward, reached, terminated, done, failed
            )

        keys = jax.random.split(step_key, (length, count))
        return jax.lax.scan(advance, slots, (jnp.arange(length), keys, noise))

    def evaluate(
        self,
        key: Key,
        slots: Slots,
        act: Callable[[Array], Array],
        discount: float,
        wanted: Bool[Array, ""] | bool = True,
        negligible: float = 0.0,
    ) -> Episodes:
        """Plays each of the fresh `slots` to its end. If not `wanted`, returns zeros at no cost.

        It stops early once the discount has brought the weight of a reward down to `negligible`.
        """
        count, limit = len(slots.clock), self.env.spec.horizon
        limit = steps_until(negligible, discount, limit) if negligible else limit

        def play(time: Array, slots: Slots) -> tuple[Slots, Episodes, Array]:
            keys = jax.random.split(jax.random.fold_in(key, time), count)
            slots, step, failed = self._step(keys, slots, act(slots.features))
            info = {"episode_length": jnp.ones(count, "float32"), **step.info}
            reward = jnp.float32(discount) ** time * step.reward
            return slots, Episodes(reward, info, failed), step.terminated | failed

        def advance(carry: PyTree) -> PyTree:
            time, running, slots, totals = carry
            slots, gains, ended = play(time, slots)
            totals = trees.where(running, jax.tree.map(jnp.add, totals, gains), totals)
            return time + 1, running & ~ended, slots, totals

        def unfinished(carry: PyTree) -> Array:
            time, running, *_ = carry
            return (time < limit) & running.any()

        time = jnp.int32(0)
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(play, time, slots)[1])
        return jax.lax.while_loop(
            unfinished, advance, (time, jnp.full(count, wanted), slots, zeros)
        )[-1]

    def record(
        self, key: Key, act: Callable[[PyTree], Array]
    ) -> tuple[PyTree, Array, Array, Array]:
        """Plays one episode, in which `act` is given the state.

        Returns:
            At each time up to the horizon: the state, its features, the next reward, and whether
            the episode goes on from there.
        """
        start_key, play_key = jax.random.split(key)

        def advance(carry: tuple[Slots, Array], key: Key) -> PyTree:
            slots, running = carry
            state, features = jax.tree.map(
                lambda x: x[0], (_unpacked(slots.state, 1), slots.features)
            )
            after, step, failed = self._step(key[None], slots, act(state)[None])
            running &= (slots.clock[0] < self.env.spec.horizon) & ~failed[0]
            return (after, running & ~step.terminated[0]), (
                state,
                features,
                step.reward[0],
                running,
            )

        keys = jax.random.split(play_key, self.env.spec.horizon + 1)
        return jax.lax.scan(advance, (self.start(start_key, 1), jnp.bool(True)), keys)[1]

    @exactly
    def _step(self, keys: Key, slots: Slots, action: Array) -> tuple[Slots, PyTree, Array]:
        """Steps every slot. Also says which went non-finite; their reward and info are zero."""
        state, step = jax.vmap(self.env.step)(keys, _unpacked(slots.state, len(keys)), action)
        features = self.features(step.observation)
        reward = jnp.asarray(step.reward, "float32")
        info = {name: jnp.asarray(figure, "float32") for name, figure in step.info.items()}
        numbers = [features, reward, action.reshape(len(reward), -1).astype("float32")]
        failed = ~jnp.isfinite(jnp.concatenate(numbers, axis=-1)).all(axis=-1)
        reward, info = trees.where(~failed, (reward, info))
        step = Timestep(features, reward, jnp.asarray(step.terminated, bool), info)
        return Slots(_packed(state), features, slots.clock + 1), step, failed


class _Empty(struct.PyTreeNode):
    """Stands for an array with no elements. JAX 0.11 can crash on splitting one over devices."""

    row: jax.ShapeDtypeStruct = struct.field(pytree_node=False)


def _packed(states: PyTree) -> PyTree:
    """Also drops weak types: if `reset` and `step` disagree on those, JAX compiles twice."""

    def pack(x: Array) -> PyTree:
        if not x.size:
            return _Empty(jax.ShapeDtypeStruct(x.shape[1:], x.dtype))
        return x.astype(x.dtype) if jax.typeof(x).weak_type else x

    return jax.tree.map(pack, states)


def _unpacked(states: PyTree, count: int) -> PyTree:
    def unpack(x: PyTree) -> Array:
        return jnp.zeros((count, *x.row.shape), x.row.dtype) if isinstance(x, _Empty) else x

    return jax.tree.map(unpack, states, is_leaf=lambda x: isinstance(x, _Empty))
