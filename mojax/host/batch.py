"""A batch of jobs in this process's hands: their state, their history and their files."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from mojax.errors import TrainingError
from mojax.host import checkpoints, processes, records, storage
from mojax.host.checkpoints import Checkpoint
from mojax.host.jobs import Job
from mojax.host.programs import Programs
from mojax.sharding import RUNS
from mojax.state import RunState
from mojax.training import Result
from mojax.types import PyTree

_PATIENCE = 3  # generations in a row in which every member may go non-finite


class Batch:
    """Starts the jobs, or restores them from `generation`. Without `paths` nothing is written."""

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
        self._shape = (len(planned),) if RUNS in mesh.axis_names else ()
        self._generation = self._checkpointed = generation
        self._histories: list[list[PyTree]] = [[] for _ in planned]
        self._writers: list[storage.RunWriter] = []
        self._lost = 0
        self.seconds = {"compile_seconds": 0.0, "train_seconds": 0.0}
        self._state = jax.block_until_ready(self._restored() if generation else programs.init())
        self.saved_at = self._clock = time.perf_counter()
        self.seconds["compile_seconds"] += self._clock - started

    @contextlib.contextmanager
    def writing(self, **facts: Any) -> Iterator[None]:
        """Opens the run directories that have work left, and marks them failed on an error."""
        try:
            done = not self.goes_on() and all(map(storage.is_finished, self._paths))
            if processes.is_writer() and not done:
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
        then, self._clock, lines = self._clock, time.perf_counter(), []
        self.seconds["train_seconds"] += self._clock - then
        metrics["seconds"] = np.full(self._shape, sum(self.seconds.values()), "float32")
        each = storage.unbatch(metrics, self._shape)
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

    def finish(self) -> tuple[Result, list[dict[str, Any]]]:
        """Scores and saves the fronts. Returns the batch's result, and each job's outcome."""
        started, result = time.perf_counter(), self._programs.finish(self._state)
        facts = self.seconds | {"final_seconds": time.perf_counter() - started}
        runs = [
            one.replace(trainer=job.trainer, metrics=self._history(number))
            for number, (job, one) in enumerate(
                zip(self._jobs, storage.unbatch(result, self._shape), strict=True)
            )
        ]
        outcomes = [records.outcome(one) | facts for one in runs]
        for writer, one, outcome in zip(self._writers, runs, outcomes, strict=False):
            writer.finish(one, outcome)
        parts: PyTree = [(one.trainer, one.metrics) for one in runs]
        trainer, metrics = jax.tree.map(lambda *x: np.stack(x), *parts) if self._shape else parts[0]
        return result.replace(trainer=trainer, metrics=metrics), outcomes

    def _history(self, job: int) -> PyTree:
        history = self._histories[job]
        history[:] = [jax.tree.map(lambda *rows: np.concatenate(rows), *history)]
        return history[0]

    def _restored(self) -> RunState:
        shapes = self._programs.job_shapes
        saved = [checkpoints.restore(path, self._generation, shapes) for path in self._paths]
        self._histories, self.seconds = [[one.history] for one in saved], dict(saved[0].seconds)
        return self._programs.join([one.state for one in saved])
