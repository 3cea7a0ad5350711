"""How long users wait: for the command line, for the first step, for the host loop and for `act`.

    python experiments/latency.py

Run it with nothing else on the machine.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import jax
import joblib
import numpy as np

import mojax
import mojax_envs

COMMAND = [sys.executable, "-m", "mojax"]


def answer_seconds(*arguments: str) -> float:
    def call() -> None:
        subprocess.run([*COMMAND, *arguments], check=True, capture_output=True)

    return statistics.median(timeit.repeat(call, number=1, repeat=3))


def first_generation_seconds(folder: Path, name: str) -> float:
    """From launching bare `mojax train` until its first generation is in `metrics.jsonl`."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    start, log = time.perf_counter(), folder / name / "metrics.jsonl"
    command = [*COMMAND, "train", "--out", log.parent]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (log.exists() and log.stat().st_size):
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        process.kill()
    return seconds if log.exists() else float("nan")


def main() -> None:
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
    print(f"--help {answer_seconds('--help'):.2f} s, list {answer_seconds('list'):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        cold, warm = (first_generation_seconds(folder, name) for name in ("cold", "warm"))
        print(f"first generation: {cold:.1f} s with a cold cache, {warm:.1f} s with a warm one")

        trainer, key = mojax.make("assimilation", mojax_envs.make("pendulum")), jax.random.key(0)
        train = mojax.train.lower(trainer, key).compile()
        mojax.run(
            trainer.replace(steps=trainer.generation_steps), out=folder / "short", progress=False
        )
        start = time.perf_counter()
        jax.block_until_ready(train(trainer, key))
        middle = time.perf_counter()
        mojax.run(trainer, out=folder / "run", progress=False)
        seconds = middle - start, time.perf_counter() - middle
        print("compiled train {:.1f} s, run {:.1f} s".format(*seconds))

        policy = mojax.load(folder / "run")
    observation, preference = np.zeros(3, "float32"), np.float32([0.8, 0.2])
    point = policy.point(0)
    for name, call in [
        ("act", lambda: np.asarray(policy.act(observation, preference))),
        ("act on lists", lambda: np.asarray(policy.act([0.0, 0.0, 0.0], [0.8, 0.2]))),
        ("point", lambda: np.asarray(point(observation))),
    ]:
        print(
            f"{name} {1e6 * statistics.median(timeit.repeat(call, number=1, repeat=2000)):.0f} µs"
        )


if __name__ == "__main__":
    main()
