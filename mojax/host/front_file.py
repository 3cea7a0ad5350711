"""Reading fronts from CSV: a run's own `front.csv`, or another library's."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mojax.errors import InputError

_LABELS = "method", "seed"
_TOTALS = {"total", "sum", "mean", "average"}
_MOST_BYTES = 50_000_000

Rows = list[tuple[int, list[str]]]


def read(path: Path, objectives: Sequence[str]) -> dict[tuple[str, str], np.ndarray]:
    """Returns the points of each (method, seed). Both are "" where there is no such column.

    Objectives are found by name. If none is, and there are just as many other columns, they are
    taken in order.
    """
    header, rows = _table(path)
    names = list(map(_plain, header))
    found = [_columns(name, header) for name in objectives]
    labels = [
        names.index(x) if x in names and [names.index(x)] not in found else None for x in _LABELS
    ]
    if not any(found) and len(spare := _spare(header)) == len(objectives):
        found = [[column] for column in spare]
    for name, columns in zip(objectives, found, strict=True):
        if len(columns) != 1:
            raise InputError(
                f"{path} has {len(columns) or 'no'} columns named {name!r}; it needs a header with "
                f"{', '.join(objectives)}, and its first row has {', '.join(header)[:200]}"
            )
    fronts: dict[tuple[str, str], list[list[float]]] = {}
    spellings: dict[str, str] = {}  # a label keeps its first
    for line, row in rows:
        if len(row) < len(header) or any(row[len(header) :]):
            raise InputError(
                f"line {line} of {path} has {len(row)} cells, and its header {len(header)}"
            )
        point = [_number(row[column]) for (column,) in found]
        if not np.isfinite(point).all():
            cell = row[found[np.isfinite(point).argmin()][0]]
            raise InputError(
                f"line {line} of {path} has {cell!r}, where a number such as -1234.5 belongs"
            )
        if totals := _TOTALS & set(map(_plain, row)):
            raise InputError(f"line {line} of {path} is a {min(totals)}, not a point; remove it")
        cells = ("" if column is None else row[column] for column in labels)
        method, seed = (spellings.setdefault(_plain(x), x) for x in map(_whole, cells))
        fronts.setdefault((method, seed), []).append(point)
    if not fronts:
        raise InputError(f"{path} has no points")
    return {label: np.array(points) for label, points in fronts.items()}


def objectives(path: Path) -> list[str]:
    """The columns that have a standard error beside them, or else all but labels and indices."""
    header, _ = _table(path)
    names = [name for name in header if f"{name}_standard_error" in header]
    return [name.removeprefix("'") for name in names or [header[x] for x in _spare(header)]]


def _table(path: Path) -> tuple[list[str], Rows]:
    """The header, and the rows that are not blank with their line numbers."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES // 10**6} MB")
        lines = path.read_text(encoding="utf-8-sig").splitlines(keepends=True)
        first = next((line for line in lines if line.strip()), "")
        separator = max(",;\t|", key=lambda x: len(next(csv.reader([first], delimiter=x), [])))
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8") from None
    except (OSError, csv.Error) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    rows = [(line, row) for line, row in rows if any(row)]
    if not rows:
        raise InputError(f"{path} is empty")
    if all(math.isfinite(_number(cell)) for cell in rows[0][1] if cell):
        raise InputError(f"{path} has only numbers in its first row; it needs a header of names")
    return rows[0][1], rows[1:]


def _columns(name: str, header: Sequence[str]) -> list[int]:
    """Those of exactly that name, or else of that name in any case."""
    exact = [x for x, title in enumerate(header) if title in (name, "'" + name)]
    return exact or [x for x, title in enumerate(header) if _plain(title) == _plain(name)]


def _spare(header: Sequence[str]) -> list[int]:
    return [x for x, name in enumerate(header) if _plain(name) not in ("", "index", *_LABELS)]


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).casefold().removeprefix("'").rstrip(".")
    return " ".join(name.replace("_", " ").split())


def _whole(label: str) -> str:
    return re.sub(r"^(\d+)\.0+$", r"\1", label)


def _number(cell: str) -> float:
    try:
        return float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
