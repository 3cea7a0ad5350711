import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Targets, tiny

import mojax
from mojax.operators.assimilation import RegionalAssimilation
from mojax.operators.sharing import Sharing, nearest

NAN = float("nan")


@pytest.fixture(scope="module")
def population():
    population = tiny("pensieve-population", Targets()).init(jax.random.key(0)).population
    probes = jnp.array([[[0, 1], [0.2, 0.8]], [[0.4, 0.6], [0.6, 0.4]], [[0.8, 0.2], [1, 0]]])
    return population.replace(probes=probes)


def test_neighbours_are_the_nearest_others():
    table = nearest(jnp.asarray(mojax.preferences.spread(5, 2)), 2)
    assert table.tolist() == [[1, 2], [0, 2], [1, 3], [2, 4], [3, 2]]
    assert nearest(jnp.ones((1, 2)), 2).shape == (1, 0)


@pytest.mark.parametrize(
    ("middle", "scale", "parent", "ahead"),
    [
        ([[5, 8], [8, 5]], [1, 1], 1, [False, False]),
        ([[0, 0], [1, 1]], [1, 1], 2, [True, True]),  # both beat it, and the last does better
        ([[0, 0], [1, 1]], [10, 1], 0, [True, False]),  # unless the first objective counts for less
        ([[5, 8], [0, 0]], [1, 1], 1, [False, False]),  # beaten at only one of its preferences
        ([[NAN, NAN]] * 2, [1, 1], 2, [True, True]),
    ],
)
def test_a_member_is_judged_on_its_own_preferences(population, middle, scale, parent, ahead):
    returns = jnp.array([[[0, 9], [0, 9]], middle, [[11, 0], [11, 0]]], "float32")
    population = population.replace(probe_returns=returns).share(reward_scale=jnp.array(scale))
    assert RegionalAssimilation().parents(population).tolist() == [0, parent, 2]
    shared = Sharing().step(None, None, population, None)[1].shared
    assert shared["ahead"][1].tolist() == ahead
    for stacked, own in zip(
        *map(jax.tree.leaves, (shared["critics"].stack["critic"], population.members.agent.critic)),
        strict=True,
    ):
        np.testing.assert_array_equal(stacked, own)


def test_each_mechanism_can_be_switched_off():
    def train(**chosen):
        chosen |= {"steps": 10_000, "snapshot_margin": 0, "sections": 99, "radius": 1}
        trainer = tiny("pensieve-population", Targets(), **chosen)
        metrics = mojax.train(trainer, jax.random.key(0)).metrics
        return (metrics["parents"] != np.arange(3)).any(), metrics["critic_wins"][..., 1:].any()

    assert train(assimilate=False) == (False, True)
    assert train(share_critics=False) == (True, False)
