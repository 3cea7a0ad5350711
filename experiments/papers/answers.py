"""The Q-Pensieve paper's protocol: what a run earns for each of 100 preferences."""

from collections.abc import Sequence

import jax
import numpy as np
import study
from study import Score

import mojax

PREFERENCES = np.asarray(mojax.preferences.spread(100, 2))
EPISODES = 10


def score(result: mojax.Result) -> Score:
    """Plays, on fresh episodes, the points with which `Policy.act` answers the preferences."""
    policy = result.policy
    rows = np.asarray(policy.index(PREFERENCES))
    asked = policy.replace(valid=np.isin(np.arange(len(policy.valid)), rows))
    played = mojax.evaluate(jax.random.key(2**31 - 1), asked, result.trainer.env, EPISODES)
    if not played.valid[rows].all():
        raise mojax.TrainingError("an episode went non-finite")
    points, answers = np.unique(rows, return_inverse=True)
    return {"returns": played.returns[points], "answers": answers.tolist()}


def utilities(score: Score) -> np.ndarray:
    """λ · return, for each preference λ."""
    return (PREFERENCES * np.array(score["returns"])[score["answers"]]).sum(axis=1)


def utility(scores: Sequence[Score]) -> list[float]:
    """UT of each seed."""
    return [utilities(x).mean() for x in scores]


def volume(scores: Sequence[Score], task: str) -> list[float]:
    """HV of each seed."""
    reference = study.environment(task).spec.reference_point
    return [mojax.indicators.hypervolume(x["returns"], reference) for x in scores]


def dominance(scores: Sequence[Score], baseline: Sequence[Score]) -> list[float]:
    """ED of each seed, as the mean against every seed of the baseline."""
    rivals = np.array([utilities(x) for x in baseline])
    return [(utilities(x) > rivals).mean() for x in scores] if baseline else []
