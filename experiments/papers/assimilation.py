"""Figure 2 and Table 2 of Kim, Park and Ahn (2022): `mo-vmpo` against `assimilation`.

    python experiments/papers/assimilation.py OUT [--size full] [--only pendulum]

Only the final members count, as in the paper. docs/papers.md says how the window is restated.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import study
from matplotlib.figure import Figure
from moocore import is_nondominated
from study import Cell, Score, Study, estimate

import mojax
from mojax.indicators import hypervolume

METHODS = "mo-vmpo", "assimilation"
PUBLISHED = {10: (1, 1), 50: (1, 4), 100: (2, 7)}  # Table 2: repeats, and each method's count
WINDOW = 0.1  # the paper's reaches about a tenth to each side of its centre
MEASURES = {
    "In the window": ".1f",
    "Distinct front points": ".1f",
    "Hypervolume": ",.0f",
    "Mean utility": ".1f",
    "Of the worst quarter": ".1f",
    "Landings, %": ".1f",
}
# Each task's steps and final episodes, and each preset's seeds. The paper gives no budget.
SIZES = {
    "tiny": ({"pendulum": (300_000, 2)}, {"default": 2}),
    "reduced": (
        {"lunar-lander": (30_000_000, 32), "pendulum": (15_000_000, 128)},
        {"paper": 1, "default": 10},
    ),
    "full": (
        {"lunar-lander": (1_000_000_000, 128), "pendulum": (500_000_000, 256)},
        {"paper": 100, "default": 100},
    ),
}


def plan(size: str) -> Iterator[Cell]:
    tasks, presets = SIZES[size]
    for task, preset, method in itertools.product(tasks, presets, METHODS):
        steps, episodes = tasks[task]
        settings = {"members": 51, "final_episodes": episodes}
        yield Cell(task, method, steps, presets[preset], preset, settings)


def score(result: mojax.Result) -> Score:
    """Each member's returns, and the costs that Figure 2 plots: on the lander, the bare ones."""
    rows, members = result.evaluations.scores, slice(result.trainer.members)
    if not rows.valid[members].all():
        raise mojax.TrainingError("a member went non-finite")
    scores = {"returns": rows.returns[members]}
    if "landed" in rows.info:
        costs = np.column_stack([rows.info["fuel_penalty"], rows.info["time_penalty"]])
        scores |= {"costs": costs[members], "landed": rows.info["landed"][members]}
    return scores


def points(score: Score) -> np.ndarray:
    """The members in Figure 2's plane. On bare costs a crash would win, so landers must land."""
    if "landed" not in score:
        return np.array(score["returns"])
    return np.array(score["costs"])[np.array(score["landed"]) > 0.5]


def contact_point(scores: Sequence[Score]) -> np.ndarray:
    """The median, over runs, of the member that is best for equal weights."""
    best = [x[x.sum(axis=1).argmax()] for x in map(points, scores) if len(x)]
    return np.median(best, axis=0) if best else np.full(2, np.nan)


def in_window(score: Score, centre: np.ndarray) -> int:
    return int((np.abs(points(score) - centre) <= WINDOW * np.abs(centre)).all(axis=1).sum())


def measures(score: Score, task: str, centre: np.ndarray) -> np.ndarray:
    """In the order of `MEASURES`. A member's utility is its return under its own preference."""
    returns = np.array(score["returns"])
    utilities = np.sort((returns * mojax.preferences.spread(len(returns), 2)).sum(axis=1))
    return np.array(
        [
            in_window(score, centre),
            is_nondominated(returns.round(), maximise=True).sum(),
            hypervolume(returns, study.environment(task).spec.reference_point),
            utilities.mean(),
            utilities[: len(utilities) // 4].mean(),
            100 * np.mean(score.get("landed", np.nan)),
        ]
    )


def summary(saved: Study, pair: Sequence[Cell], centre: np.ndarray) -> Iterator[list[str]]:
    """A row for each method, and one for their difference on the seeds that both have."""

    def row(title: str, seeds: list[np.ndarray], sign: str = "") -> list[str]:
        columns = zip(np.reshape(seeds, (-1, len(MEASURES))).T, MEASURES.values(), strict=True)
        cells = ["" if np.isnan(x).any() else estimate(x, sign + style) for x, style in columns]
        return [f"`{pair[0].preset}`", title, str(len(seeds)), *cells]

    sides = []
    for cell in pair:
        scores = saved.scores(cell)
        sides.append({x["seed"]: measures(x, cell.task, centre) for x in scores})
        yield [*row(f"`{cell.method}`", list(sides[-1].values())), study.seconds(scores)]
    without, using = sides
    if len(gains := [using[seed] - without[seed] for seed in using if seed in without]) > 1:
        yield [*row("Paired gain", gains, "+"), ""]


def counts(saved: Study, pair: Sequence[Cell], centre: np.ndarray) -> list[str]:
    """A row of Table 2: the members in the window, summed over so many repeats."""
    each = [[in_window(x, centre) for x in saved.scores(cell)] for cell in pair]
    return [
        f"{sum(each[0][:repeats])} against {sum(each[1][:repeats])}"
        if min(map(len, each)) >= repeats
        else study.NOT_RUN
        for repeats in PUBLISHED
    ]


def draw(saved: Study, pairs: Sequence[Sequence[Cell]], centres: dict[str, np.ndarray]) -> None:
    """Figure 2: the circles grow with the members that round to a point, over all seeds."""
    figure = Figure((10, 3.8 * len(pairs)), dpi=110, layout="constrained")
    grid = figure.subplots(len(pairs), 2, sharex="row", sharey="row", squeeze=False)
    for cell, axes in zip(itertools.chain(*pairs), grid.flat, strict=True):
        scores, centre = saved.scores(cell), centres[cell.task]
        found = np.vstack([np.empty((0, 2)), *map(points, scores)]).round()
        places, members = np.unique(found, axis=0, return_counts=True)
        axes.scatter(*places.T, s=14 * members, alpha=0.35, linewidths=0, label="members")
        front = places[is_nondominated(places, maximise=True)] if len(places) else places
        axes.scatter(*front.T, s=7, color="black", label="not dominated")
        box = centre * (1 + WINDOW * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]))
        axes.fill(*box.T, fill=False, color="#d55e00", label="the window")
        lander = cell.task == "lunar-lander"
        names = ("fuel penalty", "time penalty") if lander else ("upright", "energy")
        budget = f"{study.amount(cell.steps)} steps, {len(scores)} seeds, {cell.preset} preset"
        if not scores:
            axes.text(0.5, 0.5, study.NOT_RUN, transform=axes.transAxes, ha="center")
        axes.set(title=f"{cell.method} on {cell.task}\n{budget}", xlabel=names[0], ylabel=names[1])
    grid[-1, 0].legend(loc="lower left")
    figure.savefig(saved.out / "assimilation.png")


def report(saved: Study, size: str) -> str:
    pairs = [list(x) for _, x in itertools.groupby(plan(size), lambda x: (x.task, x.preset))]
    parts, centres = [], {}
    table_2 = [["The paper's lander", "", *(f"{a} against {b}" for a, b in PUBLISHED.values())]]
    for task, (steps, _) in SIZES[size][0].items():
        own = [pair for pair in pairs if pair[0].task == task]
        tuned = [x for cell in own[-1] for x in saved.scores(cell)]
        centre = centres[task] = contact_point(tuned)
        header = ["Preset", "Method", "Seeds", *MEASURES, "Seconds"]
        parts += [
            f"`{task}`, 51 members, {study.amount(steps)} steps. The window is within "
            f"{WINDOW:.0%} of ({centre[0]:.1f}, {centre[1]:.1f}).\n",
            study.table(header, [row for pair in own for row in summary(saved, pair, centre)]),
        ]
        table_2 += [[f"`{task}`", f"`{x[0].preset}`", *counts(saved, x, centre)] for x in own]
    parts.append(study.table(["Table 2", "Preset", *(f"{n} repeats" for n in PUBLISHED)], table_2))
    draw(saved, [pair for pair in pairs if pair[0].preset == "default"], centres)
    return "\n".join(parts)


def main() -> None:
    study.main(__doc__, plan, score, report, "assimilation")


if __name__ == "__main__":
    main()
