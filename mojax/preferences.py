"""Evenly placed points on the simplex of preferences."""

import itertools
import math

import numpy as np


def lattice(divisions: int, objectives: int) -> np.ndarray:
    """Returns every preference whose entries are multiples of 1 / `divisions`.

    >>> lattice(2, 2).tolist()
    [[0.0, 1.0], [0.5, 0.5], [1.0, 0.0]]
    """
    slots = divisions + objectives - 1
    bars = [(-1, *cut, slots) for cut in itertools.combinations(range(slots), objectives - 1)]
    return (np.diff(bars) - 1) / divisions


def spread(count: int, objectives: int) -> np.ndarray:
    """Returns `count` preferences that cover the simplex, corners included.

    They are a lattice when one has that size. Otherwise they come from the next larger lattice and
    the centre: each pick is the point farthest from those before it.

    >>> spread(5, 2)[:, 0].tolist()
    [0.0, 0.25, 0.5, 0.75, 1.0]
    """
    centre = np.full((1, objectives), 1 / objectives)
    if count == 1 or objectives == 1:
        return centre.repeat(count, axis=0)
    divisions = next(n for n in itertools.count(1) if math.comb(n + objectives - 1, n) >= count)
    points = lattice(divisions, objectives)
    if len(points) == count:
        return points
    points = np.concatenate([points, centre])
    picked = [*np.flatnonzero(points.max(axis=1) == 1), len(points) - 1]
    distance = np.linalg.norm(points[:, None] - points[picked], axis=-1).min(axis=1)
    while len(picked) < count:
        picked.append(distance.round(9).argmax())
        distance = np.minimum(distance, np.linalg.norm(points - points[picked[-1]], axis=1))
    return points[sorted(picked[:count])]
