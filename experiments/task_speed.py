"""Steps per second of each task under random actions, beside MO-Gymnasium's in the same run.

    python experiments/task_speed.py [--tasks minecart-v0 pendulum] [--environments 1024]

Both sides restart their episodes. MO-Gymnasium steps one environment without its wrappers, which
is its fastest way in one process. mojax uses the rollout that training does, on every core.
"""

import argparse
import functools
import inspect
import time
from collections.abc import Callable

import gymnasium
import jax
import joblib
import mo_gymnasium
import numpy as np

import mojax
import mojax_envs
from mojax.networks import MLP, Actor
from mojax.rollout import Rollout

LENGTH = 64


def rate(work: Callable[[], int], seconds: float) -> float:
    work()
    steps, started = 0, time.perf_counter()
    while time.perf_counter() - started < seconds:
        steps += work()
    return steps / (time.perf_counter() - started)


def random_actions(space: mojax.Box | mojax.Discrete, *shape: int) -> np.ndarray:
    random = np.random.default_rng(0)
    if isinstance(space, mojax.Discrete):
        return random.integers(space.size, size=shape, dtype="int32")
    return random.uniform(space.low, space.high, (*shape, space.size)).astype("float32")


def ours(env: mojax.Task, environments: int) -> Callable[[], int]:
    actor = Actor(env.spec.observation_shape, env.spec.action_space, MLP((), "tanh"))
    rollout, devices = Rollout(env, actor.features), jax.device_count()
    keys, each = jax.random.split(jax.random.key(0), devices), environments // devices
    slots = jax.pmap(functools.partial(rollout.start, count=each, stagger=True))(keys)
    actions = jax.pmap(lambda x: x)(random_actions(env.spec.action_space, devices, LENGTH, each))
    collect = jax.pmap(
        lambda key, slots, rows: rollout.collect(key, slots, lambda _, a: (a, 0), rows)
    )

    def work() -> int:
        nonlocal slots
        slots, _ = jax.block_until_ready(collect(keys, slots, actions))
        return LENGTH * each * devices

    return work


def theirs(name: str, spec: mojax.Spec) -> Callable[[], int]:
    env, actions = (
        mo_gymnasium.make(name).unwrapped,
        random_actions(spec.action_space, spec.horizon),
    )
    actions = actions.tolist() if actions.ndim == 1 else list(actions)
    turn = 0

    def work() -> int:
        nonlocal turn
        env.reset()
        first = turn
        for turn in range(first + 1, first + 1 + len(actions)):
            if env.step(actions[turn % len(actions)])[2]:
                break
        return turn - first

    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", default=mojax_envs.TASKS)
    parser.add_argument("--environments", type=int, default=1024)
    parser.add_argument("--seconds", type=float, default=0.2)
    flags = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
    gymnasium.logger.min_level = gymnasium.logger.ERROR

    for name in flags.tasks:
        is_robot = "physics" in inspect.signature(mojax_envs.TASKS[name]).parameters
        env = mojax_envs.make(name, **{"physics": "mujoco"} if is_robot else {})
        sides = [ours(env, flags.environments // (4 if is_robot else 1))]
        sides += [theirs(name, env.spec)] if name in gymnasium.registry else []
        # The sides take turns, so that a change in the machine's speed meets both.
        speeds = np.median(
            [[rate(side, flags.seconds) for side in sides] for _ in range(5)], axis=0
        )
        line = f"{name:30} {speeds[0]:13,.0f}"
        if len(sides) == 2:
            line += f" {speeds[1]:9,.0f} {speeds[0] / speeds[1]:7.1f} times"
        print(line, flush=True)


if __name__ == "__main__":
    main()
