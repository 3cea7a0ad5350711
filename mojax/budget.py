"""Sharing out a run's steps between members, generations and evaluations."""

import dataclasses
import itertools
import math
from collections.abc import Collection
from typing import Any

from mojax import settings
from mojax.population import Budget
from mojax.training import Trainer
from mojax.types import Discrete, Spec

_GENERATIONS = 48  # enough rounds of feedback for the operators
_LEAST_HORIZONS = 8  # in a generation for each selection episode, so that those stay a small part
_LEAST_DEPTH = 3  # horizons in a row that each environment runs in a generation, on an accelerator
_MOST_ITERATIONS = 64  # in a generation, so that a long run still reports often
_SELECTION_SHARE = 1 / 12  # of the steps
_FINAL_SHARE = 1 / 16  # as much again as the steps, for each of the two final batches
_SWEEPS = {1: 1, 2: 100, 3: 400}  # preferences that conditioned agents are tried at; beyond, 1,000
_MOST_PROBES = 32  # of those, in each generation


def fit(trainer: Trainer, keep: Collection[str]) -> Trainer:
    """Fits the settings that depend on the task and the budget, except those named in `keep`."""

    def suggest(**values: Any) -> Trainer:
        return settings.override(trainer, {k: v for k, v in values.items() if k not in keep})

    spec = dataclasses.replace(trainer.env.spec, return_discount=trainer.return_discount)
    members, horizon = trainer.members, spec.horizon
    trainer = suggest(schedule_steps=trainer.steps)
    steps = min(trainer.steps, trainer.schedule_steps)
    widening = 1 if trainer.hardware == "cpu" else trainer.learner.widening
    budget = Budget(spec, members, max(1, steps // members), widening)
    for _ in range(3):  # a suggestion may build on two others
        trainer = suggest(**trainer.learner.fitted(budget))

    conditioned = trainer.learner.region.conditioned
    iteration_steps = trainer.learner.iteration_steps
    least_steps = _LEAST_HORIZONS * horizon * (2 if conditioned else 1)
    if widening > 1:  # time goes on steps in a row there, and an evaluation is a horizon of those
        least_steps = max(least_steps, _LEAST_DEPTH * spec.reach * trainer.learner.parallel_steps)
    most_iterations = max(_MOST_ITERATIONS, max(least_steps, 2**14) // iteration_steps)
    # A discrete policy changes in jumps. Looking often lets the archive catch those that lie in a
    # concave part of the front, where linear weights only pass through.
    often = isinstance(spec.action_space, Discrete) and not conditioned
    generations = _clip(budget.steps / least_steps, 1, _GENERATIONS * (4 if often else 1))
    generation_steps = budget.steps // generations
    episodes = _SELECTION_SHARE * min(generation_steps, most_iterations * iteration_steps) / horizon
    if conditioned:
        trainer = suggest(**_region_settings(spec, members, steps, episodes))
    region = trainer.learner.region
    trainer = suggest(selection_episodes=_clip(episodes / region.selection_preferences, 1, 64))

    selection_steps = trainer.selection_episodes * region.selection_preferences * horizon
    iterations = (generation_steps - selection_steps) / iteration_steps
    sweep_steps = (members * region.final_preferences + trainer.archive_size) * horizon
    spare = max(_FINAL_SHARE * trainer.steps, _free_steps(spec))
    least = 8 if _free_steps(spec) else _clip(trainer.steps / sweep_steps, 2, 8)
    return suggest(
        iterations=_clip(iterations, 1, most_iterations),
        monitor_episodes=max(1, trainer.selection_episodes // 2),
        final_episodes=_clip(spare / sweep_steps, least, 256),
    )


def _region_settings(spec: Spec, members: int, steps: int, episodes: float) -> dict[str, float]:
    """How conditioned members cover the simplex, given each one's episodes for a selection."""
    objectives = len(spec.objectives)
    # With discrete actions, a policy may be the best for only a sliver of the preferences.
    finer = isinstance(spec.action_space, Discrete) and objectives == 2
    affordable = max(32, max(steps, _free_steps(spec)) // (10 * spec.horizon))
    sweep = min(_SWEEPS.get(objectives + finer, 1000), affordable)
    most_probes = _MOST_PROBES * (6 if spec.many else 1)
    return {
        "radius": _covering_radius(members, objectives),
        "final_preferences": max(math.ceil(sweep / members), objectives),
        "selection_preferences": _clip(episodes, 2, max(2, most_probes // members)),
    }


def _free_steps(spec: Spec) -> int:
    """What final scoring may take in however short a run. Long episodes are seldom cheap ones."""
    return 500_000 if spec.horizon < 500 else 0


def _covering_radius(members: int, objectives: int) -> float:
    """Regions of this size cover the simplex and overlap a little, around a lattice of members."""
    if objectives == 1 or members < objectives:
        return 1.0
    sizes = (math.comb(n + objectives - 1, n) for n in itertools.count(1))
    divisions = sum(1 for _ in itertools.takewhile(lambda size: size <= members, sizes))
    return (objectives - 0.5) / (divisions + objectives - 1)


def _clip(value: float, least: int, most: int) -> int:
    return min(max(int(value), least), most)
