"""Small tasks whose answers can be worked out by hand, defined as a user would define them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

import mojax
import mojax_envs

# A run of three generations on three members, which two devices cannot split evenly.
TINY = {
    "members": 3,
    "environments": 4,
    "rollout_length": 8,
    "minibatches": 2,
    "iterations": 4,
    "selection_episodes": 2,
    "hidden_sizes": (8,),
    "steps": 3 * 3 * (4 * 4 * 8 + 2 * 5),
}
_TINY_OFF_POLICY = {
    "updates": 3,
    "batch_size": 12,
    "replay_size": 100,
    "random_steps": 40,
    "snapshot_interval": 4,
    "snapshot_start": 2,
    "selection_preferences": 2,
    "selection_episodes": 1,
    "final_preferences": 5,
    "final_episodes": 8,
    "diverse_episodes": 3,
    "action_samples": 4,
    "top_weights": 1,
}


def tiny(method, env, preset="default", **chosen):
    """Any method at the size of `TINY`. A lone agent stays alone."""
    recipe = mojax.METHODS[method].presets[preset]
    known = {field.name for field in recipe.fields()}
    sizes = TINY | (_TINY_OFF_POLICY if {"updates", "radius"} & known else {}) | {"bins": 3}
    if (recipe.size(env.spec) | recipe.settings)["members"] == 1:
        sizes |= {"members": 1, "steps": TINY["steps"] // 3}
    sizes = {name: value for name, value in sizes.items() if name in known}
    return mojax.make(method, env, preset=preset, **sizes | chosen)


@dataclasses.dataclass(frozen=True)
class Targets:
    """Each objective wants the action at its own target. Starts are random, and so is the noise."""

    names: tuple = ("left", "right")
    discrete: bool = False

    @property
    def spec(self):
        actions = mojax.Discrete(5) if self.discrete else mojax.Box(0, 4, (1,))
        return mojax.Spec(
            objectives=self.names, observation_shape=(2,), action_space=actions, horizon=5
        )

    def reset(self, key):
        state = jax.random.normal(key, (2,))
        return state, state

    def step(self, key, state, action):
        targets = jnp.linspace(0, 4, len(self.names))
        reward = 0.1 * state[0] - (action.reshape(()) - targets) ** 2
        state = 0.5 * state + jax.random.normal(key, (2,))
        return state, mojax.Timestep(state, reward, False, {"effort": action.reshape(())})


class Board:
    """A plain object with a nested observation, whose best actions are far from [-1, 1]."""

    spec = mojax.Spec(
        objectives=("follow", "stay"),
        observation_shape={"board": (2, 2), "dials": {"lamp": (), "on": ()}},
        action_space=mojax.Box([[10, -4]], [[20, 0]]),
        horizon=5,
    )

    def reset(self, key):
        lamp = jax.random.randint(key, (), 0, 2)
        return lamp, {"board": lamp * jnp.eye(2, dtype=int), "dials": {"lamp": lamp, "on": True}}

    def step(self, key, lamp, action):
        targets = jnp.array([[12 + 4 * lamp, -1], [12, -3]])
        state, observation = self.reset(key)
        return state, mojax.Timestep(observation, -((action - targets) ** 2).sum(axis=1), False)


SLIDER = """<mujoco>
  <worldbody><body><joint name="rail" type="slide" axis="1 0 0"/><geom size=".1"/></body>
  </worldbody>
  <actuator><motor joint="rail" ctrlrange="0 3"/></actuator>
</mujoco>"""


def adapted(kind):
    """A small task through each way in."""
    import brax.envs
    import gymnax
    import mujoco

    if kind == "plain":
        return Board()
    if kind == "mjx":
        return mojax_envs.from_mjx(
            mujoco.MjModel.from_xml_string(SLIDER),
            objectives=("speed", "energy"),
            reward=lambda data, action, after: [after.qvel[0], -(action[0] ** 2)],
            start=lambda key, data: data.replace(qpos=jax.random.uniform(key, (1,))),
            substeps=3,
        )
    facts = {"objectives": ("one", "push"), "reward": lambda _, action, __: [1, jnp.sum(action)]}
    if kind == "gymnax":
        return mojax_envs.from_gymnax(*gymnax.make("Catch-bsuite"), **facts)
    return mojax_envs.from_brax(brax.envs.create("inverted_pendulum", backend="spring"), **facts)


def counter(horizon, ends_at=None, breaks_at=None):
    """Counts its steps, and pays (1, -2) for each. The observation is (count, a random tag)."""

    def reset(key):
        state = jnp.array([0, jax.random.uniform(key)])
        return state, state

    def step(key, state, action):
        state = state.at[0].add(1)
        reward = jnp.where(state[0] == (breaks_at or -1), jnp.nan, jnp.array([1.0, -2.0]))
        return state, mojax.Timestep(state, reward, state[0] == (ends_at or -1))

    spec = mojax.Spec(
        objectives=("gain", "cost"),
        observation_shape=(2,),
        action_space=mojax.Discrete(2),
        horizon=horizon,
    )
    return mojax.Task(spec, reset, step)


def unseen_clock(env):
    """Hides a counter's count, so that the time limit cannot be seen coming."""

    def step(key, state, action):
        state, timestep = env.step(key, state, action)
        return state, timestep._replace(observation=state.at[0].set(0))

    return mojax.Task(env.spec, env.reset, step)


def rewarded(env, change):
    """The same task, with `change(reward, action)` as its reward."""

    def step(key, state, action):
        state, timestep = env.step(key, state, action)
        return state, timestep._replace(reward=change(timestep.reward, action))

    return mojax.Task(env.spec, env.reset, step)


class Interrupt(Exception):
    pass


def stop_at(generation):
    """A callback that breaks a run off, before that generation's checkpoint."""

    def callback(line):
        if line["generation"] == generation:
            raise Interrupt

    return callback


def contents(directory):
    files = (path for path in directory.rglob("*") if path.is_file() and path.name != ".mojax-lock")
    return {path: path.read_bytes() for path in files}


def shaken(tree, seed):
    random = np.random.default_rng(seed)
    return jax.tree.map(lambda x: x + 0.3 * random.normal(size=x.shape).astype("float32"), tree)


def assert_close(actual, expected, tolerance=1e-4):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def marks(count=2):
    """`Targets` for the command line, with names that a page or a spreadsheet might run."""
    names = ("<b>x</b>", "=1+1", "</script><i>", "d", "e", "f")[:count]
    return Targets(names)
