import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mojax import InputError, indicators


def inclusion_exclusion(points):
    subsets = (c for n in range(len(points)) for c in itertools.combinations(points, n + 1))
    return sum((-1) ** (len(c) + 1) * np.min(c, axis=0).clip(0).prod() for c in subsets)


@given(
    arrays(
        float,
        st.tuples(st.integers(0, 6), st.integers(1, 6)),
        elements=st.integers(-1, 5),
        fill=st.nothing(),
    )
)
def test_hypervolume_agrees_with_inclusion_exclusion(points):
    reference = np.arange(points.shape[1]) - 3.0
    volume = indicators.hypervolume(points + reference, reference)
    assert volume == pytest.approx(inclusion_exclusion(points))


def test_the_estimate_for_many_objectives_is_close_in_any_units():
    points = np.random.default_rng(0).uniform(0.3, 1, (8, 8)) * np.logspace(-3, 4, 8)
    volume = indicators.hypervolume(points, np.zeros(8))
    assert volume == pytest.approx(inclusion_exclusion(points), rel=0.01)


def test_expected_utility_tends_to_the_integral():
    # The mean of max(w, 1 - w) over [0, 1] is 3/4.
    assert indicators.expected_utility([[1, 0], [0, 1]]) == pytest.approx(0.75, abs=0.005)
    assert indicators.expected_utility([[3], [7]]) == 7


def test_a_front_does_not_beat_itself():
    front = np.array([[1, 0], [0, 1]])
    assert indicators.episodic_dominance(front, front) == 0
    assert indicators.episodic_dominance(front + 0.1, front) == 1


def test_dominated_and_repeated_points_change_nothing():
    front, exact = [[0, 3], [1, 2], [3, 0]], [[0.5, 0.5]]
    padded = [*front, [0.5, 0.5], [1, 2]]
    assert indicators.sparsity(padded) == 5
    assert indicators.inverted_generational_distance(padded, exact) == pytest.approx(2.5**0.5)


@pytest.mark.parametrize(
    ("returns", "reference", "message"),
    [
        ([[1, 2]], [0, 0, 0], "3 objectives, not 2"),
        ([1, 2], [0, 0], "shape"),
        ([[1, np.nan]], [0, 0], "finite"),
    ],
)
def test_bad_input_is_named(returns, reference, message):
    with pytest.raises(InputError, match=message):
        indicators.hypervolume(returns, reference)


def test_a_quick_hypervolume_of_a_large_front_is_close_to_the_exact_one():
    points = np.abs(np.random.default_rng(0).normal(size=(300, 6)))
    points *= np.array([1, 10, 100, 1, 1, 1]) / np.linalg.norm(points, axis=1, keepdims=True)
    exact, quick = (
        indicators.hypervolume(points, np.zeros(6), quick=quick) for quick in (False, True)
    )
    assert exact != quick == pytest.approx(exact, rel=0.01)
