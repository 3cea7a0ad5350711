"""Time to quality: mojax against the curves that `peer.py --save` has left under curves/.

    python experiments/side_by_side/race.py OUT [--tasks minecart-v0] [--long]

Each run is one `mojax train` with an empty compile cache, timed from outside: starting Python,
compiling, the final evaluation and saving all count. Only `--steps` differs from the defaults.
Runs that are in OUT already are not repeated. Run it with nothing else on the machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import protocol

import mojax

METHOD = "conditioned-ppo"  # what the manual recommends for a quick front
# The steps of a short run, and of one that ends within five minutes.
STEPS = {
    "deep-sea-treasure-v0": (1e6, 8e6),
    "fruit-tree-v0": (5e5, 8e6),
    "minecart-v0": (1e6, 8e6),
    "mo-lunar-lander-continuous-v3": (6e6, 5e7),
    "mo-hopper-2obj-v5": (1.5e5, 6e5),
    "mo-halfcheetah-v5": (1.5e5, 6e5),
}
SPEEDUP, LEAST_SECONDS = 20, 15


def mark(task: str) -> tuple[str, float, float]:
    """The better peer, its best hypervolume, and when it first came within 1% of that."""
    marks = []
    for path in protocol.CURVES.glob(f"{task}.*.json"):
        record = json.loads(path.read_text())
        best = max(point["hypervolume"] for point in record["curve"])
        first = next(x["seconds"] for x in record["curve"] if x["hypervolume"] >= 0.99 * best)
        marks.append((record["method"], best, first))
    return max(marks, key=lambda one: (round(one[1], 2), -one[2]))


def attempt(out: Path, task: str, method: str, steps: float, seed: int) -> dict[str, float]:
    """Trains once, and scores the front as the peer's are scored."""
    run = out / f"{task}-{method}-{steps:.0f}-{seed}"
    if not (record := run / "race.json").exists():
        command = [sys.executable, "-m", "mojax", "train", method, task]
        command += ["--steps", str(steps), "--seed", str(seed), "--out", str(run)]
        with tempfile.TemporaryDirectory() as cache:
            start, cold = time.perf_counter(), os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
            subprocess.run(command, env=cold, check=True, capture_output=True)
            seconds = time.perf_counter() - start
        policy = mojax.load(run)
        returns = policy.front.returns
        kept = mojax.indicators.at_most(returns, protocol.TASKS[task].points)
        rows = np.flatnonzero((returns[:, None] == kept).all(axis=-1).any(axis=-1))
        volume = protocol.hypervolume(task, [policy.point(row) for row in rows])
        record.write_text(json.dumps({"seconds": seconds, "hypervolume": volume}))
    return json.loads(record.read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", choices=STEPS, default=STEPS)
    parser.add_argument("--long", action="store_true", help="the five-minute runs, on one seed")
    flags = parser.parse_args()
    for task in flags.tasks:
        method, steps, (peer, best, first) = METHOD, STEPS[task], mark(task)
        seeds = range(1 if flags.long else 3)
        runs = [attempt(flags.out, task, method, steps[flags.long], seed) for seed in seeds]
        volume, seconds = (
            statistics.median(x[k] for x in runs) for k in ("hypervolume", "seconds")
        )
        allowed = 300 if flags.long else max(first / SPEEDUP, LEAST_SECONDS)
        met = volume >= best * (1 - 1e-6) and seconds <= allowed
        each = ", ".join(f"{run['hypervolume']:.6g}" for run in runs)
        print(
            f"{task}: {peer} has {best:.6g}, and is within 1% at {first:.0f} s. {method} has "
            f"{volume:.6g} ({each}) in {seconds:.1f} s of {allowed:.0f}:",
            "met" if met else "MISSED",
            flush=True,
        )


if __name__ == "__main__":
    main()
