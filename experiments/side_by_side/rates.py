"""Steps per second of both libraries, with the peer's default hyperparameters on each side.

    python experiments/side_by_side/rates.py PEER_PYTHON [--methods capql]

PEER_PYTHON is the interpreter that has morl-baselines. It gets the better of one thread and all
cores. Neither side's start-up or compiling counts. Run it with nothing else on the machine.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import joblib

PPO = (
    "--members 6 --environments 4 --rollout-length 2048 --epochs 10 --minibatches 32 "
    "--hidden-sizes 64 64 --activation tanh --iterations 1 --selection-episodes 1"
)
# One environment, and uniform replay. The updates follow each 16 steps, in the peer's proportion.
REPLAY = "--environments 1 --rollout-length 16 --return-steps 1 --balanced-replay false"
FEW = "--selection-preferences 1 --selection-episodes 1"
CASES = [
    ("pgmorl", "mo-halfcheetah-v5", PPO),
    ("pgmorl", "mo-mountaincarcontinuous-v0", PPO),
    (
        "capql",
        "mo-halfcheetah-v5",
        f"{REPLAY} {FEW} --hidden-sizes 256 256 --batch-size 128 --updates 16 --iterations 64",
    ),
    # The peer trains each of its 256 rows under 4 preferences, and takes the max over those 4.
    (
        "envelope",
        "minecart-v0",
        f"{REPLAY} {FEW} --hidden-sizes 256 256 256 256 --batch-size 1024 --other-preferences 3 "
        "--updates 16 --iterations 4",
    ),
    (
        "gpi-ls",
        "mo-halfcheetah-v5",
        f"{REPLAY} {FEW} --hidden-sizes 256 256 --batch-size 128 --updates 80 --iterations 16",
    ),
]


def theirs(python: str, method: str, task: str, threads: int) -> float:
    """The rate over the later two thirds of 24 seconds, when learning has begun."""
    command = [python, Path(__file__).with_name("peer.py"), method, task, "--rate"]
    command += ["--seconds", "24", "--marks", "3", "--threads", str(threads)]
    first, _, last = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[
        "curve"
    ]
    return (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])


def ours(method: str, task: str, flags: str) -> tuple[float, float]:
    """The steps that are learned from in a second, and the share of the matmul ceiling."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "mojax", "bench", method, task, *flags.split()]
        subprocess.run([*command, "--out", out], check=True, capture_output=True)
        (row,) = json.loads(Path(out, "bench.json").read_text())
    return row["learned_steps_per_second"], row["ceiling_share"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python")
    parser.add_argument("--methods", nargs="+", default=[method for method, *_ in CASES])
    given = parser.parse_args()
    for method, task, flags in (case for case in CASES if case[0] in given.methods):
        peer = {n: round(theirs(given.python, method, task, n), 1) for n in {1, joblib.cpu_count()}}
        rate, share = ours(method, task, flags)
        print(
            f"{method} on {task}: the peer makes {peer} steps/s by its threads, and mojax "
            f"{rate:,.0f}: {rate / max(peer.values()):.1f} times, at {share:.0%} of the ceiling",
            flush=True,
        )


if __name__ == "__main__":
    main()
