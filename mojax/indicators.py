"""Measures of a front's quality, on the host and in float64. Every objective is maximised.

Each takes returns of shape [points, objectives], such as `policy.front.returns`. Dominated points
change nothing.
"""

import moocore
import numpy as np
from numpy.typing import ArrayLike

from mojax import pareto
from mojax.errors import InputError
from mojax.preferences import spread

_MOST_THINNED = 10_000  # every pair of points is compared
_EXACT_OBJECTIVES = 6  # the exact hypervolume's cost grows exponentially with the objectives


def hypervolume(returns: ArrayLike, reference_point: ArrayLike, *, quick: bool = False) -> float:
    """The volume that the points dominate, above `reference_point`.

    It is exact up to 6 objectives, and there up to 2,000 points. Beyond, it is a deterministic
    quasi-Monte Carlo estimate. With `quick`, a coarser one takes over from 256 points.

    >>> hypervolume([[1, 3], [2, 1]], reference_point=[0, 0])
    4.0
    """
    returns = _points("returns", returns)
    reference = _points("reference_point", np.asarray(reference_point)[None], like=returns)[0]
    returns = returns[(returns > reference).all(axis=1)]
    if not len(returns):
        return 0.0
    most_points, samples = (256, 2**14) if quick else (2000, 2**18)
    if (len(reference), len(returns)) <= (_EXACT_OBJECTIVES, most_points):
        return float(moocore.hypervolume(returns, ref=reference, maximise=True))
    # The estimate samples directions, so it is only good if the objectives have like sizes.
    span = returns.max(axis=0) - reference
    unit = moocore.hv_approx(
        (returns - reference) / span, ref=0 * span, maximise=True, nsamples=samples
    )
    return float(unit * span.prod())


def expected_utility(returns: ArrayLike, preferences: ArrayLike | None = None) -> float:
    """The mean over preferences w of the best w · return (Zintgraf et al., 2015).

    By default there are 100 evenly spread preferences for each objective after the first.

    >>> expected_utility([[4, 0], [0, 2]], [[1, 0], [0, 1]])
    3.0
    """
    return float(_utilities("returns", returns, preferences).mean())


def episodic_dominance(
    returns: ArrayLike, baseline: ArrayLike, preferences: ArrayLike | None = None
) -> float:
    """The share of preferences on which `returns` strictly beat `baseline` (Hung et al., 2023).

    Each side answers a preference with its best point. The default preferences are those of
    `expected_utility`.

    >>> episodic_dominance([[4, 0]], [[0, 2]], [[1, 0], [0.5, 0.5], [0.25, 0.75], [0, 1]])
    0.5
    """
    baseline = _points("baseline", baseline, like=_points("returns", returns))
    ours = _utilities("returns", returns, preferences)
    return float((ours > _utilities("baseline", baseline, preferences)).mean())


def sparsity(returns: ArrayLike) -> float:
    """The mean squared gap between neighbours, summed over objectives (Xu et al., 2020).

    >>> sparsity([[0, 3], [1, 2], [3, 0]])
    5.0
    """
    front = _front("returns", returns)
    return float((np.diff(np.sort(front, axis=0), axis=0) ** 2).sum() / max(len(front) - 1, 1))


def inverted_generational_distance(returns: ArrayLike, exact_front: ArrayLike) -> float:
    """The mean distance from a point of `exact_front` to the nearest point of the front (IGD).

    >>> inverted_generational_distance([[0, 0]], exact_front=[[3, 4], [1, 0]])
    3.0
    """
    front = _front("returns", returns)
    return float(moocore.igd(front, ref=_points("exact_front", exact_front, like=front)))


def at_most(returns: ArrayLike, points: int) -> np.ndarray:
    """The non-dominated points, thinned to at most `points` as a run's archive is.

    >>> at_most([[0, 4], [1, 3], [1, 1], [4, 0]], points=2).tolist()
    [[0.0, 4.0], [4.0, 0.0]]
    """
    front = _points("returns", returns)
    if not len(front) or len(front := _front("returns", front)) <= points:
        return front
    if len(front) > _MOST_THINNED:
        raise InputError(f"a front may have {_MOST_THINNED:,} points, got {len(front):,}")
    # The choice is made in float32, which has digits enough once the offsets are gone.
    rows, real = pareto.thin(front - front.min(axis=0), np.ones(len(front), bool), points)
    return front[np.sort(np.asarray(rows)[np.asarray(real)])]


def _utilities(name: str, returns: ArrayLike, preferences: ArrayLike | None) -> np.ndarray:
    """The best w · return for each preference w."""
    front = _front(name, returns)
    if preferences is None:
        preferences = spread(max(1, 100 * (front.shape[1] - 1)), front.shape[1])
    weights = _points("preferences", preferences, like=front)
    if (weights < 0).any():
        raise InputError("preferences must not be negative")
    return (weights @ front.T).max(axis=1)


def _front(name: str, points: ArrayLike) -> np.ndarray:
    points = _points(name, points)
    if not len(points):
        raise InputError(f"{name} has no points")
    if points.shape[1] == 1:
        return points.max(axis=0, keepdims=True)
    return moocore.filter_dominated(points, maximise=True)


def _points(name: str, points: ArrayLike, like: np.ndarray | None = None) -> np.ndarray:
    points = np.asarray(points, float)
    if points.ndim != 2:
        raise InputError(f"{name} must have the shape [points, objectives], got {points.shape}")
    if like is not None and points.shape[1] != like.shape[1]:
        raise InputError(f"{name} has {points.shape[1]} objectives, not {like.shape[1]}")
    if not np.isfinite(points).all():
        raise InputError(f"{name} must be finite")
    return points
