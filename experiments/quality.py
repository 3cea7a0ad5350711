"""How good the fronts are with default settings, scored on fresh episodes after loading.

    python experiments/quality.py OUT [--tasks pendulum drag-runner] [--seeds 3] [--unit 1000]
                                      [--method q-pensieve] [--set steps=3e5 share_critics=False]

Each run is saved under OUT, and one that is already there is scored without training it again.
"""

import argparse
import ast
import dataclasses
import json
from pathlib import Path

import jax
import joblib
import numpy as np

import mojax
import mojax_envs
from mojax.indicators import expected_utility, hypervolume

TASKS = ["pendulum", "drag-runner", "three-levers", "deep-sea-treasure-v0"]


def in_other_units(env: mojax.Task, unit: float) -> mojax.Task:
    """The same task with its first objective multiplied by `unit`."""
    units = np.ones(len(env.spec.objectives), "float32")
    units[0] = unit

    def step(key: jax.Array, state: object, action: jax.Array) -> tuple[object, mojax.Timestep]:
        state, timestep = env.step(key, state, action)
        return state, timestep._replace(reward=timestep.reward * units)

    reference_point = env.spec.reference_point * units
    spec = dataclasses.replace(env.spec, reference_point=reference_point, exact_front=None)
    return mojax.Task(spec, env.reset, step)


def widest_gap(returns: np.ndarray, exact: np.ndarray) -> float:
    """Between neighbours on a two-objective front scaled to [0, 1], with the true ends added."""
    points = np.vstack([returns, exact[exact.argmax(axis=0)]]) / np.ptp(exact, axis=0)
    return np.linalg.norm(np.diff(points[points[:, 0].argsort()], axis=0), axis=1).max()


def score(path: Path, env: mojax.Task, episodes: int) -> str:
    scores = mojax.evaluate(jax.random.key(2**31 - 1), mojax.load(path), env, episodes)
    best = np.asarray(mojax.pareto.front(scores.returns, scores.valid))
    returns, spec = np.asarray(scores.returns)[best], env.spec
    summary = json.loads((path / "summary.json").read_text())
    seconds = sum(summary[f"{part}_seconds"] for part in ("compile", "train", "final"))
    volume = hypervolume(returns, spec.reference_point)
    line = f"{path.name:40} {seconds:4.0f} s {len(returns):4} points  hypervolume {volume:,.6g}"
    line += f", utility {expected_utility(returns):.4g}"
    if spec.exact_front:
        exact = spec.exact_front()
        line += f", {volume / hypervolume(exact, spec.reference_point):.1%} of the exact"
        if len(spec.objectives) == 2:
            line += f", widest gap {widest_gap(returns, exact):.3f}"
    return line


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--method", default="assimilation")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--unit", type=float, default=1, help="multiplies the first objective")
    parser.add_argument("--set", nargs="+", default=[], metavar="SETTING=VALUE")
    flags = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())

    chosen = {name: ast.literal_eval(text) for name, text in (x.split("=") for x in flags.set)}
    folder = flags.out / "-".join([flags.method, flags.preset, *flags.set])

    for task in flags.tasks:
        env = mojax_envs.make(task)
        trainer = mojax.make(
            flags.method, in_other_units(env, flags.unit), preset=flags.preset, **chosen
        )
        for seed in range(flags.seeds):
            path = folder / f"{task}-x{flags.unit:g}-seed-{seed}"
            if not path.exists():
                mojax.run(trainer, seed, path, progress=False)
            print(score(path, env, flags.episodes), flush=True)


if __name__ == "__main__":
    main()
