"""Default settings on a small budget, against exact fronts."""

import jax
import numpy as np
import pytest
from toys import rewarded

import mojax
import mojax_envs
from mojax.indicators import hypervolume

pytestmark = pytest.mark.usefixtures("optimized")


def front(env, method="assimilation", steps=3e6):
    result = mojax.train(mojax.make(method, env, steps=steps), jax.random.key(0))
    return result.policy.front.returns


def share(returns, spec):
    return hypervolume(returns, spec.reference_point) / hypervolume(
        spec.exact_front(), spec.reference_point
    )


@pytest.mark.parametrize("unit", [1, 1000])
def test_the_runners_front_is_found_and_evenly_covered_in_any_units(unit):
    env, units = mojax_envs.make("drag-runner"), np.array([unit, 1], "float32")
    returns, exact = (
        front(rewarded(env, lambda reward, _: reward * units)) / units,
        env.spec.exact_front(),
    )
    assert 0.95 < share(returns, env.spec) < 1
    scaled = np.vstack([exact[0], returns, exact[-1]]) / np.ptp(exact, axis=0)
    assert np.linalg.norm(np.diff(scaled, axis=0), axis=1).max() < 0.15


@pytest.mark.parametrize(
    ("name", "least"), [("deep-sea-treasure-v0", 0.95), ("three-levers", 0.92)]
)
def test_most_of_the_exact_hypervolume_is_found(name, least):
    env = mojax_envs.make(name)
    assert least < share(front(env), env.spec) < 1 + 1e-5


@pytest.mark.parametrize(
    ("method", "name", "least"),
    [("pensieve-population", "drag-runner", 0.95), ("q-pensieve", "three-levers", 0.92)],
)
def test_conditioned_agents_find_the_front_in_any_units(method, name, least):
    env = mojax_envs.make(name)
    units = np.append(1000, np.ones(len(env.spec.objectives) - 1)).astype("float32")
    returns = front(rewarded(env, lambda reward, _: reward * units), method, 150_000) / units
    assert least < share(returns, env.spec) < 1
