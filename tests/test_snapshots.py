"""The snapshot buffer on its own, with critics that are not mojax's."""

import collections

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mojax
from mojax import Snapshots


def critic(parameters, actions, candidate):
    return jnp.sin(actions @ parameters["a"] + candidate @ parameters["w"]) - 2


@settings(max_examples=20)
@given(st.integers(1, 3), st.lists(st.booleans(), max_size=8))
def test_the_ring_is_first_in_first_out(slots, pushes):
    ring, expected = Snapshots.empty(0, slots), collections.deque(maxlen=slots)
    for number, when in enumerate(pushes, 1):
        ring = ring.push(number, when)
        expected.extend([number] * when)
    assert sorted(ring.stack[ring.filled].tolist()) == list(expected)


@pytest.mark.parametrize(("slots", "batch"), [(1, 5), (3, 21), (4, 1), (4, 37), (12, 9)])
@settings(max_examples=6)
@given(seed=st.integers(0, 99), share=st.floats(0.01, 1))
def test_value_winner_and_gradient_are_those_of_a_plain_loop(slots, batch, seed, share):
    """Values are negative, so an empty slot, which gives -2, would often win."""
    random = np.random.default_rng(seed)
    draw = lambda *shape: random.normal(size=shape).astype("float32")  # noqa: E731
    critics = [{"a": draw(3, 2), "w": draw(2, 2)} for _ in range(int(np.ceil(share * slots)))]
    ring = Snapshots.empty(critics[0], slots)
    for parameters in critics:
        ring = ring.push(parameters)
    actions, weights, candidates = draw(batch, 3), np.abs(draw(batch, 2)), draw(3, batch, 2)

    def looped(actions):
        pairs = [(parameters, other) for parameters in critics for other in candidates]
        utilities = jnp.stack([(critic(p, actions, w) * weights).sum(axis=1) for p, w in pairs])
        return utilities.max(axis=0).sum(), utilities.argmax(axis=0)

    (total, winners), gradient = jax.value_and_grad(looped, has_aux=True)(actions)
    (ours, best), our_gradient = indexed(actions, ring, weights, candidates)
    np.testing.assert_array_equal(3 * best.slot + best.candidate, winners)
    np.testing.assert_allclose(ours, total, rtol=1e-5)
    np.testing.assert_allclose(our_gradient, gradient, atol=1e-5)


@jax.jit
def indexed(actions, ring, weights, candidates):
    def total(actions):
        best = mojax.indexed_max(ring, critic, actions, weights, candidates)
        return best.utility.sum(), best

    return jax.value_and_grad(total, has_aux=True)(actions)


@pytest.mark.parametrize("slots", [2, 5])
def test_a_broken_critic_never_wins_and_leaves_gradients_finite(slots):
    good = {"a": jnp.ones((3, 2)), "w": jnp.ones((2, 2))}
    ring = Snapshots.empty(good, slots).push(jax.tree.map(lambda x: x * jnp.nan, good)).push(good)
    (_, best), gradient = indexed(jnp.ones((5, 3)), ring, jnp.ones((5, 2)), jnp.ones((3, 5, 2)))
    assert best.slot.tolist() == [1] * 5
    assert np.isfinite(gradient).all()


def test_an_empty_buffer_has_no_value_and_wrong_shapes_are_named():
    ring, ones = (
        Snapshots.empty({"a": jnp.ones((3, 2)), "w": jnp.ones((2, 2))}, 2),
        jnp.ones((5, 2)),
    )
    assert indexed(jnp.ones((5, 3)), ring, ones, jnp.ones((3, 5, 2)))[0][0] == -np.inf
    with pytest.raises(mojax.InputError, match="candidates must have the shapes"):
        mojax.indexed_max(ring, critic, jnp.ones((5, 3)), ones, ones)
