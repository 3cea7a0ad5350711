import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import TINY, Targets, counter, rewarded, tiny

import mojax
from mojax import settings


@pytest.mark.parametrize(
    ("method", "chosen", "message"),
    [
        ("asimilation", {}, "did you mean 'assimilation'"),
        ("mo-vmpo", {"preset": "best"}, "choose from default, paper"),
        ("mo-vmpo", {"learning_rat": 1}, "did you mean 'learning_rate'"),
        ("mo-sac", {"sections": 3}, "unknown setting 'sections'"),
        ("envelope", {}, "needs discrete actions; for this task, use .* cn-der, mo-mpo"),
        ("mo-vmpo", {"discount": 1.5}, r"discount must be in \[0, 1\]"),
        ("mo-vmpo", {"learning_rate": float("nan")}, "finite number"),
        ("mo-vmpo", {"members": 2.5}, "whole number"),
        ("mo-vmpo", {"members": 5000}, "4096"),
        ("mo-vmpo", {"steps": "many"}, "finite number"),
        ("mo-vmpo", {"steps": 10}, "steps must be at least"),
        ("mo-vmpo", {"minibatches": 7}, "equal parts"),
        ("mo-vmpo", {"reference_point": (0, 0, 0)}, "a number for each of"),
        ("mo-vmpo", {"activation": "tan"}, "did you mean 'tanh'"),
        ("mo-vmpo", {"network": nn.Dense(3), "hidden_sizes": (8,)}, "no effect"),
    ],
)
def test_bad_settings_are_refused_before_compiling(method, chosen, message):
    with pytest.raises(mojax.InputError, match=message):
        mojax.make(method, Targets(), **chosen)


def stepping(step):
    return mojax.Task(Targets().spec, Targets().reset, step)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("pendulum", "needs a mojax.Spec"),
        (rewarded(Targets(), lambda reward, _: reward.sum()), "got a scalar"),
        (rewarded(Targets(), lambda reward, _: jnp.zeros(3)), r"got the shape \(3,\)"),
        (rewarded(Targets(), lambda reward, _: reward.at[1].set(jnp.inf)), "'right' holds NaN or"),
        (stepping(lambda _, s, a: (s, mojax.Timestep(s / 0, s, False))), "step's observation hold"),
        (stepping(lambda _, s, a: (s, mojax.Timestep((s, a), s, False))), "dict of arrays"),
        (stepping(lambda _, s, a: (s > 0, mojax.Timestep(s, s, False))), r"to bool\[2\]"),
        (stepping(lambda *_: (1, 2, 3, 4)), "got 4 values"),
        (
            stepping(lambda _, s, a: (s[:1], mojax.Timestep(s, s, False))),
            r"float32\[2\] to float32\[1\]",
        ),
        (stepping(lambda _, s, a: (s, mojax.Timestep(a, s, False))), "observation of shape"),
        (stepping(lambda _, s, a: (s, mojax.Timestep(s, s, s > 0))), "terminated must be a scalar"),
    ],
)
def test_a_broken_environment_is_named(env, message):
    with pytest.raises(mojax.InputError, match=message):
        mojax.make("assimilation", env)


@pytest.mark.parametrize(("method", "names"), [("pfa", "abc"), ("pfa", "a"), ("pgmorl", "a")])
def test_a_method_that_cannot_take_the_objectives_names_those_that_can(method, names):
    with pytest.raises(mojax.InputError, match=r"objectives; for this task, use .*mo-ppo") as error:
        mojax.make(method, Targets(tuple(names)))
    assert str(error.value).count(method) == 1


def test_unbounded_actions_are_refused():
    with pytest.raises(mojax.InputError, match="finite bounds"):
        mojax.Box(-jnp.inf, 1, (2,))


COUNTERS = {horizon: counter(horizon) for horizon in (1, 10, 200, 1000)}


@given(
    st.sampled_from(list(mojax.METHODS)),
    st.floats(5.8, 11),
    st.sampled_from(list(COUNTERS)),
    st.sampled_from(["cpu", "accelerator"]),
)
def test_a_run_uses_most_of_its_budget_and_never_more(method, digits, horizon, hardware):
    steps = int(10 ** (digits - 0.3 * (hardware == "cpu")))  # an accelerator has twice the members
    trainer = mojax.make(method, COUNTERS[horizon], steps=steps, hardware=hardware)
    assert 0.8 * trainer.steps < trainer.generations * trainer.generation_steps <= trainer.steps


@pytest.mark.parametrize("method", ["assimilation", "conditioned-ppo", "q-pensieve"])
def test_an_accelerator_gets_wider_batches_and_its_settings_repeat_anywhere(method, monkeypatch):
    narrow = mojax.make(method, COUNTERS[200])
    with monkeypatch.context() as patch:
        patch.setattr(jax, "default_backend", lambda: "gpu")
        wide = mojax.make(method, COUNTERS[200])
    assert (narrow.precision, wide.precision) == ("float32", "tensorfloat32")
    assert wide.learner.environments >= 4 * narrow.learner.environments
    depths = [x.generations * x.iterations * x.learner.iteration_updates for x in (narrow, wide)]
    assert 0.5 < depths[1] / depths[0] < 1.2
    assert mojax.make(method, COUNTERS[200], **settings.values(wide)) == wide


def test_defaults_follow_how_far_the_discount_reaches():
    far, near = (mojax.make("mo-sac", COUNTERS[1000], return_discount=x).learner for x in (1, 0.9))
    assert (far.episode_limit, far.return_steps) == (1000, 16)
    assert (near.episode_limit, near.return_steps) == (29, 4)  # 0.9 ** 29 is just under 0.05


def test_only_learning_runs_at_a_lower_precision():
    def step(key, state, action):
        state, timestep = Targets().step(key, state, action)
        return jnp.ones((2, 2)) @ state, timestep

    def precisions(function, *arguments):
        found = re.findall(r"precision=(\(?[\w.]+)", str(jax.make_jaxpr(function)(*arguments)))
        return {"BF16" in text for text in found}

    trainer = tiny("mo-ppo", stepping(step), precision="bfloat16")
    state, rollout = (
        jax.eval_shape(trainer.init, jax.random.key(0)),
        mojax.Rollout(trainer.env, abs),
    )
    assert precisions(trainer.step, state) == {True, False}
    assert precisions(trainer.finish, state) == {False}
    with jax.default_matmul_precision("BF16_BF16_F32"):
        assert precisions(lambda key: rollout.record(key, jnp.sum), jax.random.key(0)) == {False}


def test_the_grid_is_the_papers():
    trainer = tiny("sac-grid", Targets(), members=19, steps=10_000)
    weights = trainer.init(jax.random.key(0)).population.members.weights
    assert weights[:, 0].tolist() == pytest.approx([n / 20 for n in range(1, 20)])


@pytest.mark.parametrize("method", mojax.METHODS)
def test_resolved_settings_resolve_to_themselves(method):
    trainer = mojax.make(method, COUNTERS[10], steps=3e6, members=7)
    again = mojax.make(method, COUNTERS[10], **settings.values(trainer))
    assert settings.values(again) == settings.values(trainer)


def test_a_setting_that_shapes_the_program_cannot_be_traced():
    with pytest.raises(mojax.InputError, match="cannot be traced"):
        jax.jit(lambda n: mojax.make("mo-vmpo", Targets(), **TINY | {"members": n}))(3)
