"""`mojax export`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from mojax.errors import InputError
from mojax.host import devices, exporting, outputs, saved, sheets, storage


def main(arguments: Sequence[str]) -> None:
    """Exports the chosen point, or else the whole front."""
    parser = saved.parser("export", "Save a run's policies for use without mojax.", plays=False)
    parser.add_argument("--out", type=Path, metavar="DIR", help="(a new directory in the run's)")
    given = parser.parse_args(arguments)
    devices.start("cpu")
    policy = storage.load(given.directory)
    rows = [row for row, _ in saved.chosen(policy, given)]
    if len(rows) > 1:
        raise InputError(f"choose one point, or none for the whole front; got {len(rows)}")
    out = given.out or outputs.unused(given.directory, "export")
    exporting.export(policy, out, *rows)
    if rows:
        cells = map(sheets.estimate, *(column[rows[0]] for column in policy.front[:2]))
        sheets.show(["point", *policy.objectives], [[rows[0], *cells]])
    print(f"saved in {out}", file=sys.stderr)
