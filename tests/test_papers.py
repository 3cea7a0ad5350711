"""The scripts that reproduce the papers: a tiny size of each, and their arithmetic by hand."""

import importlib
import json
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from scipy import stats

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "experiments" / "papers"
SCRIPTS = "assimilation", "pensieve_table", "pensieve_claims"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)  # the devices that the tests have started
    return importlib.import_module


@pytest.fixture
def call(load, monkeypatch, tmp_path):
    def call(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *map(str, flags)])
        load(name).main()
        return (tmp_path / f"{name}.md").read_text(encoding="utf-8")

    return call


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_tiny_size_trains_only_what_is_left(name, load, call, tmp_path):
    runs = [cell.name(seed) for cell in load(name).plan("tiny") for seed in range(cell.seeds)]
    assert "not run" in call(name, "--size", "tiny", "--only", runs[0])
    partial = call(name, "--size", "tiny", "--report")
    whole = call(name, "--size", "tiny")
    assert whole.count("not run") < partial.count("not run")
    lines = (tmp_path / "scores.jsonl").read_text().splitlines()
    assert [json.loads(line)["run"] for line in lines] == runs


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_larger_sizes_have_valid_settings(name, load):
    for cell in (*load(name).plan("reduced"), *load(name).plan("full")):
        assert 0.9 * cell.steps < (x := cell.trainer()).generations * x.generation_steps, cell


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_manual_has_the_tables_of_the_saved_scores(name, call):
    page = (ROOT / "docs" / "papers.md").read_text(encoding="utf-8")
    for part in call(name, "--report", "--scores", FOLDER / "reduced.jsonl").split("\n\n"):
        assert part.strip() in page


def test_utility_and_dominance_by_hand(load):
    answers = load("answers")
    # Weights on the first objective rise from 0 to 1 in steps of 1/99.
    ours = {"returns": [[0, -1], [10, -11]], "answers": [0] * 50 + [1] * 50}
    idle, even = ({"returns": [point], "answers": [0] * 100} for point in ([0, -1], [-4, -4]))
    low, high = 49 / 2 / 99, 149 / 2 / 99  # the mean weight in each half
    assert answers.utility([ours]) == pytest.approx([(low - 1 + 21 * high - 11) / 2])
    assert answers.dominance([ours], [idle, even]) == [(0.5 + 1) / 2]


def test_the_window_holds_the_landed_members_near_the_contact_point(load):
    script = load("assimilation")
    costs = [[-40, -20], [-43, -21], [-45, -20], [-41, -23], [-1, -6], [-40, -20]]
    score = {"costs": costs, "landed": [1, 1, 1, 1, 0, 0.4]}
    centre = script.contact_point([score])
    assert (centre.tolist(), script.in_window(score, centre)) == ([-40, -20], 2)


def test_intervals_are_scipys(load):
    values = np.random.default_rng(0).normal(size=5)
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert load("study").margin(values) == pytest.approx((interval.high - interval.low) / 2)
