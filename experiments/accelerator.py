"""The accelerator benchmark: three rates, each beside the front that its run found.

    python experiments/accelerator.py OUT [--cases pendulum] [--share 0.001]

Each case is a whole `mojax train`, so its rate includes learning, evaluation and logging. A case
that has used up its seconds is stopped, and saves the front that it has. `--share` scales the steps
and the members, to try the script on a CPU. Fronts are then scored on the very episodes that the
CPU's were, as a change of episodes moves the pendulum's hypervolume by more than 1%.
"""

import argparse
import json
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

from quality import score

import mojax_envs

EPISODES = 256


class Case(NamedTuple):
    """`flags` are for `mojax train`. `cpu_hypervolume` is the best seed's in `quality.py`."""

    flags: str
    members: int
    steps: float
    seconds: int
    target: str
    cpu_hypervolume: float


PAPER = "--hidden-sizes 256 256 --batch-size 256 --snapshots 4 --other-preferences 4"
CASES = {
    "pendulum": Case("assimilation pendulum", 32, 64e7, 70, "100M steps/s", 161_500),
    "hopper": Case("assimilation hopper-2d", 16, 6e8, 200, "5M steps/s", 1.92e6),
    "pensieve": Case(
        f"pensieve-population pendulum {PAPER} --updates 64",
        64,
        2e7,
        110,
        "20,000 updates/s",
        162_400,
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--share", type=float, default=1)
    flags = parser.parse_args()
    for name in flags.cases:
        case, run = CASES[name], flags.out / name
        command = [sys.executable, "-m", "mojax", "train", *case.flags.split(), "--out", run]
        command += ["--hardware", "accelerator", "--steps", str(round(flags.share * case.steps))]
        command += ["--members", str(max(2, round(flags.share * case.members)))]
        with subprocess.Popen(command) as process:
            try:
                process.wait(case.seconds)
            except subprocess.TimeoutExpired:
                process.terminate()
        summary = json.loads((run / "summary.json").read_text())
        config = tomllib.loads((run / "config.toml").read_text())
        each = config.get("updates") or config["epochs"] * config["minibatches"]
        generations = len((run / "metrics.jsonl").read_text().splitlines())
        updates = generations * config["iterations"] * each * config["members"]
        seconds = summary["train_seconds"]
        print(
            f"{name} {summary['status']} on {summary['devices'][0]} in {config['precision']}: "
            f"{summary['steps'] / seconds:,.0f} steps/s and {updates / seconds:,.0f} updates/s "
            f"(target {case.target}); {summary['compile_seconds']:.0f} s to compile, "
            f"{seconds:.0f} s to train",
            flush=True,
        )
    for name in flags.cases:  # last, since JAX then takes most of the accelerator's memory
        case = CASES[name]
        line = score(flags.out / name, mojax_envs.make(case.flags.split()[1]), EPISODES)
        print(f"{line} (the CPU's hypervolume: {case.cpu_hypervolume:,.0f})", flush=True)


if __name__ == "__main__":
    main()
