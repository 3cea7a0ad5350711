"""Whether assimilation lifts the worst quarter of a population above `mo-vmpo`'s, on paired seeds.

    python experiments/worst_members.py [--task lunar-lander] [--steps 15e6] [--seeds 5]

A member's score is its final mean return, weighted by its own preference.
"""

import argparse

import jax
import joblib
import numpy as np

import mojax
import mojax_envs


def worst_quarter(result: mojax.Result) -> float:
    rows, members = result.evaluations, result.trainer.members
    utilities = np.sort((rows.scores.returns * rows.preferences).sum(axis=-1)[:members])
    return utilities[: max(1, members // 4)].mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="lunar-lander")
    parser.add_argument("--steps", type=float, default=15e6)
    parser.add_argument("--seeds", type=int, default=5)
    flags = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())

    env = mojax_envs.make(flags.task)
    for method in ("mo-vmpo", "assimilation"):
        trainer = mojax.make(method, env, steps=flags.steps)
        runs = (mojax.train(trainer, jax.random.key(seed)) for seed in range(flags.seeds))
        scores = np.array([worst_quarter(result) for result in runs])
        print(f"{method:13} mean {scores.mean():.4g}, by seed {scores.round(1)}", flush=True)


if __name__ == "__main__":
    main()
