"""Kills a run with SIGKILL at random moments, saves included, and checks that nothing is lost.

    python experiments/kill_and_resume.py OUT [--kills 50] [METHOD TASK and flags of mojax train]

It checkpoints after every generation, and four kills in five wait until saves have begun. One
attempt also meets a full disk, in the form of a limit on the size of files. The run must end with
the same front and the same lines of metrics as one that was left alone.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import time
from pathlib import Path

DEFAULT = ["mo-sac", "drag-runner", "--steps", "3e5", "--iterations", "2", "--archive-size", "8"]


def lines(run: Path) -> list[dict]:
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    return [row | {"seconds": None} for row in rows]


def saving(run: Path) -> set[tuple[Path, int]]:
    """The unfinished checkpoints, with the times of their last changes."""
    try:
        return {(path, path.stat().st_ctime_ns) for path in run.glob("checkpoints/*tmp*")}
    except FileNotFoundError:
        return set()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--kills", type=int, default=50)
    flags, training = parser.parse_known_args()
    alone, killed, chance = flags.out / "alone", flags.out / "killed", random.Random(0)
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(flags.out / "cache")
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"

    def start(run: Path, *more: str, **options: object) -> subprocess.Popen:
        command = [sys.executable, "-m", "mojax", "train", *(training or DEFAULT), "--resume"]
        return subprocess.Popen(
            [*command, "--out", run, *more], stderr=subprocess.PIPE, text=True, **options
        )

    def wait(process: subprocess.Popen, status: int) -> str:
        said = process.communicate()[1]
        if process.returncode != status:
            sys.exit(f"expected the status {status}, got {process.returncode}:\n{said}")
        return said

    wait(start(alone), 0)
    during_saves = 0
    for kill in range(flags.kills):
        stale, process = saving(killed), start(killed, "--checkpoint-seconds", "0")
        if kill % 5:
            while process.poll() is None and not saving(killed) - stale:
                time.sleep(0.002)
        time.sleep(chance.uniform(0, 0.7 if kill % 5 else 4))
        process.kill()
        wait(process, -9)
        during_saves += bool(saving(killed) - stale)
    reached = len((killed / "metrics.jsonl").read_text().splitlines())

    limit = (killed / "metrics.jsonl").stat().st_size + 20_000
    full = start(
        killed,
        "--checkpoint-seconds",
        "0",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    print("on a full disk:", wait(full, 1).splitlines()[-1])
    wait(start(killed), 0)

    same_front = (killed / "front.csv").read_bytes() == (alone / "front.csv").read_bytes()
    same_lines = lines(killed) == lines(alone)
    print(
        f"{flags.kills} kills, {during_saves} of them during a save, up to generation {reached} of "
        f"{len(lines(alone))}; same front: {same_front}; same metrics: {same_lines}"
    )
    sys.exit(not (same_front and same_lines))


if __name__ == "__main__":
    main()
