"""`mojax compare`."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import special

from mojax import indicators
from mojax.errors import InputError, require_known
from mojax.host import entries, outputs, plot, records, sheets
from mojax.host.cli import Parser, number
from mojax.host.entries import Entry, Field

_FIGURES = {
    "hypervolume": "HV",
    "expected_utility": "UT",
    "episodic_dominance": "ED",
    "sparsity": "sparsity",
}
_FILES = (
    "table.csv",
    "table.md",
    "table.tex",
    "fronts.png",
    "fronts.pdf",
    "curves.png",
    "curves.pdf",
)
_CONFIDENCE = 0.95


def main(arguments: Sequence[str]) -> None:
    """Prints the table, and saves it with the pictures."""
    given = _parser().parse_args(arguments)
    out = given.out or outputs.unused(Path("runs"), "compare")
    paths = [out / name for name in _FILES]
    outputs.require_new(*paths)
    field = entries.gather(given.paths)
    reference = _reference_point(field, given.reference_point)
    baseline = given.baseline or next(iter(field.groups))
    require_known("baseline", baseline, field.groups)
    groups = {
        label: [x._replace(returns=indicators.at_most(x.returns, given.points)) for x in group]
        for label, group in field.groups.items()
    }

    rows, cells = [], []
    for label, group in groups.items():
        rivals = [] if label == baseline else groups[baseline]
        means, margins = _interval(np.array([_figures(x, reference, rivals) for x in group]))
        costs = np.mean([_costs(entry) for entry in group], axis=0)
        numbers = [*np.column_stack([means, margins]).ravel(), *costs]
        rows.append([label, len(group), *("" if math.isnan(x) else float(x) for x in numbers)])
        texts = [*map(sheets.estimate, means, margins), *(f"{x:,.0f}" for x in costs)]
        cells.append([label, len(group), *("" if text == "nan" else text for text in texts)])
    short = ["method", "seeds", *_FIGURES.values(), "steps", "seconds"]
    long = [*short[:2], *(name + x for name in _FIGURES for x in ("", "_margin")), *short[-2:]]
    note = (
        f"Means ± the {_CONFIDENCE:.0%} confidence interval over seeds. HV is from {reference}, "
        f"ED is against {baseline}, and a front has at most {given.points} points."
    )

    with outputs.writing(paths[0]):
        paths[0].write_bytes(sheets.as_csv(long, rows).encode())
        paths[1].write_text(sheets.as_markdown(short, cells, note), encoding="utf-8")
        paths[2].write_text(sheets.as_latex(short, cells, note), encoding="utf-8")
        _draw(field._replace(groups=groups), reference, given.points, paths[3:])
    sheets.show(short, cells)
    print(sheets.printable(note), f"saved in {out}", sep="\n", file=sys.stderr)


def _reference_point(field: Field, given: Sequence[float] | None) -> tuple[float, ...]:
    """The user's, or else the least of the runs' own in each objective."""
    if given is None and not field.summaries:
        raise InputError("CSV files have no reference point; give --reference-point")
    point = given or np.min([summary["reference_point"] for summary in field.summaries], axis=0)
    if len(point) != len(field.objectives):
        raise InputError(f"--reference-point needs a number for each of {field.objectives}")
    return tuple(map(float, point))


def _figures(entry: Entry, reference: Sequence[float], rivals: Sequence[Entry]) -> list[float]:
    wins = [indicators.episodic_dominance(entry.returns, rival.returns) for rival in rivals]
    return [
        indicators.hypervolume(entry.returns, reference),
        indicators.expected_utility(entry.returns),
        float(np.mean(wins or math.nan)),
        indicators.sparsity(entry.returns),
    ]


def _costs(entry: Entry) -> list[float]:
    seconds = [entry.summary.get(f"{part}_seconds") for part in ("compile", "train")]
    return [entry.summary.get("steps", math.nan), np.array(seconds, float).sum()]


def _interval(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean, and half the width of its interval by Student's t. One seed has none."""
    count, means = len(seeds), seeds.mean(axis=0)
    if count == 1:
        return means, means * math.nan
    factor = special.stdtrit(count - 1, (1 + _CONFIDENCE) / 2)
    return means, factor * seeds.std(axis=0, ddof=1) / math.sqrt(count)


def _draw(field: Field, reference: Sequence[float], cap: int, paths: Sequence[Path]) -> None:
    def curve(run: Path) -> np.ndarray:
        rows = []
        for line in records.history(run):
            front = np.reshape(line["front"], (-1, len(reference)))
            volume = indicators.hypervolume(indicators.at_most(front, cap), reference, quick=True)
            rows.append([line["steps"], line["seconds"], volume])
        return np.array(rows, float).reshape(-1, 3)

    title = field.summaries[0]["task"] if field.summaries else ""
    layers = [
        plot.Layer(label, np.vstack([x.returns for x in group]), plot.style(n) | {"alpha": 0.7})
        for n, (label, group) in enumerate(field.groups.items())
    ]
    plot.fronts(field.objectives, layers, f"{title}: every seed's front".lstrip(": "), *paths[:2])
    curves = {
        label: list(filter(len, (curve(entry.path) for entry in group if entry.summary)))
        for label, group in field.groups.items()
    }
    if any(curves.values()):
        plot.curves(curves, title, *paths[2:])


def _parser() -> Parser:
    parser = Parser(prog="mojax compare", description="Set methods side by side, over their seeds.")
    add, anywhere = parser.add_argument, number(float, -1e38, 1e38)
    add("paths", type=Path, nargs="+", metavar="PATH", help="a run, a directory of runs, or a CSV")
    add("--baseline", metavar="LABEL", help="the row that ED is measured against (the first)")
    add("--reference-point", type=anywhere, nargs="+", metavar="X", help="of HV (the runs' lowest)")
    add(
        "--points", type=number(int, 1, 4096), default=100, metavar="N", help="cap on a front (100)"
    )
    add("--out", type=Path, metavar="DIR", help="for the tables and pictures (under runs/)")
    return parser
