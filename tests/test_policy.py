import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mojax
from mojax.networks import MLP, Actor


@pytest.fixture(scope="module")
def policy():
    """Point i always acts i. The last row is padding that would win if it were used."""
    actor = Actor((2,), mojax.Box(-10, 10, (1,)), MLP((4,), "tanh"))
    stack = jax.vmap(actor.init)(jax.random.split(jax.random.key(0), 4))
    stack["parameters"]["bias"] = jnp.arange(4.0)[:, None] / 10
    returns = jnp.array([[1.0, -10], [5, -100], [6, -1000], [99, 0]])
    rows = mojax.Front(returns, 0 * returns, 0 * returns)
    return mojax.Policy(actor, ("speed", "energy"), stack, jnp.arange(4), rows, jnp.arange(4) < 3)


@pytest.mark.parametrize(
    ("preference", "row"), [([0, 1], 0), ([0.5, 0.5], 0), ([100, 1], 1), ([1, 0], 2)]
)
def test_a_preference_is_linear_weights_on_the_tasks_units(policy, preference, row):
    assert policy.act([0.3, 0.4], preference).tolist() == pytest.approx([row])
    assert jax.jit(policy.act)(np.zeros(2), jnp.array(preference)).tolist() == pytest.approx([row])


def test_observations_and_preferences_broadcast(policy):
    actions = policy.act(np.zeros((300, 1, 2)), [[0, 1], [1, 0]])
    np.testing.assert_allclose(actions, np.broadcast_to([[0], [2]], (300, 2, 1)))


def test_points_are_rows_of_the_front(policy):
    assert [policy.point(i)(np.zeros(2)).item() for i in (0, 1, -1)] == pytest.approx([0, 1, 2])
    assert jax.jit(lambda i: policy.point(i)(jnp.zeros((5, 2))))(1).shape == (5, 1)
    with pytest.raises(IndexError):
        policy.point(3)


def test_select_keeps_to_the_floors(policy):
    assert policy.select(maximize="speed") == 2
    assert policy.select(maximize="speed", at_least={"energy": -300}) == 1
    with pytest.raises(mojax.InputError, match="the best reach energy -10"):
        policy.select(maximize="speed", at_least={"energy": 0})
    with pytest.raises(mojax.InputError, match="did you mean 'speed'"):
        policy.select(maximize="Speed")


@pytest.mark.parametrize(
    ("observation", "preference", "message"),
    [
        ([0, 0, 0], [1, 0], "observations of shape"),
        ([0, 0], [1, 0, 0], "a weight for each"),
        ([0, 0], [1, -1], "non-negative"),
        ([0, 0], [0, 0], "not all zero"),
        (np.zeros((3, 2)), np.ones((4, 2)), "does not match"),
    ],
)
def test_bad_input_is_named(policy, observation, preference, message):
    with pytest.raises(mojax.InputError, match=message):
        policy.act(observation, preference)


def test_take_keeps_the_chosen_points_and_index_names_the_one_that_acts(policy):
    assert policy.index([[0, 1], [100, 1], [1, 0]]).tolist() == [0, 1, 2]
    few = policy.take([-1, 0])
    assert few.front.returns.tolist() == [[6, -1000], [1, -10]]
    assert few.act(np.zeros((2, 2)), [[1, 0], [0, 1]]).ravel().tolist() == pytest.approx([2, 0])
    assert few.act(np.zeros((2, 2)), [[1, 0], [2, 0]]).ravel().tolist() == pytest.approx([2, 2])
