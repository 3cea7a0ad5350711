import csv
import json
import shutil

import numpy as np
import pytest
from scipy import stats

SLOW, FAST = "assimilation learning_rate=0.001", "assimilation learning_rate=0.05"
CLEAN = "a,b\n1,3\n2,1\n0.5,0.5\n"


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def front(run):
    return sorted((float(x["<b>x</b>"]), float(x["'=1+1"])) for x in table(run / "front.csv"))


def utilities(points):
    return np.array([max(w * x + (1 - w) * y for x, y in points) for w in np.linspace(0, 1, 100)])


def test_the_figures_equal_a_plain_calculation_from_the_csv_files(runs, command, tmp_path):
    status, out, _ = command(
        "compare", runs, "--baseline", SLOW, "--reference-point", -90, -80, "--out", "c"
    )
    rows = {row["method"]: row for row in table(tmp_path / "c" / "table.csv")}
    assert (status, list(rows), rows[SLOW]["episodic_dominance"]) == (0, [SLOW, FAST], "")
    rivals = [front(run) for run in runs.glob("*=0.001/seed-*")]

    def figures(points):
        (xs, ys), ours = np.transpose(points), utilities(points)
        return {
            "hypervolume": np.diff(xs, prepend=-90) @ (ys + 80),
            "expected_utility": ours.mean(),
            "episodic_dominance": np.mean([ours > utilities(rival) for rival in rivals]),
            "sparsity": (np.diff(xs) ** 2 + np.diff(ys) ** 2).mean(),
        }

    seeds = [figures(front(run)) for run in runs.glob("*=0.05/seed-*")]
    for name in seeds[0]:
        values = [seed[name] for seed in seeds]
        margin = stats.t.ppf(0.975, 2) * stats.sem(values)
        assert float(rows[FAST][name]) == pytest.approx(np.mean(values))
        assert float(rows[FAST][f"{name}_margin"]) == pytest.approx(margin)
    assert FAST in out
    assert r"assimilation learning\_rate=0.05 & 3 &" in (tmp_path / "c" / "table.tex").read_text()
    assert {"fronts.png", "curves.pdf", "table.md"} <= {x.name for x in (tmp_path / "c").iterdir()}


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"status": "stopped"}, "is unfinished"),
        ({"return_discount": 0.9}, "differ in return_discount"),
        ({"task_program_hash": "other"}, "differ in their task"),
        ({}, "are both seed 0"),
    ],
)
def test_runs_that_do_not_belong_together_are_refused(run, command, tmp_path, edit, message):
    copy = shutil.copytree(run, tmp_path / "copy") / "summary.json"
    copy.write_text(json.dumps(json.loads(copy.read_text()) | edit))
    status, _, error = command("compare", run, "copy")
    assert (status, message in error, (tmp_path / "runs").exists()) == (2, True, False)


def compared(command, tmp_path, text, *flags):
    (tmp_path / "peer.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    status, _, error = command(
        "compare", "peer.csv", "--reference-point", 0, 0, "--out", "c", *flags
    )
    return error if status else table(tmp_path / "c" / "table.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff\r\nA; B\r\n1;3\r\n;\r\n2;1e0\r\n",
        ',a,b\n0,"1",3\n1,2,1\n',
        "a\tb\n1\t3\n2\t1",
    ],
)
def test_a_csv_reads_the_same_however_it_was_saved(command, tmp_path, text):
    (row,) = compared(command, tmp_path, text)
    assert (row["method"], row["hypervolume"], row["hypervolume_margin"]) == ("peer", "4.0", "")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a;b\n1,5;3\n", "line 2 of peer.csv has '1,5'"),
        ("a,b\n1,nan\n", "has 'nan'"),
        ("a,b\n1,2,3\n", "has 3 cells"),
        ("1,3\n2,1\n", "needs a header"),
        ("a,b\n", "no points"),
        ("seed,a,b\n0,1,3\nTotal,1,3\n", "is a total"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_csv_that_could_be_misread_is_refused(command, tmp_path, text, message):
    assert message in compared(command, tmp_path, text)


def test_a_label_is_the_same_in_any_spelling(command, tmp_path):
    (row,) = compared(command, tmp_path, "method,seed,a,b\nPeer,0,1,3\nPEER,0.0,2,1\n")
    assert (row["method"], row["seeds"], row["hypervolume"]) == ("Peer", "1", "4.0")


def test_one_cap_holds_for_every_front_and_labels_stay_text(command, tmp_path):
    points = [(1, 4), (2, 3), (3, 2), (4, 1)]
    lines = [
        f"{label},{n},{x},{y}" for label in ("=1+1", "<b>x</b>") for n in (0, 1) for x, y in points
    ]
    rows = compared(command, tmp_path, "\n".join(["method,seed,a,b", *lines]), "--points", 2)
    assert [(x["method"], x["seeds"], x["hypervolume"]) for x in rows] == [
        ("'=1+1", "2", "7.0"),
        ("<b>x</b>", "2", "7.0"),
    ]
    assert r"| \<b\>x\</b\> |" in (tmp_path / "c" / "table.md").read_text("utf-8")
    assert r"\textless{}b\textgreater{}x" in (tmp_path / "c" / "table.tex").read_text("utf-8")


def test_a_csvs_columns_are_matched_to_the_runs_by_name(run, command, tmp_path):
    swapped = "\n".join(["'=1+1,<B>X</B>", *(f"{y},{x}" for x, y in front(run))])
    (tmp_path / "peer.csv").write_text(swapped)
    command("compare", run, "peer.csv", "--out", "c")
    ours, theirs = table(tmp_path / "c" / "table.csv")
    assert (theirs["hypervolume"], theirs["episodic_dominance"]) == (ours["hypervolume"], "0.0")
    assert "exists already" in command("compare", run, "--out", "c")[2]
