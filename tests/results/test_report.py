"""`report.html` in Chromium, and TensorBoard's logs in TensorBoard's reader."""

import ast
import json
import os
import shutil

import jax
import pytest
from playwright.sync_api import sync_playwright
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import marks, tiny

import mojax


@pytest.fixture
def opened():
    """Opens a run's report, and afterwards checks that it raised nothing and fetched nothing."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        page, faults = (
            playwright.chromium.launch(executable_path=browser).new_page(offline=True),
            [],
        )
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda x: x.url.endswith("report.html") or faults.append(x.url))
        yield lambda run: page.goto((run / "report.html").as_uri()) and page
    assert faults == []


def lines(run):
    return list(map(json.loads, (run / "metrics.jsonl").read_text().splitlines()))


def test_the_control_shows_the_point_that_act_plays(run, opened):
    page, policy, answers = opened(run), mojax.load(run), set()
    assert page.locator("#front .point").count() == len(policy.front.returns)
    for shares in (100, 0), (70, 30), (50, 50), (0, 0), (0, 100):
        for slider, share in zip(page.locator("#control input").all(), shares, strict=True):
            slider.fill(str(share))
        call = page.inner_text("#code").splitlines()[0]
        row = int(policy.index(ast.literal_eval(call[call.index("[") : -1])))
        assert page.inner_text("#answer") == f"Point {row} answers."
        assert page.locator("#front .chosen").all_text_contents() == [f"point {row}"]
        answers.add(row)
    assert len(answers) > 1
    page.locator("#front .point", has_text="point 1").first.dispatch_event("click")
    assert page.inner_text("#code").startswith("policy.point(1)")


def test_growth_curves_and_transfers_are_the_runs_own(run, opened):
    page, history = opened(run), lines(run)
    page.fill("#generation", "1")
    assert page.inner_text("#moment").startswith(f"2: {len(history[1]['front'])} points")
    assert [x.get_attribute("d").count("L") + 1 for x in page.locator(".curve").all()] == [
        len(history)
    ] * 2
    transfers = [
        f"member {member} took the agent of {parent} after generation {line['generation'] - 1}"
        for line in history
        for member, parent in enumerate(line["parents"])
        if member != parent
    ]
    assert page.locator("#lineage title").all_text_contents() == transfers != []


def test_many_objectives_get_parallel_axes_and_names_stay_text(opened, tmp_path):
    env = marks(6)
    trainer = tiny("conditioned-ppo", env, reference_point=(-99,) * 6)
    mojax.save(trainer.finish(trainer.init(jax.random.key(0))), tmp_path)
    page = opened(tmp_path)
    assert page.locator("#front text.name").all_text_contents() == list(env.spec.objectives)
    assert page.locator("#front .strand").count() == len(mojax.load(tmp_path).front.returns)
    assert page.locator("b, i").count() == 0


def test_tensorboard_reads_the_curves(run):
    board = EventAccumulator(str(run / "tensorboard")).Reload()
    logged = [(event.step, event.value) for event in board.Scalars("front/hypervolume")]
    assert logged == [(line["steps"], pytest.approx(line["hypervolume"])) for line in lines(run)]
    assert {"best/=1+1", "best/<b>x</b>", "learner/value_loss"} <= set(board.Tags()["scalars"])
