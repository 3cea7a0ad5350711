"""`mojax eval`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from mojax import indicators
from mojax.errors import TrainingError
from mojax.evaluation import evaluate
from mojax.host import devices, outputs, saved, sheets, storage
from mojax.host.cli import number


def main(arguments: Sequence[str]) -> None:
    """Plays the chosen points, or the whole front, on the same fresh episodes."""
    parser = saved.parser("eval", "Score a run's policies on fresh episodes.", plays=True)
    add = parser.add_argument
    add("--episodes", type=number(int, 2, 100_000), default=100, metavar="N", help="for each (100)")
    add("--out", type=Path, metavar="FILE.csv", help="also save the table")
    given = parser.parse_args(arguments)
    if given.out:
        outputs.require_new(given.out)
    devices.start(given.platform)
    policy, summary = storage.load(given.directory), storage.read_summary(given.directory)
    whole = [(row, "") for row in range(len(policy.front.returns))]
    rows, reasons = zip(*saved.chosen(policy, given) or whole, strict=True)
    key, env = jax.random.key(given.seed), saved.task(policy, given)
    discount = summary["return_discount"]
    scores = jax.device_get(
        evaluate(key, policy.take(rows), env, given.episodes, return_discount=discount)
    )
    returns, errors = np.where(
        scores.valid[:, None], [scores.returns, scores.standard_errors], np.nan
    )
    names, figures = policy.objectives, np.transpose(list(scores.info.values()))

    cells = [
        [row, reason, *map(sheets.estimate, means, spreads), *(f"{x:.4g}" for x in own)]
        for row, reason, means, spreads, own in zip(
            rows, reasons, returns, errors, figures, strict=True
        )
    ]
    sheets.show(["point", "chosen by", *names, *scores.info], cells)
    note = f"means of {given.episodes} episodes ± 1 standard error, at a discount of {discount:g}"
    if len(rows) == len(whole):
        volume = indicators.hypervolume(returns[scores.valid], summary["reference_point"])
        note += f"; hypervolume {volume:,.7g} from {tuple(summary['reference_point'])}"
    print(note, file=sys.stderr)
    if given.out:
        columns = [("point", rows), ("chosen_by", reasons)], zip(names, returns.T, strict=True)
        after = [
            *zip((f"{x}_standard_error" for x in names), errors.T, strict=True),
            *scores.info.items(),
        ]
        with outputs.writing(given.out):
            given.out.write_bytes(sheets.columns_as_csv(*columns, after))
    if not scores.valid.all():
        raise TrainingError(f"point {rows[scores.valid.argmin()]} met a non-finite step")
