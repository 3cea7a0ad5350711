import jax
import jax.numpy as jnp
import moocore
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mojax import pareto

clouds = arrays(
    "float32", st.sampled_from([(9, 2), (9, 4)]), elements=st.integers(0, 4), fill=st.nothing()
)
thin = jax.jit(pareto.thin, static_argnums=2)


@given(clouds)
def test_nondominated_agrees_with_moocore(points):
    expected = moocore.is_nondominated(points, maximise=True, keep_weakly=True)
    np.testing.assert_array_equal(pareto.nondominated(points), expected)


@given(clouds)
def test_front_has_each_best_point_once(points):
    expected = moocore.filter_dominated(points, maximise=True)
    assert sorted(points[pareto.front(points)].tolist()) == sorted(expected.tolist())


def test_masked_and_non_finite_points_dominate_nothing():
    points = jnp.array([[1, 1], [5, 5], [jnp.inf, 9], [jnp.nan, 9]])
    among = jnp.array([True, False, True, True])
    assert pareto.nondominated(points, among).tolist() == [True, False, False, False]


@given(clouds)
def test_thinning_to_more_than_there_are_keeps_the_front(points):
    rows, real = thin(points, np.ones(9, bool), 12)
    assert sorted(rows[real].tolist()) == np.flatnonzero(pareto.front(points)).tolist()


def test_thinning_keeps_the_ends_and_the_middle_in_any_units():
    x = np.array([0, 1, 2, 3, 50, 97, 98, 99, 100], "float32")
    for unit in (1e-6, 1, 1e6):
        rows, _ = thin(np.stack([x, -unit * x], axis=1), np.ones(9, bool), 3)
        assert sorted(x[rows]) == [0, 50, 100]
