"""What every method promises. A new entry of `mojax.METHODS` is tested here without being named."""

import contextlib
import functools
import subprocess
import sys

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Interrupt, Targets, assert_close, stop_at, tiny

import mojax
from mojax import settings
from mojax.preferences import spread

KEY = jax.random.key(0)
BOTH_LOOPS = "assimilation", "pensieve-population"
TRACES = []
SEEN_TO_SHAPE = set()  # tracing is slow, so each declared static setting is tried only once


class Poisoned(Targets):
    """Counts how often it is traced. Actions close to 3 can give NaN."""

    def step(self, key, state, action):
        TRACES.append(None)
        bad = (action == 3) & (state[0] > 1.5) if self.discrete else abs(action - 3) < 0.1
        state, timestep = super().step(key, state, action)
        return state, timestep._replace(reward=jnp.where(bad, jnp.nan, timestep.reward))


ENVS = Poisoned(), Poisoned(discrete=True)
presets = pytest.mark.parametrize(
    ("method", "preset"),
    [(name, preset) for name, m in mojax.METHODS.items() for preset in m.presets],
)
methods = pytest.mark.parametrize("method", mojax.METHODS)


def make(method, preset="default", env=None, **chosen):
    env = env or ENVS[not mojax.METHODS[method].handles(Poisoned().spec)]
    return tiny(method, env, preset, **chosen)


def run(trainer, seed=0, **options):
    return mojax.run(trainer.replace(reference_point=(-99, -99)), seed, progress=False, **options)


@functools.cache
def trained(method, preset="default"):
    return run(make(method, preset))


def curves(trainer, seed=0):
    """Each generation's metrics, and then the front if there is one."""
    lines = []
    with contextlib.suppress(mojax.TrainingError):
        result = run(trainer, seed, callback=lambda line: lines.append(line | {"seconds": None}))
        lines.append(result.returns.tolist())
    return lines


def traced(trainer):
    return str(jax.make_jaxpr(mojax.train)(trainer, KEY))


def learned(result):
    """The numbers that training produced."""
    return result.evaluations, result.metrics | {"seconds": None}, result.policy.stack


@presets
def test_the_front_is_finite_sorted_and_not_dominated(method, preset):
    result = trained(method, preset)
    front = np.asarray(result.returns)[np.asarray(result.valid)]
    np.testing.assert_array_equal(front, result.policy.front.returns)
    assert len(front) > 1
    assert (np.diff(front[:, 0]) > 0).all()
    assert (np.diff(front[:, 1]) < 0).all()


@presets
def test_non_finite_steps_are_reported_and_spread_nowhere(method, preset):
    result = trained(method, preset)
    assert result.metrics["failed_steps"].mean() > 0
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learned(result)))


@presets
def test_a_new_seed_or_learning_rate_does_not_retrace(method, preset):
    first, traces = trained(method, preset), len(TRACES)
    trainer = make(method, preset, learning_rate=0.0123)
    TRACES[traces:] = []  # `make` checks the environment by tracing it
    second = curves(trainer, 1)
    assert len(TRACES) == traces
    assert not np.allclose(first.metrics["returns"][0], np.array(second[0]["returns"], float))


@presets
def test_every_setting_has_an_effect(method, preset):
    # Bounds only matter once they bind. All of these are leaves, so nothing is compiled again.
    ready = {"mean_bound": 1e-4, "spread_bound": 1e-6, "max_gradient_norm": 0.1}
    ready |= {"learning_rate": 0.02, "aimless_share": 0.3, "snapshot_margin": 0}
    ready |= {"clip_range": 0.01, "warmup_share": 0.4}
    known = settings.values(make(method, preset))
    trainer = make(method, preset, **{name: ready[name] for name in ready.keys() & known})
    program = functools.cache(lambda: traced(trainer))
    others = {"activation": "elu", "hidden_sizes": (4,), "return_discount": 0.5, "sections": 1}
    others |= {"rounds": 1, "actor_share": 0.5, "neighbours": 1, "noise_persistence": 5}
    others |= {"warmup_share": 0.9, "sparsity_weight": 50, "learning_rate": 0.01}
    others |= {"precision": "bfloat16", "episode_limit": 2}
    for field, value in settings.declared(trainer):
        if field.name in ("reference_point", "hardware"):  # they label results, and size defaults
            continue
        if field.name == "sections" and not known["assimilate"]:
            continue
        if field.name.startswith("snapshot_") and not known["snapshots"]:
            continue
        if field.metadata["pytree_node"]:
            other = others.get(field.name) or (0.5 if value < 0.4 else 0.1)
            base = trainer
            if field.name == "overshoot_penalty":  # a mean must first get beyond the bounds
                base = settings.override(trainer, {"learning_rate": 0.3})
            pair = base, settings.override(base, {field.name: other})
            assert curves(pair[0]) != curves(pair[1]), field.name
        elif field not in SEEN_TO_SHAPE:
            other = not value if field.type is bool else others.get(field.name) or 2 * value or 1
            assert traced(settings.override(trainer, {field.name: other})) != program(), field.name
            SEEN_TO_SHAPE.add(field)


@methods
def test_the_program_does_not_grow_with_the_steps(method):
    short, long = (traced(make(method, steps=steps)) for steps in (10**7, 10**10))
    assert long.count("\n") == pytest.approx(short.count("\n"), rel=0.01)


@methods
def test_vmapped_seeds_and_learning_rates_equal_looped_ones(method):
    def train(rate, key):
        return learned(mojax.train(make(method, learning_rate=rate), key))

    rates, keys = [1e-3, 1e-2], jnp.stack([jax.random.key(0), jax.random.key(1)])
    looped = jax.tree.map(
        lambda *runs: np.stack(runs),
        *(learned(run(make(method, learning_rate=r), n)) for n, r in enumerate(rates)),
    )
    if method in (*BOTH_LOOPS, "cn-der"):  # compiling is slow, so each loop and store is run once
        assert_close(jax.jit(jax.vmap(train))(jnp.array(rates), keys), looped, 1e-3)
    else:
        chex.assert_trees_all_equal_shapes(
            jax.eval_shape(jax.vmap(train), jnp.array(rates), keys), looped
        )


@pytest.mark.parametrize("method", ["mo-ppo", "mo-vmpo", "pgmorl", "pfa", "mo-mpo", "sac-grid"])
def test_one_flag_adds_assimilation_to_a_population(method):
    def parents(trainer):
        # Only the operators are compiled, on returns in which the last member is dominated.
        @jax.jit
        def operate(state):
            returns = jnp.array([[[0.0, 3.0]], [[2.0, 2.0]], [[1.0, 1.0]]])
            population = state.population.replace(probe_returns=returns)
            return trainer._operate(KEY, state.replace(population=population, generation=1))[
                1
            ].parents

        shapes = jax.eval_shape(trainer.init, KEY)
        state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        members = state.population.members.replace(index=np.arange(3), preference=spread(3, 2))
        return operate(state.replace(population=state.population.replace(members=members))).tolist()

    assert (trained(method).metrics["parents"] == np.arange(3)).all()
    assert parents(make(method, assimilate=True)) == [0, 1, 1]


@methods
def test_a_stopped_and_resumed_run_is_bit_identical_to_one_left_alone(method, tmp_path):
    with pytest.raises(Interrupt):
        run(make(method), out=tmp_path, checkpoint_seconds=0, callback=stop_at(2))
    resumed = run(make(method), out=tmp_path, resume=True)
    assert_close(learned(resumed), learned(trained(method)), 0)
    assert len((tmp_path / "metrics.jsonl").read_text().splitlines()) == resumed.generation == 3


@pytest.fixture(scope="session")
def stranger(tmp_path_factory):
    """A process that trains nothing. It saves the actions of each run that it is told of."""
    script = """
import sys, numpy as np, mojax
for path in map(str.strip, sys.stdin):
    policy, observations = mojax.load(path), np.linspace(-2, 2, 10).reshape(5, 2)
    points = [policy.point(i)(observations) for i in range(len(policy.front.returns))]
    np.save(path + "/actions.npy", [policy.act(observations, [0.3, 0.7]), *points])
    print(flush=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(
        [sys.executable, "-c", script], cwd=tmp_path_factory.getbasetemp(), **pipes
    ) as process:
        yield process


@presets
def test_another_process_loads_a_policy_with_the_same_actions(method, preset, stranger, tmp_path):
    result, observations = trained(method, preset), np.linspace(-2, 2, 10).reshape(5, 2)
    mojax.save(result, tmp_path)
    print(tmp_path, file=stranger.stdin)
    stranger.stdout.readline()
    points = [result.policy.point(i)(observations) for i in range(result.valid.sum())]
    expected = [result.policy.act(observations, [0.3, 0.7]), *points]
    np.testing.assert_allclose(np.load(tmp_path / "actions.npy"), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "env"),
    [
        (name, Targets(tuple("ab" if name == "pfa" else "abcde"), discrete=True))
        for name in mojax.METHODS
    ]
    + [(name, Targets(("only",))) for name in BOTH_LOOPS],
)
def test_any_number_of_objectives_and_either_kind_of_action(method, env):
    sizes = {"steps": len(env.names) * 15_000, "learning_rate": 0.02, "hidden_sizes": (16,)}
    known = settings.values(make(method))
    if known["members"] > 1:
        sizes |= {"members": len(env.names)}
    if "temperature" in known:
        sizes |= {"temperature": 0.3}
    if "bins" in known:
        sizes |= {"bins": 5}
    if "minibatches" in known and "radius" in known:
        sizes |= {"environments": 16}
    if "preference_margin" in known:
        sizes |= {"preference_margin": 0}
    if "replay_size" in known:
        sizes |= {"replay_size": 5000, "batch_size": 64, "discount": 0.5}
    trainer = make(method, env=env, **sizes)
    policy = mojax.train(trainer, KEY).policy
    # Given all the weight, each objective gets the action at its own target.
    actions = policy.act(np.zeros(2), np.eye(len(env.names)))
    np.testing.assert_allclose(actions.ravel(), np.linspace(0, 4, len(env.names)), atol=0.2)
