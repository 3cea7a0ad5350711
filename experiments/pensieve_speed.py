"""The speed of Q-Pensieve's update, and how the cost of its population form grows.

    python experiments/pensieve_speed.py

The update is timed at the paper's sizes, beside one that differentiates through every candidate.
Run it with nothing else on the machine.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import joblib

import mojax
import mojax_envs
from mojax.algorithms.off_policy import OffPolicy
from mojax.algorithms.pensieve import Pensieve
from mojax.snapshots import Best


class Exhaustive(Pensieve):
    """The same loss with a plain max, whose gradient passes through all 25 pairs of critics."""

    @staticmethod
    def maximize(
        snapshots: mojax.Snapshots, critic: Callable, inputs: Any, weights: Any, candidates: Any
    ) -> Best:
        def of_slot(parameters: Any) -> jax.Array:
            values = jax.vmap(critic, (None, None, 0))(parameters, inputs, candidates)
            return (values * weights).sum(axis=-1)

        utilities = jax.lax.map(of_slot, jax.lax.stop_gradient(snapshots.stack))
        utilities = jnp.where(snapshots.filled[:, None, None], utilities, -jnp.inf)
        utilities = utilities.reshape(-1, len(weights))
        return Best(utilities.max(axis=0), *jnp.divmod(utilities.argmax(axis=0), len(candidates)))


def generation_seconds(*trainers: mojax.Trainer, rounds: int = 5) -> list[float]:
    """Each trainer's median. They take turns, so that they meet the same machine."""
    states = [trainer.init(jax.random.key(0)) for trainer in trainers]
    times: list[list[float]] = [[] for _ in trainers]
    for _ in range(1 + rounds):
        for index, trainer in enumerate(trainers):
            start = time.perf_counter()
            states[index], _ = jax.block_until_ready(trainer.step(states[index]))
            times[index].append(time.perf_counter() - start)
    return [statistics.median(own[1:]) for own in times]


def main() -> None:
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
    env, updates = mojax_envs.make("drag-runner"), 50
    paper = mojax.METHODS["q-pensieve"].presets["paper"]
    quick = {"iterations": updates, "random_steps": 0, "snapshot_start": 0, "snapshot_interval": 5}
    quick |= {"replay_size": 1000, "selection_preferences": 1}
    recipes = [
        mojax.Recipe(OffPolicy(loss), (), paper.settings, paper.size)
        for loss in (Pensieve(), Exhaustive())
    ]
    ours, plain = generation_seconds(*(mojax.make(recipe, env, **quick) for recipe in recipes))
    print(f"indexed max      {updates / ours:.0f} updates/s, {plain / ours:.2f} times as fast")
    print(f"every candidate  {updates / plain:.0f} updates/s")

    sizes, quick = (4, 32), {"iterations": 2, "updates": 100, "random_steps": 0}
    quick |= {"selection_preferences": 2, "selection_episodes": 1, "monitor_episodes": 1}
    trainers = [
        mojax.make("pensieve-population", env, members=size, steps=size * 200_000, **quick)
        for size in sizes
    ]
    for size, seconds in zip(sizes, generation_seconds(*trainers), strict=True):
        print(f"{size:2} members       {1000 * seconds / size:.1f} ms per member and generation")


if __name__ == "__main__":
    main()
