import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import TINY, Targets, assert_close

import mojax
from mojax.sharding import map_members, population_mesh


@pytest.mark.parametrize("count", [1, 2, 5, 12])
@pytest.mark.parametrize("environments", [1, 10, 1000])
def test_any_population_size_maps_like_vmap(count, environments):
    def shift(members):
        def add(own, common):
            return own[0] + common, own[1]

        empty = jnp.zeros((count, 0))
        return map_members(add, (members, empty), 10, population_mesh(), environments)[0]

    np.testing.assert_array_equal(jax.jit(shift)(np.arange(count)), np.arange(count) + 10)


def test_members_are_split_over_the_devices():
    state = mojax.make("mo-vmpo", Targets(), **TINY | {"members": 4}).init(jax.random.key(0))
    for leaf in jax.tree.leaves(state.population.members):
        assert [len(shard.data) for shard in leaf.addressable_shards] == [2, 2]


def test_one_device_and_two_agree_on_an_uneven_population():
    trainer, key = mojax.make("assimilation", Targets(), **TINY), jax.random.key(0)
    alone = jax.make_mesh((1,), ("any",), devices=jax.devices()[:1])
    assert_close(mojax.train(trainer, key, alone), mojax.train(trainer, key))
