"""`front.csv` and `evaluations.csv`."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from mojax.host import sheets
from mojax.host.sheets import Column
from mojax.training import Result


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
    files = [("front.csv", front_rows, []), ("evaluations.csv", all_rows, [("point", point)])]
    for name, rows, last in files:
        first, own, rest = (
            [(title, np.asarray(column)[rows]) for title, column in columns]
            for columns in (before, returns, after + last)
        )
        text = sheets.columns_as_csv([("index", range(len(rows))), *first], own, rest)
        (directory / name).write_bytes(text)
