import gymnasium
import jax
import mo_gymnasium
import numpy as np
import pytest

import mojax_envs

KEY = jax.random.key(0)
ORIGINALS = {
    "hopper-2d": "Hopper-v5",
    "walker-2d": "Walker2d-v5",
    "halfcheetah-2d": "HalfCheetah-v5",
    "ant-2d": "Ant-v5",
}


def one_step_each(name, physics, steps):
    """Gymnasium's outcomes of noisy, rhythmic actions, and ours from the same states."""
    ours = mojax_envs.make(name, physics=physics)
    theirs = mo_gymnasium.make(ORIGINALS.get(name, name)).unwrapped
    random, blank, rows = np.random.default_rng(0), ours.reset(KEY)[0], []
    theirs.reset(seed=0)
    phases = random.uniform(0, 6, theirs.action_space.shape)
    for time in range(steps):
        position, velocity = (x.astype("float32") for x in (theirs.data.qpos, theirs.data.qvel))
        theirs.set_state(position, velocity)
        place = (
            theirs.data.xpos[1, :2].astype("float32") if "ant" in name else position[:2] * [1, 0]
        )
        action = np.tanh(np.sin(time / 3 + phases) + random.normal(size=phases.shape), dtype="f")
        state = blank._replace(position=position, velocity=velocity, place=place)
        observation, reward, terminated, _, info = theirs.step(action)
        rows.append((state, action, observation, terminated, reward, info["x_velocity"]))
        if terminated:
            theirs.reset()
    state, action, *expected = jax.tree.map(lambda *parts: np.stack(parts), *rows)
    return jax.jit(jax.vmap(ours.step, (None, 0, 0)))(KEY, state, action)[1], expected


@pytest.mark.parametrize("name", ORIGINALS)
def test_native_mujoco_gives_gymnasiums_step(name):
    ours, (observation, terminated, _, speed) = one_step_each(name, "mujoco", 600)
    np.testing.assert_allclose(ours.observation, observation, atol=1e-4)
    np.testing.assert_array_equal(ours.terminated, terminated)
    np.testing.assert_allclose(
        ours.reward[:, 0], (1.1 if "cheetah" in name else 1) * speed, atol=1e-3
    )
    assert terminated.any() == ("cheetah" not in name)


@pytest.mark.parametrize("name", [name for name in mojax_envs.TASKS if name.endswith("-v5")])
def test_a_port_gives_mo_gymnasiums_step(name):
    ours, (observation, terminated, reward, _) = one_step_each(name, "mujoco", 600)
    np.testing.assert_allclose(ours.observation, observation, atol=1e-4)
    np.testing.assert_allclose(ours.reward, reward, atol=1e-3)
    np.testing.assert_array_equal(ours.terminated, terminated)


@pytest.mark.parametrize("name", ["hopper-2d", "ant-2d"])
def test_mjx_gives_gymnasiums_step(name):
    ours, (observation, terminated, *_) = one_step_each(name, "mjx", 60)
    np.testing.assert_allclose(ours.observation, observation, atol=5e-3)
    np.testing.assert_array_equal(ours.terminated, terminated)


@pytest.mark.parametrize("name", ORIGINALS)
def test_starts_are_spread_as_gymnasiums(name):
    theirs = gymnasium.make(ORIGINALS[name])
    expected = np.stack([theirs.reset(seed=seed)[0] for seed in range(500)])
    ours = jax.vmap(mojax_envs.make(name, physics="mujoco").reset)(jax.random.split(KEY, 500))[1]
    np.testing.assert_allclose(ours.std(axis=0), expected.std(axis=0), rtol=0.15)
    assert (np.abs(ours.mean(axis=0) - expected.mean(axis=0)) <= expected.std(axis=0) / 4).all()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("hopper-2d", {"energy": -1.5 * 0.14}),
        ("hopper-3d", {"energy": -1.5 * 0.14}),
        ("hopper-5d", {"thigh_energy": -0.015, "foot_energy": -0.135, "alive": 1}),
        ("halfcheetah-2d", {"energy": -0.7 * 0.91}),
        ("walker-2d", {"energy": -0.91}),
        ("ant-2d", {"energy": -0.5 * 2.04}),
        ("ant-3d", {"alive": 1, "energy": -0.5 * 2.04}),
    ],
)
def test_rewards_are_as_named(name, expected):
    env = mojax_envs.make(name, physics="mujoco")
    action = np.arange(1, 1 + env.spec.action_space.size, dtype="float32") / 10
    timestep = env.step(KEY, env.reset(KEY)[0], action)[1]
    rewards = dict(zip(env.spec.objectives, timestep.reward.tolist(), strict=True))
    if "height" in rewards:
        expected = expected | {"height": 15 * (timestep.observation[0].item() - 1.25)}
    assert {name: rewards[name] for name in expected} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("name", "original"), [("hopper-2d", "hopper"), ("ant-2d", "ant")])
@pytest.mark.filterwarnings("ignore")
def test_on_brax_a_step_is_that_of_braxs_own_task(name, original):
    from brax import envs

    ours, theirs = mojax_envs.make(name), envs.get_environment(original, backend="spring")
    before, action = jax.jit(theirs.reset)(KEY), np.full(theirs.action_size, 0.5, "float32")
    after, timestep = (
        jax.jit(theirs.step)(before, action),
        ours.step(KEY, before.pipeline_state, action)[1],
    )
    np.testing.assert_allclose(timestep.observation, after.obs, atol=1e-4)
    np.testing.assert_allclose(timestep.reward[0], after.metrics["x_velocity"], atol=1e-4)


def test_a_non_finite_action_spoils_only_its_own_robot_and_leaves_no_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = mojax_envs.make("hopper-2d", physics="mujoco")
    actions = np.array([[0, 0, 0], [0, np.nan, 0]], "float32")
    seen = jax.vmap(env.step, (None, None, 0))(KEY, env.reset(KEY)[0], actions)[1].observation
    assert np.isfinite(seen).all(axis=1).tolist() == [True, False]
    assert not list(tmp_path.iterdir())
