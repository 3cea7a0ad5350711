"""The host loop: compile, train a generation at a time, show progress, checkpoint and save."""

import contextlib
import numbers
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from mojax.host import checkpoints, jobs, memory, processes, records, resuming, storage
from mojax.host.checkpoints import Checkpoint
from mojax.host.jobs import Job
from mojax.host.programs import Programs
from mojax.host.progress import Progress
from mojax.host.reference import with_reference_point
from mojax.sharding import RUNS, run_mesh
from mojax.training import Metrics, Result, RunState, Trainer
from mojax.types import InputError, PyTree, TrainingError

_PATIENCE = 3  # generations in a row in which every member may go non-finite


def run(
    trainer: Trainer,
    seed: int = 0,
    out: storage.Directory | None = None,
    *,
    seeds: int | None = None,
    sweep: jobs.Sweep | None = None,
    resume: bool = False,
    checkpoint_seconds: float = 60,
    callback: Callable[[Mapping[str, Any]], None] | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Result:
    """Trains as `mojax.train` does, shows progress and writes a run directory.

    On SIGINT or SIGTERM it ends the generation, saves a checkpoint and the front so far, and then
    passes the signal on. A second SIGINT is passed on at once.

    Args:
        trainer: From `mojax.make`.
        seed: Gives the same run as `jax.random.key(seed)` does in `mojax.train`.
        out: Where to save. A directory that already holds a run is refused, unless `resume`.
        seeds: Trains this many seeds from `seed` on, in one program, each into `out/seed-N`.
        sweep: Values of leaf settings, by name. Every combination is trained in that same program,
            into `out/name=value`. With this or `seeds`, the result has one leading axis.
        resume: Carries on from the latest checkpoint in `out`, or starts if there is none. More
            `steps` than before extend the run.
        checkpoint_seconds: The time between checkpoints. There is also one at the end.
        callback: Is given each line of `metrics.jsonl`, with the run's `seed` and `folder` added.
        mesh: The devices to split runs and members over. By default, all that are present.
        progress: Whether to report on stderr.
    """
    started = time.perf_counter()
    if not (isinstance(checkpoint_seconds, numbers.Real) and float(checkpoint_seconds) >= 0):
        raise InputError(f"checkpoint_seconds must be 0 or more, got {checkpoint_seconds!r}")
    planned = jobs.plan(trainer, seed, seeds, sweep or {})
    mesh = run_mesh(mesh, trainer.members, None if seeds is None and not sweep else len(planned))
    planned, paths = _admitted(planned, out, resume)
    programs = Programs(planned, mesh)
    memory.check_state(planned[0].trainer, programs.shapes, mesh)
    point = with_reference_point(planned[0].trainer).reference_point
    planned = [job._replace(trainer=job.trainer.replace(reference_point=point)) for job in planned]

    with contextlib.ExitStack() as stack:

        def claim() -> int:
            stack.enter_context(storage.claimed(paths, fresh=not resume))
            return resuming.shared_generation(paths) if resume else 0

        first = processes.decided_by_writer(claim)
        shown = stack.enter_context(
            Progress(planned[0].trainer, progress and processes.is_writer())
        )
        shown.introduce(mesh, len(planned), first)
        needed = memory.check_programs(planned[0].trainer, programs.compile(), mesh)
        session = _Session(planned, paths, programs, mesh, first, started)
        stack.enter_context(session.writing(memory_bytes=needed))
        signals = stack.enter_context(processes.deferred_signals())
        while session.goes_on():
            lines = session.step()
            shown.update(lines, session.seconds["train_seconds"])
            for job, line in zip(planned, lines, strict=True):
                if callback and processes.is_writer():
                    callback(line | {"seed": job.seed, "folder": str(job.folder)})
            overdue = time.perf_counter() - session.saved_at >= checkpoint_seconds
            stop, due = processes.greatest(max(signals, default=0), overdue)
            if stop:
                signals.append(stop)
                break
            if due:
                session.checkpoint()
        session.checkpoint()
        result, runs = session.finish()
        shown.conclude(planned, runs, out)
    if faults := [fault for fault in map(records.fault, runs) if fault]:
        share = f"{len(faults)} of {len(runs)} runs failed: " if len(runs) > 1 else ""
        raise TrainingError(share + faults[0])
    return result


def _admitted(
    planned: list[Job], out: storage.Directory | None, resume: bool
) -> tuple[list[Job], list[Path]]:
    """Returns the jobs as they will run, and their directories. It only reads."""
    if out is None:
        if resume:
            raise InputError("resume needs out, the directory of the run")
        return planned, []
    paths = [Path(out, job.folder) for job in planned]
    if Path(out) not in paths:
        storage.require_free(Path(out), batch=True)
    if not resume:
        for path in paths:
            storage.require_free(path)
        return planned, paths
    planned = list(map(resuming.reconciled, planned, paths))
    if len({jax.tree.structure(job.trainer.replace(reference_point=())) for job in planned}) > 1:
        raise InputError(f"the runs in {out} differ in their settings; resume each by itself")
    return planned, paths


class _Session:
    """A batch of jobs in this process's hands: their state, their history and their files."""

    def __init__(
        self,
        planned: Sequence[Job],
        paths: Sequence[Path],
        programs: Programs,
        mesh: Mesh,
        generation: int,
        started: float,
    ) -> None:
        self._jobs, self._paths, self._programs, self._mesh = planned, paths, programs, mesh
        self._batch = (len(planned),) if RUNS in mesh.axis_names else ()
        self._generation = self._checkpointed = generation
        self._histories: list[list[Metrics]] = [[] for _ in planned]
        self._writers: list[storage.RunWriter] = []
        self._lost = 0
        self.seconds = {"compile_seconds": 0.0, "train_seconds": 0.0}
        self._state = jax.block_until_ready(self._restored() if generation else programs.init())
        self.saved_at = self._clock = time.perf_counter()
        self.seconds["compile_seconds"] += self._clock - started

    @contextlib.contextmanager
    def writing(self, **facts: Any) -> Any:
        """Opens the run directories that have work left, and marks them failed on an error."""
        try:
            if processes.is_writer() and (
                self.goes_on() or not all(map(storage.is_finished, self._paths))
            ):
                for job, path, history in zip(
                    self._jobs, self._paths, self._histories, strict=False
                ):
                    writer = storage.RunWriter(path, job.trainer, job.seed, self._mesh.devices.flat)
                    self._writers.append(writer)
                    writer.update(**facts)
                    writer.catch_up(history[0] if history else {})
            yield
        except BaseException as error:
            for writer in self._writers:
                writer.abandon()
            if isinstance(error, OSError) and self._paths:
                raise TrainingError(f"cannot write to {self._paths[0]}: {error}") from error
            raise

    def goes_on(self) -> bool:
        return self._generation < self._jobs[0].trainer.generations and self._lost < _PATIENCE

    def step(self) -> list[dict[str, Any]]:
        """Trains a generation, and returns each job's line of `metrics.jsonl`."""
        self._state, metrics = self._programs.step(self._state)
        self._generation += 1
        self._lost = self._lost + 1 if metrics["repaired"].all() else 0
        self.seconds["train_seconds"] -= self._clock - (now := time.perf_counter())
        self._clock, lines = now, []
        metrics["seconds"] = np.full(self._batch, sum(self.seconds.values()), "float32")
        each = storage.unbatch(metrics, self._batch)
        for job, history, own in zip(self._jobs, self._histories, each, strict=True):
            history.append({name: np.array([value]) for name, value in own.items()})
            lines.append(records.generation(job.trainer, own))
        for writer, line in zip(self._writers, lines, strict=False):
            writer.log(line)
        return lines

    def checkpoint(self) -> None:
        if self._generation > self._checkpointed:
            for number, path in enumerate(self._paths):
                state, history = self._programs.take(self._state, number), self._history(number)
                checkpoints.save(path, self._generation, Checkpoint(state, history, self.seconds))
        self._checkpointed, self.saved_at = self._generation, time.perf_counter()

    def finish(self) -> tuple[Result, list[Result]]:
        """Scores and saves the fronts. Returns the batch's result, and each job's."""
        started, result = time.perf_counter(), self._programs.finish(self._state)
        facts = self.seconds | {"final_seconds": time.perf_counter() - started}
        runs = [
            one.replace(trainer=job.trainer, metrics=self._history(number))
            for number, (job, one) in enumerate(
                zip(self._jobs, storage.unbatch(result, self._batch), strict=True)
            )
        ]
        for writer, one in zip(self._writers, runs, strict=False):
            writer.finish(one, **facts)
        parts: PyTree = [(one.trainer, one.metrics) for one in runs]
        trainer, metrics = jax.tree.map(lambda *x: np.stack(x), *parts) if self._batch else parts[0]
        return result.replace(trainer=trainer, metrics=metrics), runs

    def _history(self, job: int) -> Metrics:
        history = self._histories[job]
        history[:] = [jax.tree.map(lambda *rows: np.concatenate(rows), *history)]
        return history[0]

    def _restored(self) -> RunState:
        shapes = self._programs.job_shapes
        saved = [checkpoints.restore(path, self._generation, shapes) for path in self._paths]
        self._histories, self.seconds = [[one.history] for one in saved], dict(saved[0].seconds)
        return self._programs.join([one.state for one in saved])
