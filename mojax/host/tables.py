"""`front.csv` and `evaluations.csv`."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mojax.training import Result

Column = tuple[str, ArrayLike]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write(result: Result, directory: Path) -> None:
    """Writes a row for each point of the front, and a row for each policy that was scored."""
    evaluations, scores = result.evaluations, result.evaluations.scores
    point = np.asarray(evaluations.point)
    on_front = np.flatnonzero(point >= 0)

    def each(pattern: str, columns: ArrayLike) -> list[Column]:
        names = [pattern.format(name) for name in result.policy.objectives]
        return list(zip(names, np.transpose(columns), strict=True))

    def measured(columns: list[Column]) -> list[Column]:
        return [(name, np.where(scores.valid, column, np.nan)) for name, column in columns]

    before = each("preference_{}", evaluations.preferences)
    returns = measured(each("{}", scores.returns))
    after = [
        *measured(each("{}_standard_error", scores.standard_errors)),
        ("member", evaluations.member),
        ("generation", evaluations.generation),
        *measured(list(scores.info.items())),
    ]
    front_rows, all_rows = on_front[point[on_front].argsort()], np.flatnonzero(evaluations.used)
    _write(directory / "front.csv", front_rows, before, returns, after)
    _write(directory / "evaluations.csv", all_rows, before, returns, [*after, ("point", point)])


def _write(
    path: Path,
    rows: np.ndarray,
    before: Sequence[Column],
    returns: Sequence[Column],
    after: Sequence[Column],
) -> None:
    """Writes an index, then the columns' `rows`. Where names clash, the objective keeps its own."""
    taken = {name for name, _ in returns}

    def unique(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    header = [unique("index"), *(unique(name) for name, _ in before)]
    header += [*(name for name, _ in returns), *(unique(name) for name, _ in after)]
    columns = [np.asarray(column)[rows] for _, column in (*before, *returns, *after)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        # A leading apostrophe keeps a spreadsheet from running a name as a formula.
        writer.writerow("'" + name if name.startswith(_FORMULA_STARTS) else name for name in header)
        writer.writerows(zip(range(len(rows)), *columns, strict=True))
