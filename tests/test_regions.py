import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Targets

import mojax
from mojax.preferences import spread
from mojax.regions import Region

CENTRE = jnp.array([0.75, 0.25])


def test_a_region_is_the_simplex_shrunk_towards_its_centre():
    region = Region(radius=0.2, final_preferences=3)
    np.testing.assert_allclose(region.sweep(CENTRE)[:, 0], [0.6, 0.7, 0.8], atol=1e-6)
    drawn = region.sample(jax.random.key(0), CENTRE, (20_000,))
    np.testing.assert_allclose(
        np.percentile(drawn[:, 0], [0, 25, 100]), [0.6, 0.65, 0.8], atol=3e-3
    )
    asked = jnp.array([[0, 1], [0.65, 0.35], [1, 0]])
    np.testing.assert_allclose(region.nearest(CENTRE, asked)[:, 0], [0.6, 0.65, 0.8], atol=1e-6)


def test_probes_go_round_the_whole_sweep():
    region = Region(selection_preferences=2, final_preferences=10)
    probed = np.concatenate([region.probes(CENTRE, generation) for generation in range(8)])
    np.testing.assert_array_equal(np.unique(probed, axis=0), region.sweep(CENTRE))


@pytest.mark.parametrize(
    ("members", "objectives"), [(1, 2), (4, 2), (9, 2), (4, 3), (13, 3), (6, 6)]
)
def test_default_regions_cover_the_simplex(members, objectives):
    env = Targets(tuple("abcdef"[:objectives]))
    radius = mojax.make("pensieve-population", env, members=members).learner.region.radius
    asked = np.random.default_rng(0).dirichlet(np.ones(objectives), (2000, 1))
    assert (asked >= (1 - radius) * spread(members, objectives)).all(axis=-1).any(axis=-1).all()
