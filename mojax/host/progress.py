"""Progress on stderr: a bar on a terminal, and a line now and then in a log file."""

import datetime
import time
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh
from rich import progress
from rich.console import Console

from mojax.host.jobs import Job
from mojax.training import Trainer

_LOG_SECONDS = 5


class Progress:
    """Shows steps per second, the time left and the hypervolume."""

    def __init__(self, trainer: Trainer, shown: bool) -> None:
        self._trainer, self._logged = trainer, -float("inf")
        self._steps = trainer.generations * trainer.generation_steps
        self._console = Console(
            stderr=True, quiet=not shown, markup=False, emoji=False, highlight=False
        )
        self._live = shown and self._console.is_interactive
        self._bar = progress.Progress(
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            refresh_per_second=4,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("compiling", total=None)

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._bar.stop()

    def introduce(self, mesh: Mesh, runs: int, generation: int) -> None:
        trainer = self._trainer
        members = f"{trainer.members} members" if trainer.members > 1 else "one agent"
        self._say(
            f"{trainer.method} on {trainer.env.spec.name}: {members}, {self._steps:,} steps, "
            + (f"{runs} runs, " if runs > 1 else "")
            + f"devices: {mesh.size} x {mesh.devices.flat[0].device_kind}"
        )
        if generation:
            self._say(f"resuming at {generation * trainer.generation_steps:,} steps")

    def conclude(
        self, jobs: Sequence[Job], outcomes: Sequence[Mapping[str, Any]], out: object
    ) -> None:
        for job, outcome in zip(jobs, outcomes, strict=True):
            line = f"{job.folder if job.folder.name else f'seed {job.seed}'} {outcome['status']}"
            if outcome["points"]:
                line += f": {outcome['points']} points, hypervolume {outcome['hypervolume']:,.7g}"
                line += f" from {job.trainer.reference_point}"
            if failed := outcome["failed_steps"]:
                line += (
                    f"; {100 * failed:.2g}% of steps were non-finite and restarted their episode"
                )
            if outcome["repairs"]:
                line += f"; {outcome['repairs']} times a member went non-finite and was set back"
            self._say(line)
        if out is not None:
            self._say(f"saved in {out}")

    def update(self, lines: Sequence[Mapping[str, Any]], seconds: float) -> None:
        """Shows each run's latest line of `metrics.jsonl`, after `seconds` of training."""
        steps, hypervolume = lines[0]["steps"], np.mean([line["hypervolume"] for line in lines])
        left = datetime.timedelta(seconds=round(seconds * (self._steps - steps) / steps))
        line = (
            f"{steps / self._steps:4.0%}  {steps / seconds:,.0f} steps/s  {left} left  "
            f"hypervolume {hypervolume:,.7g}"
        )
        self._bar.update(self._task, total=self._steps, completed=steps, description=line)
        now = time.monotonic()
        if not self._live and (now - self._logged >= _LOG_SECONDS or steps == self._steps):
            self._logged = now
            self._say(line)

    def _say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)
