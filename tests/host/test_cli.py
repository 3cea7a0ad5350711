"""The command as users run it, each time in a new process."""

import hashlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from inspect import Parameter

import numpy as np
import pytest

import mojax
import mojax_envs
from mojax.host import config
from mojax.host.flags import _argument

TASK = """
import jax.numpy as jnp, mojax

def dial(target=1.0, weights=(1, 1), label="a"):
    def step(key, state, action):
        reward = -jnp.array(weights) * (action - jnp.array([0, target])) ** 2
        return state, mojax.Timestep(state, reward, False)

    box, start = mojax.Box(-2, 2, (1,)), jnp.zeros(1)
    spec = mojax.Spec(objectives=(label, "b"), observation_shape=(1,), action_space=box, horizon=4)
    return mojax.Task(spec, lambda key: (start, start), step)

def fragile():
    def step(key, state, action):
        return state + 1, mojax.Timestep(state, jnp.log(2 - state) * jnp.ones(2), False)

    return mojax.Task(dial().spec, dial().reset, step)
"""
SMALL = ["assimilation", "own.py:dial", "--members", "3", "--hidden-sizes", "8", "--steps", "2e4"]
COMMAND = [sys.executable, "-m", "mojax"]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    path = tmp_path_factory.mktemp("home")
    (path / "own.py").write_text(TASK)
    return path


def mojax_in(home, *arguments, devices=2):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices), "JAX_PLATFORMS": "cpu"}
    environment["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    environment["JAX_COMPILATION_CACHE_DIR"] = str(home.parent / "cache")
    return subprocess.run(
        [*COMMAND, *arguments], cwd=home, env=environment, capture_output=True, text=True
    )


def summary(path):
    return json.loads((path / "summary.json").read_text())


def early_returns(path):
    return json.loads((path / "metrics.jsonl").read_text().splitlines()[3])["returns"]


@pytest.fixture(scope="module")
def first(home):
    own = "--label", "007", "--target", "-1e0", "--weights", "2", "1.5"
    done = mojax_in(home, "train", *own[:4], *SMALL, *own[4:], "--seed", "5")
    assert done.returncode == 0, done.stderr
    return done, home / "runs" / "dial-assimilation-1"


def test_a_run_reports_readably_and_fills_its_directory(first):
    done, path = first
    assert done.stdout == ""
    assert "devices: 2 x cpu" in done.stderr
    assert all(word in done.stderr for word in ("steps/s", "left", "hypervolume"))
    assert not any(junk in done.stderr for junk in ("\r", "\x1b", "Warning"))
    facts = summary(path)
    lines = [json.loads(line) for line in (path / "metrics.jsonl").read_text().splitlines()]
    assert lines[-1]["steps"] == facts["steps"] <= 20_000
    assert lines[-1]["seconds"] == pytest.approx(facts["compile_seconds"] + facts["train_seconds"])
    assert lines[-1]["hypervolume"] == pytest.approx(facts["hypervolume"], rel=0.01)
    assert mojax.load(path).act([0], [0, 1]).item() < -0.3  # the flag reached the task
    assert facts["task_options"] == {"label": "007", "target": -1, "weights": [2, 1.5]}
    assert facts["task_source_hash"] == hashlib.sha256(TASK.encode()).hexdigest()


def test_the_saved_config_gives_identical_numbers(home, first):
    assert (
        mojax_in(home, "train", "--config", first[1] / "config.toml", "--out", "again").returncode
        == 0
    )
    for name in ("config.toml", "front.csv", "evaluations.csv"):
        assert (home / "again" / name).read_bytes() == (first[1] / name).read_bytes()


def test_a_seed_in_a_batch_is_the_same_seed_alone(home, first):
    done = mojax_in(
        home,
        "train",
        "--config",
        first[1] / "config.toml",
        "--seed",
        "4",
        "--seeds",
        "2",
        "--sweep",
        "discount=0.5,0.995",
        "--out",
        "both",
    )
    assert done.returncode == 0, done.stderr
    early = [
        early_returns(path)
        for path in (
            first[1],
            *(home / f"both/discount={x}/seed-{n}" for x, n in [(0.995, 5), (0.995, 4)]),
        )
    ]
    assert summary(home / "both/discount=0.5/seed-4")["status"] == "finished"
    np.testing.assert_allclose(early[0], early[1], atol=1e-3)
    assert not np.allclose(early[0], early[2], atol=1e-3)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_saves_its_front(home, number):
    arguments = [*COMMAND, "train", *SMALL, "--steps", "1e11", "--out", number.name]
    # A shell makes background jobs ignore SIGINT, and they pass that on.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        arguments, cwd=home, stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        next(line for line in process.stderr if "steps/s" in line)
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + number
    assert summary(home / number.name)["status"] == "stopped"
    assert len(mojax.load(home / number.name).front.returns) > 0
    lines = (home / number.name / "metrics.jsonl").read_text().splitlines()
    assert (home / number.name / "checkpoints" / str(len(lines))).is_dir()


def test_a_run_is_extended_with_its_saved_settings_and_no_others(home, first):
    path = shutil.copytree(first[1], home / "longer")
    refused = mojax_in(home, "train", "--out", path, "--resume", "--target", "2")
    assert (refused.returncode, "was trained with options" in refused.stderr) == (2, True)
    done = mojax_in(home, "train", "--out", path, "--resume", "--steps", "3e4")
    assert "resuming at" in done.stderr
    assert (summary(path)["status"], summary(path)["steps"] > 25_000) == ("finished", True)
    before, after = (config.read(run / "config.toml") for run in (first[1], path))
    assert after == before | {"steps": 30_000}


def test_two_processes_agree_with_one_and_write_one_run(home, first):
    with socket.create_server(("127.0.0.1", 0)) as free:
        cluster = "--coordinator", f"127.0.0.1:{free.getsockname()[1]}", "--processes", "2"
    arguments = "train", "--config", first[1] / "config.toml", "--out", "pair", *cluster
    with ThreadPoolExecutor() as pool:
        both = list(
            pool.map(lambda n: mojax_in(home, *arguments, "--process-id", n, devices=1), "01")
        )
    assert [(done.returncode, "saved in" in done.stderr) for done in both] == [
        (0, True),
        (0, False),
    ]
    np.testing.assert_allclose(early_returns(home / "pair"), early_returns(first[1]), atol=1e-3)


def test_a_run_with_no_finite_policy_fails_and_says_so(home):
    done = mojax_in(home, "train", SMALL[0], "own.py:fragile", *SMALL[2:], "--out", "broken")
    assert (done.returncode, summary(home / "broken")["status"]) == (1, "failed")
    assert "non-finite" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trian"], "invalid choice"),
        (["train", "pendulum"], "both METHOD and TASK"),
        (["train", *SMALL, "--learning-rat", "1"], "did you mean 'learning_rate'"),
        (["train", *SMALL, "--reference-point", "-1e3"], "a number for each"),
        (["train", *SMALL, "--target", "nan"], "the reward 'b' holds NaN"),
        (["train", *SMALL, "--out", "x", "--processes", "2"], "or all of --coordinator"),
        (["train", *SMALL, "--seed", "-1"], "seed must be"),
        (["train", *SMALL, "--platform", "gpu"], "JAX runs on the cpu"),
        (["train", *SMALL, "--out", "own.py"], "cannot write"),
        (["train", "--config", "own.py"], "cannot read own.py"),
    ],
)
def test_bad_input_gets_one_line_and_status_2(home, arguments, message):
    before = set(home.rglob("*.*")), set(home.glob("runs/*"))
    done = mojax_in(home, *arguments)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert message in done.stderr
    assert (set(home.rglob("*.*")), set(home.glob("runs/*"))) == before


@pytest.mark.parametrize(
    ("default", "given", "expected"),
    [(1.0, 0.5, 0.5), ("", "007", "007"), ((), "3", (3,)), (None, ["1", "-2.5"], (1, -2.5))],
)
def test_a_tasks_argument_takes_the_kind_of_its_default(default, given, expected):
    assert _argument(Parameter("x", Parameter.KEYWORD_ONLY, default=default), given) == expected


def test_bench_counts_each_cases_steps_updates_and_flops(home):
    small = "--hidden-sizes", "8", "--environments", "4", "--rollout-length", "8", "--seconds", "0"
    arguments = "bench", "mo-ppo", "own.py:dial", *small, "--members", "2", "3", "--out", "bench"
    done = mojax_in(home, *arguments, "--devices", "1")
    rows = json.loads((home / "bench" / "bench.json").read_text())
    assert [(row["members"], row["devices"]) for row in rows] == [(2, 1), (3, 1)]
    assert f"{rows[1]['steps_per_second']:,.0f}" in done.stdout
    # An iteration has 32 steps and 8 updates. The actor is 1x8x1 and the critic 1x8x2. A step is
    # acted on, valued before and after, and twice passed forwards and back short of the input.
    each_step = 2 * (16 + 2 * 24 + 2 * (3 * (16 + 24) - 2 * 8))
    for row in rows:
        steps = row["learned_steps_per_second"]
        assert row["updates_per_second"] == pytest.approx(steps / 4)
        assert row["flops_per_second"] == pytest.approx(each_step * steps)
    assert (home / "bench" / "bench.png").stat().st_size
    assert "exists already" in mojax_in(home, *arguments).stderr


def test_compiled_programs_are_kept_in_the_users_cache(tmp_path):
    script = "import jax; from mojax.host import devices; devices.start(None)\n"
    script += (
        "jax.config.update('jax_persistent_cache_min_compile_time_secs', 0); jax.numpy.ones(3)"
    )
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "HOME": str(tmp_path)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    assert list(tmp_path.glob("**/mojax/jit_*"))


def test_list_names_every_method_and_task_without_loading_jax():
    script = (
        "import sys, mojax.host.cli; mojax.host.cli.main(['list']); sys.exit('jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    names = [line.split()[0] for line in done.stdout.splitlines()]
    assert names == ["methods:", *mojax.METHODS, "tasks:", *mojax_envs.TASKS]
    assert done.returncode == 0


def test_a_config_may_have_a_bom_crlf_and_other_spellings(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbfSteps = 2e6\r\n\r\nlearning-rate = 0.1\r\n")
    assert config.read(tmp_path / "c.toml") == {"steps": 2e6, "learning_rate": 0.1}
