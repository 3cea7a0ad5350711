"""Tables of text, for a terminal or a file. Whatever a cell holds stays text."""

import csv
import io
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

Column = tuple[str, Any]
Rows = Iterable[Sequence[Any]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_LATEX = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
}


def estimate(mean: float, margin: float) -> str:
    """A figure and its margin, to the margin's second digit. Without one, to six digits.

    >>> estimate(345.678, 0.52), estimate(12345.678, 0), estimate(0.5, math.nan)
    ('345.68 ± 0.52', '12,345.7 ± 0.0', '0.5')
    """
    if not math.isfinite(mean + margin):
        return f"{mean:,.0f}" if abs(mean) >= 1e5 else f"{mean:,.6g}"
    places = max(0, 1 - math.floor(math.log10(max(margin, abs(mean) * 1e-4) or 1)))
    return f"{mean:,.{places}f} ± {margin:,.{places}f}"


def show(header: Sequence[str], rows: Rows) -> None:
    """Prints a table on stdout, at its full width so that no figure is cut."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, name in enumerate(header):
        table.add_column(printable(name), justify="right" if number else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    Console(width=sys.maxsize, markup=False, emoji=False, highlight=False).print(table)


def as_csv(header: Sequence[str], rows: Rows) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    csv.writer(text).writerows(
        ["'" + x if isinstance(x, str) and x.startswith(_FORMULA_STARTS) else x for x in row]
        for row in (header, *rows)
    )
    return text.getvalue()


def columns_as_csv(*parts: Iterable[Column]) -> bytes:
    """Joins the columns before the objectives', theirs, and those after. Where names clash, the
    objective keeps its own."""
    before, returns, after = map(list, parts)
    taken = {name for name, _ in returns}

    def unique(name: str) -> str:
        while name in taken:
            name += "_"
        taken.add(name)
        return name

    header = [unique(name) for name, _ in before] + [name for name, _ in returns]
    header += [unique(name) for name, _ in after]
    return as_csv(header, zip(*(x for _, x in before + returns + after), strict=True)).encode()


def as_markdown(header: Sequence[str], rows: Rows, note: str) -> str:
    def escaped(text: Any) -> str:
        return re.sub(r"([\\`*_<>\[\]|&~$])", r"\\\1", printable(text))

    lines = [list(map(escaped, row)) for row in (header, *rows)]
    lines.insert(1, ["---"] + ["--:"] * (len(header) - 1))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{escaped(note)}\n"


def as_latex(header: Sequence[str], rows: Rows, note: str) -> str:
    """A `tabular` with the rules of the booktabs package."""
    first, *rest = (
        " & ".join(printable(cell).translate(str.maketrans(_LATEX)) for cell in row) + r" \\"
        for row in (header, *rows)
    )
    start = rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}"
    lines = start, r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"
    return "\n".join([f"% {printable(note)}", *lines, ""])


def printable(cell: Any) -> str:
    """Line breaks and a terminal's control characters become spaces."""
    return "".join(character if character.isprintable() else " " for character in str(cell))
