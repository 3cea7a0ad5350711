"""Whether devices and processes agree, and how time and memory grow with steps and members.

    python experiments/scaling.py OUT [--parts layouts growth]

Everything goes through the command line. The two processes meet on the loopback interface.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

SHORT = {
    "assimilation": "--members 11 --steps 2e4 --environments 4 --iterations 1",
    "pensieve-population": "--members 9 --steps 2e4 --iterations 8 --random-steps 100",
}


def start(out: Path, arguments: str, devices: int | None = None) -> subprocess.Popen:
    environment = os.environ | ({"JAX_NUM_CPU_DEVICES": str(devices)} if devices else {})
    command = [sys.executable, "-m", "mojax", "train", *arguments.split(), "--out", out]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def peak_megabytes(*processes: subprocess.Popen) -> float:
    """Waits for the processes to succeed."""
    for process in processes:
        said, (_, status, usage) = process.stderr.read(), os.wait4(process.pid, 0)
        if status:
            sys.exit(said)
    return usage.ru_maxrss / 1024


def returns(run: Path) -> np.ndarray:
    rows = (run / "metrics.jsonl").read_text().splitlines()
    return np.array([json.loads(row)["returns"] for row in rows])


def two_processes(out: Path, arguments: str) -> list[subprocess.Popen]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = f"--coordinator 127.0.0.1:{free.getsockname()[1]} --processes 2 --process-id"
    return [start(out, f"{arguments} {cluster} {number}", 1) for number in (0, 1)]


def layouts(out: Path) -> None:
    for method, sizes in SHORT.items():
        arguments, runs = (
            f"{method} drag-runner {sizes} --checkpoint-seconds 0 --resume",
            out / method,
        )
        for devices in (1, 2, 8):
            peak_megabytes(start(runs / f"devices-{devices}", arguments, devices))
        peak_megabytes(*two_processes(runs / "processes-2", arguments))
        # Without its last checkpoint, a run repeats its last generation.
        for source in ("devices-8", "processes-2"):
            moved = shutil.copytree(runs / source, runs / f"{source}-resumed-elsewhere")
            shutil.rmtree(max(moved.glob("checkpoints/*"), key=lambda path: int(path.name)))
            peak_megabytes(
                *two_processes(moved, arguments) if "8" in source else [start(moved, arguments, 1)]
            )
        # An error is the greatest difference in any return, as a share of the returns' range.
        expected = returns(runs / "devices-1")
        for run in sorted(runs.iterdir())[1:]:
            error = np.abs(returns(run) - expected).max() / np.ptp(expected)
            print(
                f"{method} {run.name}: {len(expected)} generations, error {error:.0e}",
                flush=True,
            )


def growth(out: Path) -> None:
    cases = {
        "assimilation": [(16, 2e6), (16, 2e7), (160, 2e7)],
        "pensieve-population": [(4, 2e5), (4, 2e6), (40, 2e6)],
    }
    for method, sizes in cases.items():
        for members, steps in sizes:
            run = out / f"{method}-{members}-{steps:g}"
            peak = peak_megabytes(
                start(run, f"{method} pendulum --members {members} --steps {steps}")
            )
            summary = json.loads((run / "summary.json").read_text())
            seconds = [
                round(summary[f"{part}_seconds"], 1) for part in ("compile", "train", "final")
            ]
            print(
                f"{run.name}: peak {peak:.0f} MB, seconds to compile, train and score {seconds}",
                flush=True,
            )


def main() -> None:
    parts = {"layouts": layouts, "growth": growth}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    flags = parser.parse_args()
    for part in flags.parts:
        parts[part](flags.out / part)


if __name__ == "__main__":
    main()
