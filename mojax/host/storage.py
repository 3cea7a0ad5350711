"""The run directory. Files are replaced whole, and the status in `summary.json` changes last."""

import contextlib
import itertools
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock
import jax
import jax.numpy as jnp
import numpy as np

from mojax.errors import InputError
from mojax.host import board, checkpoints, config, policy_file, records, report, tables
from mojax.host.reference import with_reference_point
from mojax.networks import Network
from mojax.policy import Policy
from mojax.training import Metrics, Result, Trainer
from mojax.types import PyTree

Directory = str | os.PathLike[str]

_FILES = (
    *("summary.json", "config.toml", "metrics.jsonl", "front.csv", "evaluations.csv"),
    *("front.png", "report.html", "policy.json", "policy.npz", checkpoints.FOLDER, board.FOLDER),
)
_DRAFTS, _LOCK = ".mojax-drafts", ".mojax-lock"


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
    require_free(Path(directory), batch=bool(batch))
    paths = [Path(directory, f"seed-{seed}" if batch else "") for seed in seeds]
    with claimed(paths, fresh=True):
        for run, seed, path in zip(runs, seeds, paths, strict=True):
            run = run.replace(trainer=with_reference_point(run.trainer))
            writer = RunWriter(path, run.trainer, seed, jnp.asarray(result.valid).devices())
            writer.catch_up(run.metrics)
            writer.finish(run, records.outcome(run))


def load(directory: Directory, network: Network | None = None) -> Policy:
    """Returns a run's latest saved front, ready to act. It needs neither the task nor its code.

    Args:
        directory: A run directory.
        network: The network, if the run was trained with one of your own.
    """
    path = Path(directory)
    summary = read_summary(path)
    if not summary.get("points"):
        raise InputError(f"the run in {path} has no front: its status is {summary.get('status')!r}")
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
        inner = _inner_run(path)
        hint = f"it holds several runs, such as {inner}" if inner else "it has no summary.json"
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


def is_finished(path: Path) -> bool:
    return read_summary(path).get("status") == "finished"


def require_free(path: Path, *, but: str = "", batch: bool = False) -> None:
    """Refuses a directory in which a new run, or the folders of a `batch`, would risk a loss."""
    if present := [name for name in _FILES if name != but and os.path.lexists(path / name)]:
        raise InputError(
            f"{path} already holds {present[0]}; choose another directory, or resume the run there"
        )
    if not batch and (inner := _inner_run(path)):
        raise InputError(f"{path} already holds {inner}; choose another directory, or give seeds")


@contextlib.contextmanager
def claimed(paths: Sequence[Path], fresh: bool) -> Iterator[None]:
    """Creates and locks run directories. The system frees the lock of a process that dies."""
    with contextlib.ExitStack() as stack:
        for path in paths if fresh else ():
            require_free(path)
        for path in paths:
            try:
                path.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(path / _LOCK, blocking=False))
            except filelock.Timeout:
                raise InputError(f"another process is training in {path}") from None
            except OSError as error:
                raise InputError(f"cannot write to {path}: {error.strerror}") from None
            if fresh:
                require_free(path)
        yield


class RunWriter:
    """Fills a `claimed` directory: first the settings, then the curves, then the front."""

    def __init__(self, path: Path, trainer: Trainer, seed: int, devices: Iterable[Any]) -> None:
        self._path, self._trainer = path, trainer
        # A front that is already there stays open to `load` until the next one replaces it.
        earlier = read_summary(path) if (path / "summary.json").exists() else {}
        self._summary = dict.fromkeys(records.OUTCOMES) | earlier | records.identity(trainer, seed)
        with self._replacing() as drafts:
            (drafts / "config.toml").write_text(config.dumps(trainer, seed), encoding="utf-8")
        devices = sorted(devices, key=lambda device: device.id)
        self.update(devices=[f"{device.device_kind}:{device.id}" for device in devices])

    def catch_up(self, history: Metrics) -> None:
        """Gives `metrics.jsonl` a line for each generation of `history`, and drops all later."""
        rows = [dict(zip(history, row, strict=True)) for row in zip(*history.values(), strict=True)]
        checkpoints.drop_after(self._path, len(rows))
        with (self._path / "metrics.jsonl").open("a+b") as file:
            file.seek(0)
            whole = [len(line) for line in itertools.islice(file, len(rows)) if line[-1:] == b"\n"]
            file.truncate(sum(whole))
        board.start(self._path)
        for line in records.history(self._path):
            board.log(self._path, self._trainer.env.spec.objectives, line)
        for row in rows[len(whole) :]:
            self.log(records.generation(self._trainer, row))

    def log(self, line: Mapping[str, Any]) -> None:
        with (self._path / "metrics.jsonl").open("a") as file:
            file.write(json.dumps(line) + "\n")
        board.log(self._path, self._trainer.env.spec.objectives, line)

    def finish(self, result: Result, outcome: Mapping[str, Any]) -> None:
        """Writes the front. `outcome` is from `records.outcome`, and goes into the summary."""
        from mojax.host import plot  # Matplotlib is slow to import, and `load` has no use for it.

        if not outcome["points"] and self._summary["points"]:
            return self.update(status="failed")  # the earlier front is worth more than none
        with self._replacing() as drafts:
            tables.write(result, drafts)
            if outcome["points"]:
                policy_file.write(result.policy, drafts)
                title = "{method} on {task}\n{points} points, hypervolume {hypervolume:,.7g}"
                summary = {**self._summary, **outcome}
                plot.draw(result, title.format_map(summary), drafts / "front.png")
                report.write(result, summary, records.history(self._path), drafts / "report.html")
        return self.update(**outcome)

    def abandon(self) -> None:
        """Records that the run failed, unless its front is already saved or the disk is full."""
        if self._summary["status"] == "running":
            with contextlib.suppress(OSError):
                self.update(status="failed")

    def update(self, **facts: Any) -> None:
        self._summary |= facts
        with self._replacing() as drafts:
            (drafts / "summary.json").write_text(json.dumps(self._summary, indent=2) + "\n")

    @contextlib.contextmanager
    def _replacing(self) -> Iterator[Path]:
        """Yields a folder to write in. Its files move into the run once all are on the disk."""
        drafts = self._path / _DRAFTS
        shutil.rmtree(drafts, ignore_errors=True)  # a killed process may have left some
        drafts.mkdir()
        yield drafts
        files = sorted(drafts.iterdir())
        for draft in files:
            with draft.open("r+b") as file:
                os.fsync(file)
        for draft in files:
            draft.replace(self._path / draft.name)
        drafts.rmdir()


def _inner_run(path: Path) -> Path | None:
    patterns = "seed-*/config.toml", "*=*/config.toml", "*=*/seed-*/config.toml"
    return min((file.parent for pattern in patterns for file in path.glob(pattern)), default=None)
