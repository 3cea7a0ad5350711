"""The host loop: compile, train a generation at a time, show progress, checkpoint and save."""

import contextlib
import numbers
import threading
import time
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import jax
from jax.sharding import Mesh

from mojax.errors import InputError, TrainingError
from mojax.host import jobs, memory, processes, resuming, storage
from mojax.host.batch import Batch
from mojax.host.jobs import Job
from mojax.host.programs import Programs
from mojax.host.progress import Progress
from mojax.host.reference import with_reference_point
from mojax.sharding import run_mesh
from mojax.training import Result, Trainer

# Slow to import, so that overlaps compiling, or training if the programs were cached.
_WRITERS = "tensorboardX", "orbax.checkpoint", "mojax.host.plot"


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
        importer = threading.Thread(target=lambda: paths and [*map(import_module, _WRITERS)])
        compiled = programs.compile(meanwhile=importer.start)
        if first:
            importer.join()
        needed = memory.check_programs(planned[0].trainer, compiled, mesh)
        batch = Batch(planned, paths, programs, mesh, first, started)
        stack.enter_context(batch.writing(memory_bytes=needed))
        signals = stack.enter_context(processes.deferred_signals())
        while batch.goes_on():
            lines = batch.step()
            shown.update(lines, batch.seconds["train_seconds"])
            for job, line in zip(planned, lines, strict=True):
                if callback and processes.is_writer():
                    callback(line | {"seed": job.seed, "folder": str(job.folder)})
            overdue = time.perf_counter() - batch.saved_at >= checkpoint_seconds
            stop, due = processes.greatest(max(signals, default=0), overdue)
            if stop:
                signals.append(stop)
                break
            if due:
                importer.join()
                batch.checkpoint()
        importer.join()
        batch.checkpoint()
        result, outcomes = batch.finish()
        shown.conclude(planned, outcomes, out)
    if faults := [outcome["fault"] for outcome in outcomes if outcome["fault"]]:
        share = f"{len(faults)} of {len(planned)} runs failed: " if len(planned) > 1 else ""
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
