"""A hypervolume reference point for a task that has none."""

import functools

import jax
import numpy as np
from jaxtyping import Array

from mojax.networks import MLP, Actor
from mojax.rollout import Rollout
from mojax.training import Trainer
from mojax.types import Discrete, Task

# Each probe has a fixed random bias and fresh noise on each step, in these sizes: it does nothing,
# fidgets, thrashes or leans.
_PROBES = np.array([[0, 0], [0, 0.5], [0, 100], [100, 0]], "float32")
_EPISODES = 16  # for each probe
_MARGIN = 0.1  # of an objective's size, so that the ends of a front count too


def with_reference_point(trainer: Trainer) -> Trainer:
    """Returns the trainer, with a reference point found by `probe` if it has none."""
    if trainer.reference_point:
        return trainer
    return trainer.replace(reference_point=probe(trainer.env, trainer.return_discount))


def probe(env: Task, discount: float) -> tuple[float, ...]:
    """Returns a point a little below what aimless behaviour earns. It depends on the task alone.

    A probe starts again when its episode ends. Its rewards count both up to that first end and up
    to the time limit, because a policy that survives pays its costs for longer.
    """
    rewards, done = map(np.asarray, _play(env))
    rewards = rewards * discount ** np.arange(len(rewards))[:, None, None]
    first = (done.cumsum(axis=0) - done == 0)[..., None]
    # What comes with an end, such as a crash penalty, can only be had once.
    totals = np.stack([rewards.sum(0, where=first), rewards.sum(0, where=first | ~done[..., None])])
    means = totals.reshape(-1, _EPISODES, rewards.shape[-1]).mean(axis=1)
    size = np.abs(means).max(axis=0)
    point = means.min(axis=0) - _MARGIN * np.where(size > 0, size, 1)
    # Few digits, so that devices that round differently still agree.
    return tuple(float(f"{value:.2g}") for value in point)


@functools.partial(jax.jit, static_argnums=0)
def _play(env: Task) -> tuple[Array, Array]:
    actor = Actor(env.spec.observation_shape, env.spec.action_space, MLP((), "tanh"))
    rollout = Rollout(env, actor.features)
    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), 4)
    bias, noise = _PROBES.repeat(_EPISODES, axis=0).T[..., None]
    outputs = bias * actor.noise(keys[0], (len(bias),))
    outputs += noise * actor.noise(keys[1], (env.spec.horizon, len(bias)))
    samples = outputs.argmax(axis=-1) if isinstance(actor.action_space, Discrete) else outputs
    slots = rollout.start(keys[2], len(bias))
    _, seen = rollout.collect(keys[3], slots, lambda _, row: (actor.action(row), None), samples)
    return seen.reward, seen.done
