import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mojax
import mojax_envs
from mojax.indicators import hypervolume

KEY = jax.random.key(0)


def play(env, act):
    """Returns one episode's discounted return by objective."""
    (state, observation), total, step = env.reset(KEY), 0, jax.jit(env.step)
    for time in range(env.spec.horizon):
        state, timestep = step(jax.random.fold_in(KEY, time), state, act(time, observation))
        observation = timestep.observation
        total += env.spec.return_discount**time * np.asarray(timestep.reward, float)
        if timestep.terminated:
            break
    return dict(zip(env.spec.objectives, total, strict=True))


@pytest.mark.parametrize(
    ("name", "volume", "tolerance"),
    [
        ("drag-runner", 12_908, 2e-4),
        ("three-levers", 2_770, 5e-3),
        ("deep-sea-treasure-v0", 854.850, 1e-6),
        ("deep-sea-treasure-concave-v0", 1155, 1e-9),
        ("fruit-tree-v0", 9302.378, 1e-7),
    ],
)
def test_exact_fronts_have_the_known_hypervolume(name, volume, tolerance):
    spec = mojax_envs.make(name).spec
    assert hypervolume(spec.exact_front(), spec.reference_point) == pytest.approx(volume, tolerance)


@pytest.mark.parametrize("effort", [0, 0.25, 0.5, 1, 5])
def test_a_policy_reaches_the_runners_front(effort):
    env = mojax_envs.make("drag-runner")
    earned = play(env, lambda time, _: np.full(2, min(1, effort * (1 - 0.8 ** (100 - time)))))
    distances = np.abs(env.spec.exact_front() - [earned["speed"], earned["energy"]]).max(axis=1)
    assert distances.min() < 1e-3


def test_a_policy_reaches_the_levers_front():
    env, weights = mojax_envs.make("three-levers"), np.array([0.5, 0.3, 0.2])
    earned = play(env, lambda _, signs: signs * weights)
    assert earned == pytest.approx({"first": 3.1, "second": 1.1, "third": 0.1}, abs=1e-5)
    assert np.abs(env.spec.exact_front() - list(earned.values())).max(axis=1).min() < 1e-5


@pytest.mark.parametrize("depth", [5, 6, 7])
def test_a_policy_reaches_each_fruit(depth):
    env = mojax_envs.make("fruit-tree-v0", depth=depth)
    for leaf, point in enumerate(env.spec.exact_front()):
        earned = play(env, lambda time, _, leaf=leaf: leaf >> depth - 1 - time & 1)
        assert list(earned.values()) == pytest.approx(point)


def test_the_gatherers_front_is_that_of_eight_routes():
    env, found = mojax_envs.make("resource-gathering-v0"), []
    routes = ["uurrudddll", "uuluurlddrdd", "uuuudddd", "uuluurdddd", "uurruulldddd"]
    routes += ["uurruulllddrdd", "uuluurlddrrrudddll", "uurrudllluurdddd"]
    steps = jax.jit(jax.vmap(env.step, (0, 0, None)))
    for route in routes:
        (state, _), alive, total = jax.vmap(env.reset)(jax.random.split(KEY, 40_000)), True, 0
        for time, move in enumerate(route):
            keys = jax.random.split(jax.random.fold_in(KEY, time), len(state))
            state, timestep = steps(keys, state, "udlr".index(move))
            total += 0.9**time * (np.asarray(timestep.reward).T * alive).mean(axis=1)
            alive &= ~np.asarray(timestep.terminated)
        found.append(total)
    distances = np.abs(env.spec.exact_front()[:, None] - found).max(axis=-1)
    assert distances.shape == (8, 8)
    assert distances.min(axis=0).max() < 3e-3 > distances.min(axis=1).max()
    assert found[0] == pytest.approx([0, 0, 0.9**9])
    assert env.spec.objectives == ("safety", "gold", "gem")


@pytest.mark.parametrize("name", ["deep-sea-treasure-v0", "deep-sea-treasure-concave-v0"])
def test_a_policy_reaches_each_treasure(name):
    env = mojax_envs.make(name)
    for column, point in enumerate(env.spec.exact_front()):
        earned = play(env, lambda time, _, column=column: 3 if time < column else 1)
        assert [earned["treasure"], earned["time"]] == pytest.approx(point)


def test_the_pendulums_rewards_are_as_named():
    env = mojax_envs.make("pendulum")
    state = env.reset(KEY)[0].replace(theta=jnp.float32(2 * np.pi + 0.5), theta_dot=jnp.float32(2))
    reward = env.step(KEY, state, jnp.array([1.5]))[1].reward
    assert dict(zip(env.spec.objectives, reward.tolist(), strict=True)) == pytest.approx(
        {"upright": -(0.25 + 0.4), "energy": -2.25}, abs=1e-5
    )
    assert (env.spec.horizon, env.spec.action_space) == (200, mojax.Box(-2, 2, (1,)))


@pytest.mark.parametrize(
    ("moves", "treasure", "time"),
    [
        ([(1, 0)], 0.7, -1),
        ([(0.4, 1), (1, 0), (0.3, 0.3)], 8.2, -3),  # 0.42 from its centre
        ([(1, 1), (1, 1), (1, 1), (1, 1)], 15.1, -4),
        ([(1, 0.6), (1, -0.2)], -10, -2),
        (
            [(-1, 1), (1, -5), (0, 0)],
            0.7,
            -2,
        ),  # an axis stays put at the edge, and moves are clipped
        ([(0, 0)] * 50, 0, -50),
    ],
)
def test_the_continuous_submarine_earns_what_the_map_says(moves, treasure, time):
    earned = play(mojax_envs.make("dst-2d"), lambda now, _: np.array(moves[now], "float32"))
    assert earned == pytest.approx({"treasure": treasure, "time": time})


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("hopper2d", {}, "did you mean 'hopper-2d'"),
        ("hopper-2d", {"physics": "bullet"}, "unknown physics"),
        ("mo-hopper-v5", {"physics": "brax"}, "choose from mujoco, mjx"),
        ("fruit-tree-v0", {"depth": 9}, "choose from 5, 6, 7"),
        ("lunar-lander", {"engine_noise": "off"}, "true or false"),
        ("pendulum", {"physics": "brax"}, "unexpected keyword argument 'physics'"),
        ("missing.py:task", {}, "no file missing.py"),
        ("no_such_module:task", {}, "cannot import"),
        ("toys:count", {}, "did you mean 'counter'"),
        ("toys:counter", {}, "missing a required argument: 'horizon'"),
    ],
)
def test_a_bad_name_or_option_is_refused(name, options, message):
    with pytest.raises(mojax.InputError, match=message):
        mojax_envs.make(name, **options)
