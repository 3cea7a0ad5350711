"""Two claims on `dst-2d`: that `q-pensieve` needs 1/19 of `sac-grid`'s samples (Hung et al., 2023),
and that each mechanism of `pensieve-population` helps.

    python experiments/papers/pensieve_claims.py OUT [--size full] [--only sac-grid]

Each budget is a run of its own. Part of a longer run would understate what a budget can do, as its
schedules would not have ended.
"""

from collections.abc import Iterator

import answers
import numpy as np
import study
from matplotlib.figure import Figure
from study import Cell, Study, estimate

TASK, RIVALS = "dst-2d", ("q-pensieve", "sac-grid")
SWITCHES = {
    "": {},
    "without shared critics": {"share_critics": False},
    "without assimilation": {"assimilate": False},
    "without either": {"share_critics": False, "assimilate": False},
    "without steering": {"steering_gain": 0.0},
}
# The rivals' budgets and preset, the population's budget and switches, and the seeds.
SIZES = {
    "tiny": ([20_000], "default", 20_000, ["without either"], 1),
    "reduced": ([20_000, 80_000, 380_000, 1_500_000], "default", 1_500_000, SWITCHES, 5),
    "full": ([380_000, 1_500_000, 7_220_000, 28_500_000], "paper", 1_500_000, SWITCHES, 5),
}


def ladder(size: str, method: str) -> list[Cell]:
    budgets, preset, *_, seeds = SIZES[size]
    return [Cell(TASK, method, steps, seeds, preset) for steps in budgets]


def ablations(size: str) -> list[Cell]:
    *_, steps, labels, seeds = SIZES[size]
    method = "pensieve-population"
    return [Cell(TASK, method, steps, seeds, settings=SWITCHES[x], label=x) for x in labels]


def plan(size: str) -> Iterator[Cell]:
    for method in RIVALS:
        yield from ladder(size, method)
    yield from ablations(size)


def samples(saved: Study, size: str) -> str:
    """Tabulates and draws UT against the budget."""
    figure = Figure((7, 4), dpi=110, layout="constrained")
    axes, rows = figure.subplots(), []
    for method in RIVALS:
        cells = ladder(size, method)
        each = [answers.utility(saved.scores(cell)) for cell in cells]
        texts = [f"{estimate(x)} ({len(x)})" if x else study.NOT_RUN for x in each]
        rows.append([f"`{method}`", f"`{cells[0].preset}`", *texts])
        run = [
            (c.steps, np.mean(x), study.margin(x)) for c, x in zip(cells, each, strict=True) if x
        ]
        axes.errorbar(*np.reshape(run, (-1, 3)).T, marker="o", capsize=3, label=method)
    title = f"{TASK}: {cells[0].preset} preset, up to {cells[0].seeds} seeds, 95% intervals"
    axes.set(title=title, xscale="log", xlabel="steps, over all agents", ylabel="UT")
    axes.legend()
    figure.savefig(saved.out / "samples.png")
    return study.table(
        ["UT (seeds), by steps", "Preset", *(study.amount(c.steps) for c in cells)], rows
    )


def mechanisms(saved: Study, size: str) -> str:
    cells, rows = ablations(size), []
    whole = {x["seed"]: answers.utilities(x).mean() for x in saved.scores(cells[0])}
    for cell in cells:
        scores = saved.scores(cell)
        gains = [
            answers.utilities(x).mean() - whole[x["seed"]] for x in scores if x["seed"] in whole
        ]
        rows.append(
            [
                cell.label.capitalize() or "Whole",
                study.amount(cell.steps),
                len(scores),
                estimate(answers.volume(scores, TASK), ",.0f"),
                estimate(answers.utility(scores), ".3f"),
                "" if cell is cells[0] else estimate(gains, "+.3f"),
            ]
        )
    header = [
        "`pensieve-population`, `default` preset",
        "Steps",
        "Seeds",
        "HV",
        "UT",
        "Paired change",
    ]
    return study.table(header, rows)


def report(saved: Study, size: str) -> str:
    return f"{samples(saved, size)}\n{mechanisms(saved, size)}"


def main() -> None:
    study.main(__doc__, plan, answers.score, report, "pensieve_claims")


if __name__ == "__main__":
    main()
