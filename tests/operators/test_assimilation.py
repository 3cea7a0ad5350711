import math
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mojax
from mojax.operators.assimilation import Assimilation
from mojax.population import Context, Member, Population

choose_parents = jax.jit(mojax.choose_parents)


def algorithm_2(returns, preferences):
    """Policy transfer in plain Python, with exact arithmetic."""

    def dominates(a, b):
        return all(x >= y for x, y in zip(a, b, strict=True)) and a != b

    def distance(a, b):
        return sum((x - y) ** 2 for x, y in zip(a, b, strict=True))

    finite = [i for i, row in enumerate(returns) if all(map(math.isfinite, row))]
    best = [i for i in finite if not any(dominates(returns[j], returns[i]) for j in finite)]
    centre = [Fraction(1, len(returns[0]))] * len(returns[0])
    parents = []
    for i, own in enumerate(preferences):
        ranks = [(distance(own, preferences[j]), distance(centre, preferences[j]), j) for j in best]
        parents.append(i if i in best or not best else min(ranks)[-1])
    return parents


@st.composite
def populations(draw):
    members, objectives = draw(st.sampled_from([(1, 2), (7, 1), (8, 2), (8, 3), (12, 5)]))
    grid = draw(st.sampled_from([4, 10, 50]))
    value = st.sampled_from([0, 1, 2, 3] * 4 + [math.nan, math.inf, -math.inf])
    returns, preferences = [], []
    for _ in range(members):
        returns.append([draw(value) for _ in range(objectives)])
        cuts = sorted(draw(st.integers(0, grid)) for _ in range(objectives - 1))
        preferences.append([Fraction(int(n), grid) for n in np.diff([0, *cuts, grid])])
    return returns, preferences


@settings(max_examples=500)
@given(populations())
def test_agrees_with_a_plain_reading_of_algorithm_2(population):
    parents = choose_parents(*(np.array(rows, "float32") for rows in population))
    assert parents.tolist() == algorithm_2(*population)


def test_the_papers_example_takes_the_nearest_preference():
    preferences = [[10, 90], [20, 80], [70, 30], [50, 50]]
    parents = mojax.choose_parents([[0, 0], [1, 3], [3, 1], [2, 2]], preferences)
    assert parents.tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize("unit", [1, 0.01])
def test_the_papers_tie_goes_towards_the_centre(unit):
    preferences = unit * np.array([[5, 95], [10, 90], [15, 85]])
    assert mojax.choose_parents([[1, 3], [0, 0], [3, 1]], preferences).tolist() == [0, 2, 2]


@pytest.mark.parametrize("returns", [[[0, 2], [1, 1], [2, 0]], [[1, 1]] * 3, [[np.nan, 1]] * 3])
def test_nothing_changes_without_both_a_donor_and_a_taker(returns):
    assert mojax.choose_parents(returns, [[0, 1], [0.5, 0.5], [1, 0]]).tolist() == [0, 1, 2]


def test_transfers_come_at_each_quarter_and_move_only_the_agent():
    preferences = jnp.array([[0.0, 1], [1, 0]])
    members = Member(
        jnp.array([10, 20]), jnp.array([1, 2]), preferences, preferences, jnp.arange(2)
    )
    returns = jnp.array([[[0.0, 0]], [[1, 1]]])
    scored = Population(members, preferences[:, None], returns, members.index, {})
    unscored = scored.replace(probe_returns=returns * jnp.nan)
    after = [
        Assimilation(sections=4).step(
            None, None, scored if g else unscored, Context(g, 20, None, None, None)
        )[1]
        for g in range(20)
    ]
    assert [g for g in range(20) if after[g].members.agent.tolist() == [20, 20]] == [5, 10, 15]
    assert after[5].members.worker.tolist() == [1, 2]
    assert after[5].members.preference.tolist() == preferences.tolist()


def test_it_rescues_a_stuck_member_in_a_loop_of_ones_own():
    weights = jnp.array([[0.1, 0.9], [0.3, 0.7], [0.9, 0.1]])
    optimizer = optax.adam(0.05)

    def returns(x):
        return jnp.exp(-((x - jnp.array([1.0, 0.0])) ** 2))

    def improve(agent, weights):
        x, state = agent
        update, state = optimizer.update(jax.grad(lambda x: -weights @ returns(x))(x), state)
        return x + update, state

    def train(assimilate):
        def generation(agents, _):
            agents = jax.lax.fori_loop(0, 50, lambda _, a: jax.vmap(improve)(a, weights), agents)
            parents = mojax.choose_parents(jax.vmap(returns)(agents[0]), weights)
            return mojax.gather(agents, parents) if assimilate else agents, None

        start = jnp.array([30.0, 0.5, 0.5])  # the first member is too far out to feel a gradient
        return jax.lax.scan(generation, (start, jax.vmap(optimizer.init)(start)), length=4)[0][0]

    grid = jnp.linspace(0, 1, 1001)
    best = grid[(jax.vmap(returns)(grid) @ weights.T).argmax(axis=0)]
    assert train(assimilate=False)[0] == 30
    np.testing.assert_allclose(train(assimilate=True), best, atol=0.01)
