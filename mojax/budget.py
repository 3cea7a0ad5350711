"""Sharing out a run's steps between members, generations and evaluations."""

from collections.abc import Collection
from typing import Any

from mojax import settings
from mojax.training import Trainer

_EPISODES = 100_000  # in a run of the default length, within limits
_GENERATIONS = 48  # enough rounds of feedback for the operators
_LEAST_HORIZONS = 8  # in a generation, so that its one selection episode stays a small part
_MOST_ITERATIONS = 64  # in a generation, so that a long run still reports often
_SELECTION_SHARE = 1 / 12  # of the steps
_FINAL_SHARE = 1 / 16  # as much again as the steps, for each of the two final batches


def fit(trainer: Trainer, keep: Collection[str]) -> Trainer:
    """Fits the settings that depend on the task and the budget, except those named in `keep`."""

    def suggest(**values: Any) -> Trainer:
        return settings.override(trainer, {k: v for k, v in values.items() if k not in keep})

    horizon, objectives = trainer.env.spec.horizon, len(trainer.env.spec.objectives)
    trainer = suggest(steps=_clip(_EPISODES * horizon, 20_000_000, 60_000_000))
    trainer = suggest(schedule_steps=trainer.steps, members={1: 4, 2: 16}.get(objectives, 36))

    member_steps = min(trainer.steps, trainer.schedule_steps) // trainer.members
    trainer = suggest(**trainer.learner.fitted(member_steps, horizon, trainer.return_discount))

    iteration_steps = trainer.learner.iteration_steps
    generations = _clip(member_steps / (_LEAST_HORIZONS * horizon), 1, _GENERATIONS)
    generation_steps = member_steps // generations
    trainer = suggest(
        selection_episodes=_clip(
            _SELECTION_SHARE * min(generation_steps, _MOST_ITERATIONS * iteration_steps) / horizon,
            1,
            64,
        )
    )

    learning_steps = generation_steps - trainer.selection_episodes * horizon
    most_iterations = max(_MOST_ITERATIONS, _LEAST_HORIZONS * horizon // iteration_steps)
    candidates = trainer.members + trainer.archive_size
    return suggest(
        iterations=_clip(learning_steps / iteration_steps, 1, most_iterations),
        monitor_episodes=max(1, trainer.selection_episodes // 2),
        final_episodes=_clip(_FINAL_SHARE * trainer.steps / (candidates * horizon), 8, 256),
    )


def _clip(value: float, least: int, most: int) -> int:
    return min(max(int(value), least), most)
