"""What both libraries are held to: the tasks, and one way of scoring policies in MO-Gymnasium.

It imports neither library, so that it runs in the virtual environment of each.
"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import mo_gymnasium
import moocore
import numpy as np

CURVES = Path(__file__).with_name("curves")
_NEGLIGIBLE = 1e-3  # an episode is cut short once its rewards are discounted to this


class Task(NamedTuple):
    """A front may have `points` policies, and each is scored on the same `episodes`."""

    discount: float
    reference_point: tuple[float, ...]
    points: int
    episodes: int


TASKS = {
    "deep-sea-treasure-v0": Task(0.99, (0, -50), 200, 1),
    "fruit-tree-v0": Task(0.99, (0,) * 6, 1000, 1),
    "minecart-v0": Task(0.98, (-1, -1, -200), 32, 3),
    "mo-lunar-lander-continuous-v3": Task(0.99, (-110, -400, -100, -100), 32, 3),
    "mo-hopper-2obj-v5": Task(0.99, (-100, -100), 20, 2),
    "mo-halfcheetah-v5": Task(0.99, (-100, -100), 20, 2),
}


def make(name: str) -> gymnasium.Env:
    gymnasium.logger.min_level = gymnasium.logger.ERROR
    return mo_gymnasium.make(name)


def hypervolume(name: str, policies: Sequence[Callable[[np.ndarray], Any]]) -> float:
    """Of the policies' mean discounted returns in the task of that name."""
    task, env = TASKS[name], make(name)
    if len(policies) > task.points:
        raise ValueError(f"a front on {name} may have {task.points} policies")
    returns = [
        np.mean([_episode(env, act, seed, task.discount) for seed in range(task.episodes)], axis=0)
        for act in policies
    ]
    return float(moocore.hypervolume(returns, ref=task.reference_point, maximise=True))


def _episode(env: gymnasium.Env, act: Callable, seed: int, discount: float) -> np.ndarray:
    np.random.seed(seed)  # the minecart's ore comes from NumPy's global generator
    observation, total = env.reset(seed=seed)[0], 0
    for time in range(math.ceil(math.log(_NEGLIGIBLE, discount))):
        action = np.asarray(act(observation))
        observation, reward, *ends, _ = env.step(action if action.ndim else int(action))
        total += discount**time * np.asarray(reward, float)
        if any(ends):
            break
    return total
