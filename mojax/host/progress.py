"""Progress on stderr: a bar on a terminal, and a line now and then in a log file."""

import datetime
import time
from typing import Self

from rich import progress
from rich.console import Console

_LOG_SECONDS = 5


class Progress:
    """Shows steps per second, the time left and the hypervolume."""

    def __init__(self, steps: int, shown: bool) -> None:
        self._steps, self._logged = steps, -float("inf")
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

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def update(self, steps: int, seconds: float, hypervolume: float) -> None:
        """Shows that `steps` are done, after `seconds` of training."""
        left = datetime.timedelta(seconds=round(seconds * (self._steps - steps) / steps))
        line = (
            f"{steps / self._steps:4.0%}  {steps / seconds:,.0f} steps/s  {left} left  "
            f"hypervolume {hypervolume:,.7g}"
        )
        self._bar.update(self._task, total=self._steps, completed=steps, description=line)
        now = time.monotonic()
        if not self._live and (now - self._logged >= _LOG_SECONDS or steps == self._steps):
            self._logged = now
            self.say(line)
