import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial import HalfspaceIntersection

from mojax.operators.sliding import Sliding
from mojax.operators.support import LinearSupport, corner_weights
from mojax.population import Context, Member, Population

KEY = jax.random.key(0)


@pytest.mark.parametrize("objectives", [2, 3])
@pytest.mark.parametrize("seed", range(4))
def test_corner_weights_are_qhulls_vertices(objectives, seed):
    points = np.abs(np.random.default_rng(seed).normal(size=(9, objectives)))
    points = points / np.linalg.norm(points, axis=1, keepdims=True) - 0.5
    points[0] -= 0.3  # dominated
    free, known = objectives - 1, points[:-1]
    # Over (w_1 .. w_free, u): w · v <= u, w >= 0, Σ w <= 1, and a lid at u = 9.
    halfspaces = [
        np.c_[known[:, :-1] - known[:, -1:], -np.ones(8), known[:, -1]],
        -np.eye(free, free + 2),
        [[*np.ones(free), 0, -1], [*np.zeros(free), 1, -9]],
    ]
    inside = np.array([*[1 / objectives] * free, 5])
    vertices = HalfspaceIntersection(np.vstack(halfspaces), inside).intersections
    expected = vertices[vertices[:, -1] < 8, :-1]

    weights, found = jax.jit(corner_weights)(1000 * points, np.arange(9) < 8)
    distances = np.abs(weights[found, None, :-1] - expected).max(axis=-1)
    assert distances.min(axis=0).max() < 1e-3 > distances.min(axis=1).max()
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)


def population(preferences, probes):
    index = jnp.arange(len(preferences))
    members = Member(None, None, jnp.array(preferences), jnp.array(preferences), index)
    return Population(members, probes, probes + jnp.nan, index, {"reward_scale": jnp.array([2, 1])})


def test_corners_are_tried_and_the_one_that_gains_most_is_trained_on():
    operator, behind = LinearSupport(top_weights=1), jnp.array([[0.9, 0.1], [0.2, 0.8]])
    context = Context(1, 9, jnp.array([[6.0, 0], [0, 1]]), jnp.ones(2, bool), behind)
    state, tried = operator.init(population([[0.5, 0.5]], jnp.full((1, 3, 2), 0.5)))
    state, tried = jax.jit(operator.step)(KEY, state, tried, context)
    probes = tried.shared["probes"]
    assert sorted(probes[0, :, 0].tolist()) == pytest.approx([0, 0.25, 1])

    # In the learner's units, (4, 0.9) gains 0.425 at the inner corner and (6.2, 0) 0.1 at the end.
    tried = tried.replace(probes=probes, probe_returns=jnp.array([[[4, 0.9], [6.2, 0], [0, 1]]]))
    support = jax.jit(operator.step)(KEY, state, tried, context)[1].shared["support"]
    weights, counts = np.unique(support[:, 0].round(4), return_counts=True)
    assert weights.tolist() == pytest.approx([0, 0.2, 0.25, 0.9, 1])
    assert counts[2] == 0.4 * len(support)


@pytest.mark.parametrize(
    ("finished", "expected"), [(1, [0, 0.5, 1]), (5, [0.25, 0.75, 1]), (9, [0.5, 1, 1])]
)
def test_pfas_weights_slide_by_one_step_of_the_grid(finished, expected):
    start = population([[0, 1], [0.5, 0.5], [1, 0]], jnp.zeros((3, 1, 2)))
    slid = Sliding(warmup_share=0.2).step(KEY, None, start, Context(finished, 10, *[None] * 3))[1]
    np.testing.assert_allclose(
        slid.members.weights, np.c_[expected, np.subtract(1, expected)], atol=1e-6
    )
