"""`report.html`: a run's figures as JSON, in one page with the script that draws them."""

import json
import math
import string
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mojax.training import Result

_PAGE = Path(__file__).with_name("page")
_MOST_FRONTS, _MOST_LINES, _MOST_TRANSFERS = 64, 1000, 5000  # beyond, an even choice is shown


def write(
    result: Result, summary: Mapping[str, Any], lines: Sequence[Mapping[str, Any]], path: Path
) -> None:
    """Writes the page, from the run's summary and the lines of its `metrics.jsonl`."""
    front, exact = result.policy.front, result.trainer.exact_front()
    transfers = [
        (line["generation"] - 1, parent, member)
        for line in lines
        for member, parent in enumerate(line["parents"])
        if parent != member
    ]
    data = {
        "summary": summary,
        "returns": np.asarray(front.returns, float).tolist(),
        "errors": np.asarray(front.standard_errors, float).tolist(),
        "exact": [] if exact is None else _some(exact.tolist(), _MOST_LINES),
        "fronts": [_only(x, "generation", "steps", "front") for x in _some(lines, _MOST_FRONTS)],
        "curve": [_only(x, "steps", "seconds", "hypervolume") for x in _some(lines, _MOST_LINES)],
        "members": result.trainer.members,
        "generations": int(result.generation),
        "transfers": _some(transfers, _MOST_TRANSFERS),
        "transferCount": len(transfers),
    }
    parts = {name: (_PAGE / f"report.{name}").read_text("utf-8") for name in ("html", "css", "js")}
    # With no "<" left, nothing in a name can end the element that holds the JSON.
    parts["data"] = json.dumps(data, separators=(",", ":")).replace("<", r"\u003c")
    path.write_text(string.Template(parts.pop("html")).substitute(parts), "utf-8")


def _some(rows: Sequence[Any], most: int) -> list[Any]:
    """An even choice that ends with the last."""
    return list(rows[:: -max(1, math.ceil(len(rows) / most))])[::-1]


def _only(line: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: line[name] for name in names}
