"""The run directory. The status in `summary.json` changes last, so it can be trusted."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mojax.host import config, policy_file, records, tables
from mojax.host.reference import with_reference_point
from mojax.networks import Network
from mojax.policy import Policy
from mojax.training import Result, Trainer
from mojax.types import InputError, PyTree

Directory = str | os.PathLike[str]

_FILES = (
    *("summary.json", "config.toml", "metrics.jsonl", "front.csv", "evaluations.csv"),
    *("front.png", "policy.json", "policy.npz"),
)


def save(result: Result, directory: Directory) -> None:
    """Writes a run directory, or `directory/seed-N` for each of a batch of seeds.

    A directory that already holds a run is refused, and left as it is.
    """
    batch = result.generation.shape
    runs = unbatch(result, batch)
    seeds = [int(run.seed[0]) << 32 | int(run.seed[1]) for run in runs]
    if len(set(seeds)) < len(seeds):
        raise InputError(
            "these runs share a seed; save each with jax.tree.map(lambda x: x[i], ...)"
        )
    paths = reserve(Path(directory), seeds if batch else None)
    for run, seed, path in zip(runs, seeds, paths, strict=True):
        trainer = with_reference_point(run.trainer)
        writer = RunWriter(path, trainer, seed, jnp.asarray(result.valid).devices())
        for row in zip(*run.metrics.values(), strict=True):
            writer.log(records.generation(trainer, dict(zip(run.metrics, row, strict=True))))
        writer.finish(run.replace(trainer=trainer))


def load(directory: Directory, network: Network | None = None) -> Policy:
    """Returns the front of a saved run, ready to act. It needs neither the task nor its code.

    Args:
        directory: A run directory.
        network: The network, if the run was trained with one of your own.
    """
    path = Path(directory)
    status = read_summary(path).get("status")
    if status not in ("finished", "stopped"):
        raise InputError(f"the run in {path} has no front: its status is {status!r}")
    return policy_file.read(path, network)


def unbatch(tree: PyTree, batch: tuple[int, ...]) -> list[PyTree]:
    """Brings a batch of runs' arrays to the host, and returns a pytree for each run."""
    tree = jax.tree.map(np.asarray, jax.device_get(tree))
    return [jax.tree.map(lambda x, index=index: x[index], tree) for index in np.ndindex(batch)]


def read_summary(path: Path) -> dict[str, Any]:
    """Returns `summary.json`, if it is in a format that this version can read."""
    try:
        summary = json.loads((path / "summary.json").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        seed = min(path.glob("seed-*"), default=None)
        hint = f"it holds a run for each seed, such as {seed}" if seed else "it has no summary.json"
        raise InputError(f"{path} is not a run directory: {hint}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path / 'summary.json'}: {error}") from None
    if not isinstance(summary, dict) or "format_version" not in summary:
        raise InputError(f"{path} is not a run directory: summary.json has no format_version")
    if summary["format_version"] != records.FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {summary['format_version']!r}, and this mojax reads "
            f"{records.FORMAT_VERSION}; upgrade it"
        )
    return summary


def reserve(directory: Path, seeds: Sequence[int] | None) -> list[Path]:
    """Creates the directory of a run, or one for each of `seeds`, unless that risks a loss."""
    paths = [directory] if seeds is None else [directory / f"seed-{seed}" for seed in seeds]
    try:
        for path in (directory, *paths):
            if present := [name for name in _FILES if os.path.lexists(path / name)]:
                raise InputError(f"{path} already holds {present[0]}; choose another directory")
        if seeds is None and (seed := min(directory.glob("seed-*/config.toml"), default=None)):
            raise InputError(
                f"{directory} already holds {seed.parent.name}; choose another directory"
            )
        for path in paths:
            path.mkdir(parents=True, exist_ok=True)
            if not os.access(path, os.W_OK | os.X_OK):
                raise InputError(f"cannot write to {path}: permission denied")
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None
    return paths


class RunWriter:
    """Fills one directory from `reserve`: first the settings, then the curves, then the front."""

    def __init__(self, path: Path, trainer: Trainer, seed: int, devices: Iterable[Any]) -> None:
        self._path, self._summary = path, records.identity(trainer, seed)
        settings = config.dumps(trainer, seed)
        try:
            # Of two runs that reserved the directory at once, only one can create this file.
            with (path / "config.toml").open("x", encoding="utf-8") as file:
                file.write(settings)
        except FileExistsError:
            raise InputError(f"another run has just started in {path}") from None
        (path / "metrics.jsonl").touch()
        devices = sorted(devices, key=lambda device: device.id)
        self.update(devices=[f"{device.device_kind}:{device.id}" for device in devices])

    def log(self, line: Mapping[str, Any]) -> None:
        with (self._path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(line) + "\n")

    def finish(self, result: Result, **facts: Any) -> None:
        """Writes the front. `facts` go into the summary."""
        from mojax.host import plot  # Matplotlib is slow to import, and `load` has no use for it.

        outcome = records.outcome(result)
        tables.write(result, self._path)
        if outcome["points"]:
            policy_file.write(result.policy, self._path)
            title = "{method} on {task}\n{points} points, hypervolume {hypervolume:,.7g}"
            plot.draw(result, title.format_map(self._summary | outcome), self._path / "front.png")
        self.update(**outcome, **facts)

    def abandon(self) -> None:
        """Records that the run failed, unless its front is already saved."""
        if self._summary["status"] == "running":
            self.update(status="failed")

    def update(self, **facts: Any) -> None:
        """Replaces the summary in one step, so that a reader never sees half of it."""
        self._summary |= facts
        draft = self._path / "summary.json.partial"
        draft.write_text(json.dumps(self._summary, indent=2) + "\n")
        draft.replace(self._path / "summary.json")
