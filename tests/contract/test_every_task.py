"""What every built-in task promises."""

import jax
import numpy as np
import pytest

import mojax_envs
from mojax.networks import MLP, Actor
from mojax.rollout import Rollout


@pytest.mark.parametrize("name", mojax_envs.TASKS)
def test_a_task_loads_quietly_and_only_once(name, capfd, recwarn, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    env = mojax_envs.make(name)
    assert (env.spec.name, len(env.spec.reference_point)) == (name, len(env.spec.objectives))
    assert capfd.readouterr() == ("", "")
    assert not [w for w in recwarn if "Deprecat" not in w.category.__name__]
    assert not list(tmp_path.iterdir())
    assert mojax_envs.make(name) == env  # so that compiled programs are found again


@pytest.mark.parametrize("name", ["drag-runner", "deep-sea-treasure-v0", "three-levers"])
def test_no_rollout_dominates_the_exact_front(name):
    env, keys = mojax_envs.make(name), jax.random.split(jax.random.key(0), 4)
    spec, count = env.spec, 300
    actor = Actor(spec.observation_shape, spec.action_space, MLP((), "tanh"))
    rollout = Rollout(env, actor.features)
    size = spec.action_space.size
    gains = jax.random.normal(keys[0], (count, actor.feature_count, size)) * np.eye(
        actor.feature_count, size
    )
    biases = jax.random.normal(keys[1], (count, size))

    def act(features):
        outputs = (features[..., None] * gains).sum(axis=1) + biases
        return actor.action(outputs.argmax(-1) if name.startswith("deep") else outputs / 2)

    returns = rollout.evaluate(
        keys[2], rollout.start(keys[3], count), act, spec.return_discount
    ).returns
    exact = spec.exact_front()
    assert not any((point > exact + 1e-3).all(axis=1).any() for point in np.asarray(returns))
