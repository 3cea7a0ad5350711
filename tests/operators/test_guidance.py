"""PGMORL's fit against SciPy's, and its selection against a search with exact hypervolumes."""

import jax
import numpy as np
import pytest
from scipy.optimize import least_squares

from mojax.indicators import hypervolume, sparsity
from mojax.operators.guidance import best_by_direction, select
from mojax.operators.prediction import Records, fit, predict


def curve(parameters, weights):
    height, steepness, middle, offset = parameters
    growth = np.exp(steepness * (weights - middle))
    return height * (growth - 1) / (growth + 1) + offset


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_scipys_robust_one(seed):
    random = np.random.default_rng(seed)
    truth = random.uniform([0.2, 2, 0.2, -0.3], [0.6, 12, 0.8, 0.3])
    weights, trust = np.linspace(0, 1, 16), random.uniform(0.5, 1, 16)
    gains = curve(truth, weights) + 0.02 * random.normal(size=16)
    gains[seed + 3] += 1  # an outlier
    bounds = [0, 0.1, -5, -500], [np.ptp(gains), 20, 5, 500]
    theirs = least_squares(
        lambda p: trust * (curve(p, weights) - gains),
        truth,
        bounds=bounds,
        loss="soft_l1",
        f_scale=0.1,
    )
    ours = jax.jit(fit)(*(x.astype("float32") for x in (weights, gains, trust)))
    np.testing.assert_allclose(ours(weights), curve(theirs.x, weights), atol=0.02)


def test_a_prediction_rests_on_the_records_of_like_policies():
    weights = np.c_[np.linspace(0, 1, 8), np.linspace(1, 0, 8)]
    near, far = np.zeros((8, 2)), np.full((8, 2), 3.0)
    gains = np.vstack([0.2 * np.tanh(2 * weights - 1), -weights, np.full((8, 2), np.nan)])
    records = Records(np.vstack([near, far, near]), np.tile(weights, (3, 1)), gains)
    predicted = jax.jit(predict)(records, np.array([0.01, 0]), weights)
    np.testing.assert_allclose(predicted, gains[:8] + np.array([0.01, 0]), atol=5e-3)


@pytest.mark.parametrize("objectives", [2, 3])
@pytest.mark.parametrize("penalty", [0.0, 1.0, 20.0])
def test_each_pick_is_the_best_by_exact_hypervolume_and_sparsity(objectives, penalty):
    random, choose = np.random.default_rng(objectives), jax.jit(select, static_argnums=2)
    for _ in range(5):
        points = np.abs(random.normal(size=(46, objectives))).astype("float32")
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        front, candidates = points[:5], points[6:] * random.uniform(0.8, 1.15, (40, 1))
        candidates[7] = np.nan
        picks = choose((points[:6], np.arange(6) < 5), candidates, 4, penalty).tolist()
        for count, pick in enumerate(picks):
            joined = {
                n: np.vstack([front, candidates[n]]) for n in {*range(40)} - {7, *picks[:count]}
            }
            scores = {
                n: hypervolume(rows, np.zeros(objectives)) - penalty * sparsity(rows)
                for n, rows in joined.items()
            }
            assert scores[pick] == pytest.approx(max(scores.values()), abs=2e-3)
            front = joined[pick]


def test_each_direction_keeps_its_two_farthest_points():
    points = np.array([[0.1, 1], [0.1, 3], [0.2, 2], [1, 1], [np.nan, 9], [0.1, 0.5]])
    rows, kept = best_by_direction(points, bins=3)
    assert np.where(kept, rows, -1).tolist() == [1, 2, 3, -1, -1, -1]
