import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mojax.preferences import spread


@given(st.integers(1, 80), st.integers(2, 8))
def test_spread_gives_distinct_points_of_the_simplex_with_its_corners(count, objectives):
    points = spread(count, objectives)
    assert len(np.unique(points, axis=0)) == count
    assert points.min() >= 0
    np.testing.assert_allclose(points.sum(axis=1), 1)
    if count >= objectives:
        np.testing.assert_array_equal(points.max(axis=0), 1)


def test_the_papers_51_members_are_a_grid_of_two_percent():
    np.testing.assert_allclose(spread(51, 2)[:, 0], np.arange(51) * 0.02)
