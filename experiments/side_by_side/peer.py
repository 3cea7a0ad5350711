"""Trains one of morl-baselines' methods against the clock, and prints its curve as JSON.

Run it in a virtual environment of its own, with `morl-baselines[jax]` and `moocore`:

    python peer.py gpi-ls minecart-v0 --size light --save
    python peer.py pgmorl mo-halfcheetah-v5 --seconds 30 --rate --threads 2

The clock starts at the first step, and stops while policies are scored. With one thread it counts
the process's own CPU time, which is what the run takes on a machine that does nothing else.
"""

import argparse
import contextlib
import functools
import importlib.metadata
import json
import os
import sys
import time
from typing import Any

import gymnasium
import numpy as np
import protocol

_EXPLORATION = {"initial_epsilon": 1.0, "final_epsilon": 0.05, "epsilon_decay_steps": 50_000}


def settings(method: str, size: str, discrete: bool) -> dict[str, Any]:
    """`default` is the library's own. The others have smaller networks and fewer updates."""
    if size == "default":
        return {}
    width = {"light": 128, "tiny": 64}[size]
    chosen = {"net_arch": [width] * 2, "learning_rate": 1e-3, "gradient_updates": 1}
    if discrete:
        chosen |= _EXPLORATION | {"target_net_update_freq": 200, "batch_size": 64}
    if method == "envelope":
        chosen |= {"batch_size": 32, "homotopy_decay_steps": 100_000}
    return chosen


class Finished(Exception):
    """The time is up."""


class Clock:
    """Counts the steps of every environment that it watches, and interrupts at each mark."""

    def __init__(self, marks: list[float], threads: int) -> None:
        self._now = time.process_time if threads == 1 else time.perf_counter
        self._marks, self._lost = marks, 0.0
        self.steps, self.curve, self.score = 0, [], lambda: None

    def watch(self, env: Any) -> Any:
        step, count = env.step, getattr(env, "num_envs", 1)

        def watched(action: Any) -> Any:
            self._lost = self._lost if self.steps else self._now()
            self.steps += count
            if (seconds := self._now() - self._lost) >= self._marks[0]:
                state = np.random.get_state()
                point = {"seconds": round(seconds, 1), "steps": self.steps}
                self.curve.append(point | {"hypervolume": self.score()})
                print(self.curve[-1], file=sys.stderr, flush=True)
                np.random.set_state(state)
                self._lost, self._marks = self._now() - seconds, self._marks[1:]
                if not self._marks:
                    raise Finished
            return step(action)

        env.step = watched
        return env


def train(flags: argparse.Namespace, clock: Clock) -> None:
    from morl_baselines.common import weights

    env, other = protocol.make(flags.task), protocol.make(flags.task)
    objectives, task = env.unwrapped.reward_dim, protocol.TASKS.get(flags.task)
    discrete = isinstance(env.action_space, gymnasium.spaces.Discrete)
    chosen = settings(flags.method, flags.size, discrete) | {"log": False, "seed": 0}
    chosen |= {"gamma": task.discount if task else 0.99}
    chosen |= {"per": True} if flags.prioritised else {}
    arguments = {"total_timesteps": 10**9, "eval_env": other, "ref_point": np.zeros(objectives)}
    if flags.method == "pgmorl":
        from morl_baselines.multi_policy.pgmorl.pgmorl import PGMORL

        agent = PGMORL(flags.task, np.full(objectives, -100.0), **chosen)
        clock.watch(agent.env)
    else:
        agent = _learner(flags.method, discrete)(clock.watch(env), **chosen)
    if flags.method == "gpi-ls":
        arguments |= {"checkpoints": False, "num_eval_episodes_for_front": 1 if flags.rate else 3}

    @functools.cache
    def sweep() -> np.ndarray:
        if objectives > 4:
            return weights.random_weights(objectives, task.points, "dirichlet", seed=0)
        return np.array(weights.equally_spaced_weights(objectives, task.points))

    def score() -> float:
        policies = [functools.partial(agent.eval, w=w.astype("float32")) for w in sweep()]
        return protocol.hypervolume(flags.task, policies)

    clock.score = clock.score if flags.rate else score
    with contextlib.suppress(Finished):
        while True:  # GPI-LS returns when it runs out of corner weights, and may yet improve
            agent.train(**arguments)


def _learner(method: str, discrete: bool) -> Any:
    module, name = {
        "envelope": ("envelope.envelope", "Envelope"),
        "capql": ("capql.capql", "CAPQL"),
        "gpi-ls": ("gpi_ls_jax.gpi_ls_jax", "GPILS")
        if discrete
        else ("gpi_ls_jax.gpi_ls_continuous_action_jax", "GPILSContinuousAction"),
    }[method]
    return getattr(importlib.import_module(f"morl_baselines.multi_policy.{module}"), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("method", choices=["gpi-ls", "envelope", "capql", "pgmorl"])
    parser.add_argument("task")
    parser.add_argument("--size", choices=["default", "light", "tiny"], default="default")
    parser.add_argument("--prioritised", action="store_true", help="replay by priority")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--marks", type=int, default=10, help="points of the curve")
    parser.add_argument("--rate", action="store_true", help="count steps, and score nothing")
    parser.add_argument("--save", action="store_true", help="write the curve under curves/")
    flags = parser.parse_args()
    os.environ |= {"WANDB_MODE": "disabled", "OMP_NUM_THREADS": str(flags.threads)}
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: flags.threads])

    marks = np.linspace(0, flags.seconds, flags.marks + 1)[1:].tolist()
    with contextlib.redirect_stdout(sys.stderr):
        train(flags, clock := Clock(marks, flags.threads))
    versions = {
        name: importlib.metadata.version(name) for name in ("morl-baselines", "torch", "jax")
    }
    record = {
        name: getattr(flags, name) for name in ("method", "task", "size", "prioritised", "threads")
    }
    text = json.dumps(record | {"versions": versions, "curve": clock.curve})
    print(text)
    if flags.save:
        (protocol.CURVES / f"{flags.task}.{flags.method}.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
