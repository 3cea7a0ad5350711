"""Resuming, extending, refusing and sweeping. The contract suite resumes every method."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Interrupt, Targets, assert_close, contents, rewarded, stop_at, tiny

import mojax
import mojax_envs
from mojax.host import checkpoints, config, memory, resuming
from mojax.host.jobs import Job
from mojax.host.programs import Programs
from mojax.host.storage import RunWriter
from mojax.sharding import population_mesh


class Awkward(Targets):
    """Its state also holds what a checkpoint could trip over: a key, a flag and an empty array."""

    def reset(self, key):
        state, observation = super().reset(key)
        return {
            "own/state": state,
            "key": key,
            "flag": key == key,
            "none": jnp.zeros(0),
        }, observation

    def step(self, key, state, action):
        key, next_key = jax.random.split(state["key"])
        after, timestep = super().step(key, state["own/state"], action)
        return state | {"own/state": after, "key": next_key}, timestep


ENV = Awkward()


def make(env=ENV, **chosen):
    return tiny("assimilation", env, **chosen)


def run(trainer=None, **options):
    return mojax.run(trainer or make(), progress=False, **options)


def lines(path):
    rows = [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]
    return [row | {"seconds": None} for row in rows]


def status(path):
    return json.loads((path / "summary.json").read_text())["status"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    run(out=(path := tmp_path_factory.mktemp("whole")), resume=True, checkpoint_seconds=0)
    return path


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "copy")


def test_old_checkpoints_are_pruned(whole):
    assert sorted(path.name for path in (whole / "checkpoints").iterdir()) == ["2", "3"]


def test_resuming_a_finished_run_changes_nothing(copy):
    before = contents(copy)
    np.testing.assert_array_equal(
        run(out=copy, resume=True).policy.front.returns, mojax.load(copy).front.returns
    )
    assert contents(copy) == before


@pytest.mark.parametrize(
    "keep", [lambda text: text[:-9], lambda text: text[:9], lambda text: 2 * text]
)
def test_no_line_is_lost_or_doubled(whole, copy, keep):
    shutil.move(copy / "checkpoints" / "3", copy / "checkpoints" / "3.orbax-checkpoint-tmp")
    (copy / "metrics.jsonl").write_text(keep((copy / "metrics.jsonl").read_text()))
    run(out=copy, resume=True)
    assert lines(copy) == lines(whole)
    assert (copy / "front.csv").read_bytes() == (whole / "front.csv").read_bytes()
    assert sorted(path.name for path in (copy / "checkpoints").iterdir()) == ["2", "3"]


def test_an_extended_run_keeps_its_schedule_and_its_old_front_meanwhile(whole, copy):
    steps = make().steps
    with pytest.raises(Interrupt):
        run(make(steps=2 * steps), out=copy, resume=True, callback=stop_at(5))
    np.testing.assert_array_equal(mojax.load(copy).front.returns, mojax.load(whole).front.returns)
    extended = run(make(steps=2 * steps), out=copy, resume=True)
    direct = run(make(steps=2 * steps, schedule_steps=steps))
    np.testing.assert_array_equal(extended.returns, direct.returns)
    assert (status(copy), lines(copy)[:3], len(lines(copy))) == ("finished", lines(whole), 6)


def test_defaults_that_follow_the_steps_keep_their_saved_values(tmp_path):
    def job(**chosen):
        return Job(mojax.make("mo-sac", ENV, reference_point=(0, 0), **chosen), 0, None)

    short, long = job(steps=1e5), job(steps=1e7)
    RunWriter(tmp_path, short.trainer, 0, [])
    assert long.trainer.learner.environments != short.trainer.learner.environments
    assert resuming.reconciled(long, tmp_path).trainer == short.trainer.replace(steps=10**7)
    with pytest.raises(mojax.InputError, match="environments = 8, not 3"):
        resuming.reconciled(job(steps=1e7, environments=3), tmp_path)


@pytest.mark.parametrize(
    ("trainer", "options", "message"),
    [
        (make, {"resume": False}, "already holds"),
        (make, {"seed": 1}, "seed = 0, not 1"),
        (make, {"seeds": 2}, "already holds"),
        (lambda: make(learning_rate=0.1), {}, "learning_rate = 0.004, not 0.1"),
        (lambda: make(steps=10**4, hidden_sizes=(9,)), {}, r"hidden_sizes = \[8\], not \[9\]"),
        (lambda: make(steps=500, schedule_steps=make().steps), {}, "steps = 1242, not 500"),
        (lambda: tiny("mo-ppo", ENV), {}, "was trained with"),
        (lambda: make(rewarded(ENV, lambda reward, _: 1.01 * reward)), {}, "has been edited"),
    ],
)
def test_a_conflict_is_refused_and_changes_nothing(copy, trainer, options, message):
    before = contents(copy)
    with pytest.raises(mojax.InputError, match=message):
        run(trainer(), out=copy, **{"resume": True} | options)
    assert contents(copy) == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: shutil.rmtree(path / "checkpoints"), "no checkpoint"),
        (lambda path: shutil.rmtree(path / "checkpoints/3/default"), "3 is damaged"),
        (lambda path: (path / "config.toml").unlink(), "already holds"),
        (lambda path: (path / "summary.json").write_text("{}"), "no format_version"),
    ],
)
def test_a_damaged_run_is_named_and_not_started_afresh(copy, damage, message):
    damage(copy)
    before = contents(copy)
    with pytest.raises(mojax.InputError, match=message):
        run(out=copy, resume=True)
    assert contents(copy) == before


def test_a_run_saved_in_format_1_can_be_resumed(tmp_path):
    path = shutil.copytree(Path(__file__).parent / "format-1-checkpoint", tmp_path / "run")
    saved = config.read(path / "config.toml")
    method, task, seed, _ = map(saved.pop, ("method", "task", "seed", "options"))
    job = resuming.reconciled(
        Job(mojax.make(method, mojax_envs.make(task), **saved), seed, None), path
    )
    shapes = Programs([job], population_mesh()).shapes
    state, history, _ = checkpoints.restore(path, resuming.shared_generation([path]), shapes)
    assert state.generation == len(history["returns"]) == len(lines(path))
    np.testing.assert_allclose(state.population.returns, lines(path)[-1]["returns"], rtol=1e-6)
    assert len(mojax.load(path).front.returns) > 0


def test_a_users_own_config_file_is_not_taken_for_a_run(tmp_path):
    (tmp_path / "config.toml").write_text("steps = 5 # mine\n")
    with pytest.raises(mojax.InputError, match="not a run directory"):
        run(out=tmp_path, resume=True)


def test_a_live_process_keeps_others_out_and_a_dead_one_does_not(copy):
    script = "import filelock, sys\nwith filelock.FileLock(sys.argv[1]): input('locked\\n')"
    command = [sys.executable, "-uc", script, copy / ".mojax-lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        before = contents(copy)
        with pytest.raises(mojax.InputError, match="another process"):
            run(make(steps=10**4), out=copy, resume=True)
        assert contents(copy) == before
        holder.kill()
    assert run(out=copy, resume=True).generation == 3


def test_a_checkpoint_resumes_on_another_number_of_devices(whole, copy):
    shutil.rmtree(copy / "checkpoints" / "3")
    result = run(
        out=copy, resume=True, mesh=jax.make_mesh((1,), ("any",), devices=jax.devices()[:1])
    )
    assert_close(result.policy.front, mojax.load(whole).front)


def test_a_sweep_is_one_program_of_runs_that_resume_together(whole, tmp_path):
    options = {"out": tmp_path, "seeds": 2, "sweep": {"learning_rate": [0.004, 1e30]}}
    with pytest.raises(Interrupt):
        run(checkpoint_seconds=0, callback=stop_at(3), **options)
    shutil.rmtree(tmp_path / "learning_rate=0.004/seed-1/checkpoints/2")  # killed between saves
    with pytest.raises(mojax.TrainingError, match="2 of 4 runs failed: every member's learning"):
        run(resume=True, **options)
    first, second = (tmp_path / f"learning_rate=0.004/seed-{seed}" for seed in (0, 1))
    assert_close(mojax.load(first).front, mojax.load(whole).front, 1e-3)
    assert lines(first)[0]["returns"] != lines(second)[0]["returns"]
    assert checkpoints.generations(first) == checkpoints.generations(second) == {1, 3}
    assert [len(lines(path)) for path in (first, second)] == [3, 3]
    assert (status(second), status(tmp_path / "learning_rate=1e+30/seed-0")) == (
        "finished",
        "failed",
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sweep": {"members": [2, 3]}}, "cannot be swept"),
        ({"sweep": {"discont": [0.5]}}, "did you mean 'discount'"),
        ({"sweep": {"discount": [0.5, 0.5]}}, "different numbers"),
        ({"sweep": {"discount": [0.5, 2]}}, r"must be in \[0, 1\]"),
        ({"checkpoint_seconds": float("nan")}, "0 or more"),
        ({"resume": True}, "needs out"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(mojax.InputError, match=message):
        run(**options)


def test_a_checkpoint_that_does_not_fit_leaves_the_last_one(copy):
    state = {"large": jax.random.normal(jax.random.key(0), (10**6,))}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, limits[1]))
    try:
        with pytest.raises(mojax.TrainingError, match=r"checkpoint in \S+ File too large$"):
            checkpoints.save(
                copy, 4, checkpoints.Checkpoint(state, {"generation": np.arange(4)}, {})
            )
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert run(out=copy, resume=True).generation == 3


def test_a_failed_write_leaves_the_last_checkpoint_usable(whole, tmp_path, monkeypatch):
    def fill_the_disk(line):
        if line["generation"] == 2:
            monkeypatch.setattr(RunWriter, "log", lambda *_: open("/dev/full", "wb", 0).write(b"x"))  # noqa: SIM115

    with pytest.raises(mojax.TrainingError, match="No space left"):
        run(out=tmp_path, checkpoint_seconds=0, callback=fill_the_disk)
    assert (status(tmp_path), checkpoints.generations(tmp_path)) == ("failed", {1, 2})
    monkeypatch.undo()
    run(out=tmp_path, resume=True)
    assert lines(tmp_path) == lines(whole)


@pytest.mark.parametrize(
    ("method", "chosen", "cause"),
    [
        ("sac-grid", {"replay_size": 10**9, "members": 99, "steps": 1e8}, "replay_size"),
        ("mo-vmpo", {"hidden_sizes": (10**5, 10**5), "archive_size": 0}, "hidden_sizes"),
    ],
)
def test_a_run_that_cannot_fit_is_refused_naming_the_setting(method, chosen, cause, tmp_path):
    with pytest.raises(mojax.InputError, match=rf"needs [\d,.]+ GB .*; lower {cause} \("):
        run(mojax.make(method, ENV, **chosen), out=tmp_path / "large")
    assert not list(tmp_path.iterdir())


def test_working_memory_counts_too_and_does_not_grow_with_the_steps(whole, copy, monkeypatch):
    def needed(path):
        return json.loads((path / "summary.json").read_text())["memory_bytes"]

    run(make(steps=3 * make().steps), out=copy, resume=True)
    assert needed(copy) == needed(whole)
    monkeypatch.setattr(memory, "capacity", lambda device: needed(whole) - 1)
    with pytest.raises(mojax.InputError, match=r"lower (final_episodes|environments)"):
        run()


def test_a_member_that_goes_non_finite_is_set_back_and_harms_no_other():
    class Breaking(type(make().learner)):
        breaks: float = 0.0

        def step(self, key, env, member, shared, progress):
            member, metrics = super().step(key, env, member, shared, progress)
            poison = jnp.where((member.index == 1) & (self.breaks > 0), jnp.nan, 1)
            policy = jax.tree.map(lambda x: poison * x, member.agent.policy)
            return member.replace(agent=member.agent.replace(policy=policy)), metrics

    trainer = make().replace(operators=())
    start = trainer.init(jax.random.key(0))
    (sound, _), (broken, metrics) = (
        trainer.replace(learner=Breaking(**vars(trainer.learner), breaks=flag)).step(start)
        for flag in (0.0, 1.0)
    )
    assert metrics["repaired"].tolist() == [False, True, False]
    agents = [state.population.members.agent for state in (start, sound, broken)]
    for first, trained, kept in zip(*map(jax.tree.leaves, agents), strict=True):
        np.testing.assert_array_equal(kept, [trained[0], first[1], trained[2]])
