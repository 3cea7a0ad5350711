import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Targets, tiny

import mojax
from mojax.sharding import MEMBERS, map_members, population_mesh, run_mesh


@pytest.mark.parametrize("count", [1, 2, 5, 12])
@pytest.mark.parametrize("environments", [1, 10, 1000])
def test_any_population_size_maps_like_vmap(count, environments):
    def shift(members):
        def add(own, common):
            return own[0] + common, own[1]

        empty = jnp.zeros((count, 0))
        return map_members(add, (members, empty), 10, population_mesh(), environments)[0]

    np.testing.assert_array_equal(jax.jit(shift)(np.arange(count)), np.arange(count) + 10)


@pytest.mark.parametrize("members", [3, 4])
def test_environments_and_replay_are_split_over_the_devices_from_the_start(members):
    state = tiny("sac-grid", Targets(), members=members, steps=9999).init(jax.random.key(0))
    for leaf in jax.tree.leaves(
        [state.workers, state.population.members if members == 4 else None]
    ):
        assert [len(shard.data) for shard in leaf.addressable_shards] == [2, 2]


@pytest.mark.parametrize(
    ("members", "runs", "shape"), [(1, 4, (2, 1)), (5, 2, (2, 1)), (5, 3, (1, 2)), (1, 3, (1, 1))]
)
def test_runs_and_members_use_as_many_devices_as_they_can(members, runs, shape):
    assert run_mesh(None, members, runs).devices.shape == shape


def test_a_policy_that_was_trained_on_fewer_devices_can_be_evaluated():
    policy = mojax.run(tiny("conditioned-ppo", Targets()), progress=False).policy
    everywhere, at_home = (
        mojax.evaluate(jax.random.key(0), policy, Targets(), 4, mesh=mesh).returns
        for mesh in (None, population_mesh(members=1))
    )
    assert np.any(at_home)
    np.testing.assert_allclose(everywhere, at_home, atol=1e-4)


def test_the_points_of_a_front_are_shared_evenly_between_devices():
    class Where(Targets):
        def step(self, key, state, action):
            state, timestep = super().step(key, state, action)
            return state, timestep._replace(info={"device": jax.lax.axis_index(MEMBERS)})

    policy = mojax.run(tiny("conditioned-ppo", Targets()), progress=False).policy
    policy = policy.replace(valid=np.arange(len(policy.valid)) < 2)
    scores = mojax.evaluate(jax.random.key(0), policy, Where(), 1)
    assert (scores.info["device"][:2] / scores.info["episode_length"][:2]).tolist() == [0, 1]
