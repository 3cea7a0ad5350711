"""`mojax eval`, `render` and `export`."""

import csv
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import Image
from toys import Board, counter, shaken

import mojax
import mojax_envs
from mojax.host import animation

WITHOUT_MOJAX = """
import sys
sys.modules |= dict.fromkeys(["mojax", "mojax_envs", "flax", "optax"])
import jax, numpy as np
front, one = (jax.export.deserialize(bytearray(open(f"{x}/policy.jax", "rb").read())) for x in "ab")
seen, weights = np.load("seen.npy"), np.load("weights.npy")
np.savez("out", front.call(seen, weights), front.call(seen[:1], weights[:1]), one.call(seen))
"""


def constant(env, actions):
    """A policy whose point i always takes the i-th action, on the scale of -1 to 1."""
    spec, count = env.spec, len(actions)
    actor = mojax.Actor(spec.observation_shape, spec.action_space, mojax.MLP((), "tanh"))
    stack = jax.vmap(actor.init)(jax.random.split(jax.random.key(0), count))
    stack["parameters"]["bias"] += np.float32(actions)[:, None]
    returns = np.eye(count, len(spec.objectives), dtype="float32")
    rows = mojax.Front(returns, returns, returns)
    return mojax.Policy(actor, spec.objectives, stack, np.arange(count), rows, np.ones(count, bool))


def test_eval_scores_the_chosen_points_on_fresh_episodes(run, command, tmp_path):
    policy = mojax.load(run)
    flags = "--point", -1, "--preference", 0, 1, "--maximize", "<b>x</b>", "--episodes", 400
    status, out, _ = command("eval", run, *flags, "--out", "e.csv")
    rows = list(csv.DictReader((tmp_path / "e.csv").read_text().splitlines()))
    points, last = [int(row["point"]) for row in rows], len(policy.front.returns) - 1
    assert (status, points, "<b>x</b>" in out) == (0, [last, 0, last], True)
    returns, errors = np.transpose(
        [[float(x["'=1+1"]), float(x["'=1+1_standard_error"])] for x in rows]
    )
    gaps = np.abs(returns - policy.front.returns[points, 1])
    assert (gaps > 0).all()
    assert (gaps < 4 * np.hypot(errors, policy.front.standard_errors[points, 1])).all()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["eval", "--point", 999], "not on this front"),
        (["eval", "--preference", 1], "a weight for each"),
        (["eval", "--episodes", 1], "no whole number from 2"),
        (["eval", "--task", "toys:Board"], "other objectives"),
        (["render", "--out", "a.mp4"], "must end in .gif"),
        (["export", "--points", 0, 1], "choose one point"),
        (["export", "--at-least", "=1+1=0"], "needs --maximize"),
        (["export", "--maximize", "=1+1", "--at-least", "=1+1=99"], "no point has at least"),
    ],
)
def test_bad_input_is_named(run, command, flags, message):
    status, _, error = command(flags[0], run, *flags[1:])
    assert (status, message in error, error.count("\n")) == (2, True, 1)


def test_an_exported_policy_acts_as_the_loaded_one_without_mojax(run, command, tmp_path):
    assert command("export", run, "--out", "a")[0] == 0
    assert command("export", run, "--point", 1, "--out", "b")[0] == 0
    assert "exists already" in command("export", run, "--out", run)[2]
    policy, random = mojax.load(run), np.random.default_rng(0)
    np.save("seen", seen := random.normal(size=(37, 2)).astype("float32"))
    np.save("weights", weights := random.random((37, 2), "float32"))
    subprocess.run([sys.executable, "-c", WITHOUT_MOJAX], check=True)
    each = np.array([policy.act(*pair) for pair in zip(seen, weights, strict=True)])
    wanted = each, each[:1], policy.point(1)(seen)
    for ours, theirs in zip(np.load("out.npz").values(), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_an_export_takes_nested_observations(tmp_path):
    policy = constant(Board(), [0, 0])
    policy = policy.replace(
        stack=policy.stack | {"parameters": shaken(policy.stack["parameters"], 0)}
    )
    mojax.export(policy, tmp_path, point=1)
    program = jax.export.deserialize(bytearray((tmp_path / "policy.jax").read_bytes()))
    ones = np.ones(3, "float32")
    seen = {"board": np.ones((3, 2, 2), "float32"), "dials": {"lamp": ones, "on": -ones}}
    np.testing.assert_allclose(program.call(seen), policy.point(1)(seen), rtol=1e-6)


def test_the_manuals_numpy_recipe_acts_as_the_policy_for_every_kind_of_head(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "results.md").read_text("utf-8")
    recipe = {}
    exec(page[page.index("import json\n") : page.index("\n\nprint(act(")], recipe)
    seen, box = np.float32([[0.3, -2], [40, 1]]), mojax.Box([0, -3], [1, 5])
    for number, (space, head, layers) in enumerate(
        [
            (box, "plain", ("tanh", False)),
            (box, "squashed", ("silu", False)),
            (mojax.Discrete(7), "plain", ("elu", False)),
            (mojax.Discrete(7), "values", ("relu", True)),
        ]
    ):
        actor = mojax.Actor((2,), space, mojax.MLP((5, 4), *layers), 3 * (number > 0), head)
        agent = actor.init(jax.random.key(0))
        agent = {
            "parameters": shaken(agent["parameters"], number),
            "moments": agent["moments"].update(np.float32([[0, 1], [1, 3]])),
        }
        rows = mojax.Front(*np.float32([[[0.2, 0.7, 0.1]]] * 3))
        stack = jax.tree.map(lambda x: x[None], agent)
        policy = mojax.Policy(actor, tuple("abc"), stack, np.zeros(1, int), rows, np.ones(1, bool))
        mojax.export(policy, tmp_path / str(number), point=0)
        actions = recipe["act"](tmp_path / str(number), seen)
        np.testing.assert_allclose(actions, policy.point(0)(seen), atol=1e-5)


def test_an_episode_is_recorded_from_its_start_to_its_true_end():
    for env, steps in (counter(9, ends_at=3), 3), (counter(4), 4), (counter(9, breaks_at=3), 2):
        (episode,) = animation.play(jax.random.key(0), constant(env, [0]), env)
        assert episode.observations[:, 0].tolist() == list(range(steps + 1))
        assert episode.totals.tolist() == [[step, -2 * step] for step in range(steps + 1)]


def test_render_has_a_panel_for_each_point_and_a_frame_for_each_step(run, command, tmp_path):
    assert command("render", run, "--point", 0, "--preference", 1, 0, "--out", "a.gif")[0] == 0
    with Image.open(tmp_path / "a.gif") as image:
        assert (image.n_frames, image.width) == (6, 2 * 270)


@pytest.mark.parametrize(
    "task",
    [
        *("pendulum", "mo-mountaincarcontinuous-v0", "dst-2d", "resource-gathering-v0"),
        *("minecart-v0", "lunar-lander", "mo-hopper-v5"),
    ],
)
def test_a_tasks_picture_follows_its_state(task):
    from mojax.host import plot

    env, pictures = mojax_envs.make(task), []
    start = jax.device_get(env.reset(jax.random.key(0)))
    for moment in start, start, jax.tree.map(lambda x: (x - 0.6).astype(x.dtype), start):
        with plot.figure(2, 2) as figure:
            env.spec.draw(figure.subplots(), *moment)
            figure.canvas.draw()
            pictures.append(bytes(figure.canvas.buffer_rgba()))
    assert pictures[0] == pictures[1] != pictures[2]
