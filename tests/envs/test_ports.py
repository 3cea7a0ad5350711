"""The ports beside MO-Gymnasium's originals. The robots are in `test_robots`."""

import jax
import jax.numpy as jnp
import mo_gymnasium
import numpy as np
import pytest
from gymnasium.envs.box2d.lunar_lander import heuristic
from mo_gymnasium.envs.minecart import minecart
from scipy import stats

import mojax
import mojax_envs

KEY = jax.random.key(0)
PORTS = [name for name in mojax_envs.TASKS if name[-3:-1] == "-v"]
pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class Ours:
    """A mojax task with Gymnasium's interface."""

    def __init__(self, name, **options):
        self.env, self.time = mojax_envs.make(name, **options), 0
        self._step = jax.jit(
            lambda time, *rest: self.env.step(jax.random.fold_in(KEY, time), *rest)
        )

    def reset(self, seed):
        self.state, observation = self.env.reset(jax.random.key(seed))
        return np.asarray(observation), {}

    def step(self, action):
        self.time += 1
        self.state, timestep = self._step(self.time, self.state, action)
        return *map(np.asarray, timestep[:3]), False, timestep.info


def episode(env, seed, act, limit):
    """Rows of the observation, the reward and whether it ended."""
    observation, rows = env.reset(seed=seed)[0], []
    for time in range(limit):
        observation, reward, terminated, *_ = env.step(act(time, observation))
        rows.append([*observation, *reward, terminated])
        if terminated:
            break
    return np.array(rows)


@pytest.mark.parametrize("name", PORTS)
def test_spaces_and_time_limits_are_the_originals(name):
    ours, theirs = mojax_envs.make(name).spec, mo_gymnasium.make(name)
    space = theirs.action_space
    assert ours.action_space == (
        mojax.Discrete(space.n) if hasattr(space, "n") else mojax.Box(space.low, space.high)
    )
    assert ours.observation_shape == theirs.observation_space.shape
    assert len(ours.objectives) == theirs.unwrapped.reward_dim
    assert ours.horizon == (theirs.spec.max_episode_steps or theirs.unwrapped.tree_depth)


@pytest.mark.parametrize(
    ("name", "options", "unlike"),
    [
        ("deep-sea-treasure-v0", {}, []),
        ("deep-sea-treasure-concave-v0", {}, []),
        ("fruit-tree-v0", {"depth": 5}, []),
        ("fruit-tree-v0", {}, []),
        ("fruit-tree-v0", {"depth": 7}, []),
        ("minecart-v0", {}, [5, 6, 7, 8]),  # the ores are random
    ],
)
def test_random_actions_match_step_for_step(name, options, unlike, monkeypatch):
    ours, theirs = Ours(name, **options), mo_gymnasium.make(name, **options)
    random, size = np.random.default_rng(0), ours.env.spec.action_space.size
    if name == "minecart-v0":
        # Where the original misses a wall by 1e-17, its own rounding decides when the cart turns.
        monkeypatch.setattr(
            minecart, "clip", lambda x, low, high: round(min(max(x, low), high), 12)
        )
    for _ in range(150):
        actions = random.choice(size, 60, p=random.dirichlet(np.ones(size)))
        both = (episode(env, 0, lambda t, _, a=actions: a[t], 60) for env in (ours, theirs))
        np.testing.assert_allclose(*(np.delete(rows, unlike, 1) for rows in both), atol=2e-5)


@pytest.mark.parametrize("skill", [0, 0.5, 3])
def test_the_mountain_car_matches_step_for_step(skill):
    name, random = "mo-mountaincarcontinuous-v0", np.random.default_rng(0)
    ours, theirs = Ours(name), mo_gymnasium.make(name)
    observation = ours.state = theirs.reset(seed=0)[0]
    for _ in range(400):
        action = np.float32(skill * np.sign(observation[1:]) + random.uniform(-1, 1))
        observation, reward, terminated, *_ = theirs.step(action)
        np.testing.assert_allclose(
            np.hstack(ours.step(action)[:3]), [*observation, *reward, terminated], atol=1e-4
        )
        if terminated:
            break
    assert terminated == (skill > 0)
    starts = jax.vmap(ours.env.reset)(jax.random.split(KEY, 500))[1]
    assert stats.kstest(starts[:, 0], stats.uniform(-0.6, 0.2).cdf).pvalue > 0.01


def assert_alike(ours, theirs):
    """Two samples of rows have columns with the same distributions."""
    for mine, original in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        # Rounding in float32 must not tell apart values that many rows share.
        below = stats.ks_2samp(mine + 1e-3, original, "greater", method="asymp")
        above = stats.ks_2samp(mine - 1e-3, original, "less", method="asymp")
        assert min(below.pvalue, above.pvalue) > 1e-3


@pytest.mark.parametrize(
    ("name", "actions"),
    [
        ("resource-gathering-v0", [0, 0, 0, 3, 3, 0, 2, 2, 1, 1, 1, 1]),
        # To the far mine, dig once or until the cart is full, turn round and drive home.
        ("minecart-v0", [3] * 3 + [5, 5, 4, 0] + [1] * 4 + [3] * 2 + [5] * 30),
        ("minecart-v0", [3] * 3 + [5, 5, 4, 0, 0] + [1] * 5 + [3] * 2 + [5] * 30),
        ("minecart-v0", [1, 3, 3, 3, 5, 4, 2, 2, 3, 4, 0, 0, 0]),
    ],
)
def test_chance_has_the_originals_distribution(name, actions):
    np.random.seed(0)  # the original minecart digs with NumPy's global generator
    ours, theirs = (
        [episode(env, n, lambda t, _: actions[t], len(actions)).sum(axis=0) for n in range(300)]
        for env in (Ours(name), mo_gymnasium.make(name))
    )
    assert np.std(theirs, axis=0).max() > 0.01
    assert_alike(ours, theirs)
    np.testing.assert_allclose(np.mean(ours, axis=0), np.mean(theirs, axis=0), rtol=0.1, atol=0.05)


class Steady:
    """Stands in for the original's generator, so that its engines do not scatter."""

    def uniform(self, low, high):
        return 0.0


@pytest.mark.parametrize("name", ["mo-lunar-lander-v3", "mo-lunar-lander-continuous-v3"])
def test_the_lander_flies_as_box2ds(name):
    ours, theirs = Ours(name, engine_noise=False), mo_gymnasium.make(name).unwrapped
    errors, misses, space = [], [], theirs.observation_space
    for seed in range(20):
        theirs.reset(seed=seed)
        theirs.np_random = Steady()
        theirs.action_space.seed(seed)
        ours.reset(seed)
        # Our lander gets the same shove, and no hills to meet.
        (lander, _), body = ours.state, theirs.lander
        x, y = body.linearVelocity.x + 0.0125 * body.angularVelocity, body.linearVelocity.y
        change = jnp.array([x, y, body.angularVelocity]) - jnp.array(lander.velocity)
        place, velocity = lander.place.plus(0.02, change), lander.velocity.plus(1, change)
        lander = lander._replace(ground=lander.ground - 99, place=place, velocity=velocity)
        ours.state = lander, jnp.float32(theirs.prev_shaping)
        for _ in range(100):
            action = theirs.action_space.sample()
            observation, reward, terminated, *_ = theirs.step(action)
            if terminated or theirs.moon.contacts:
                break
            seen, earned, *_ = ours.step(action)
            errors.append(np.abs(seen - observation) / (space.high - space.low))
            misses.append(np.abs(earned - reward).max())
    assert len(errors) > 1000
    assert np.max(errors) < 0.005
    assert np.percentile(misses, 99) < 0.3  # the shaping has a kink where the angle changes sign


@pytest.mark.parametrize("name", ["mo-lunar-lander-v3", "mo-lunar-lander-continuous-v3"])
@pytest.mark.parametrize("pilot", ["heuristic", "random"])
def test_the_lander_starts_lands_and_crashes_as_box2ds(name, pilot):
    original = mo_gymnasium.make(name)
    original.action_space.seed(0)

    def act(time, observation):
        if pilot == "random":
            return original.action_space.sample()
        return heuristic(original, observation)

    def outline(rows):
        return [*rows[0, :6], *rows[:, 8:12].sum(axis=0), len(rows)]

    ours, theirs = (
        np.array([outline(episode(env, seed, act, 400)) for seed in range(100)])
        for env in (Ours(name), original)
    )
    assert_alike(ours, theirs)
    assert np.median(ours[:, 6]) == (-100 if pilot == "random" else 100)


def test_the_papers_lander_charges_fuel_and_time_as_named():
    paper, port = Ours("lunar-lander"), Ours("mo-lunar-lander-continuous-v3")
    for env in (paper, port):
        env.reset(0)
    _, reward, *_, info = paper.step(np.array([1e-6, -1], "float32"))
    _, parts, *_ = port.step(np.array([1e-6, -1], "float32"))
    earned = dict(zip(paper.env.spec.objectives, reward - parts[1], strict=True))
    assert earned == pytest.approx({"energy": -0.36, "time": -0.1}, abs=1e-5)
    assert info == pytest.approx({"landed": 0, "fuel_penalty": -0.36, "time_penalty": -0.1}, 1e-5)
