"""`mojax render`."""

import sys
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from mojax.host import animation, devices, outputs, saved, storage


def main(arguments: Sequence[str]) -> None:
    """Animates the chosen points, or else both ends of the front and its middle."""
    parser = saved.parser("render", "Animate a run's policies side by side.", plays=True)
    parser.add_argument("--out", type=Path, metavar="FILE.gif", help="(a new one in DIR)")
    given = parser.parse_args(arguments)
    out = given.out or outputs.unused(given.directory, "behaviour", suffix=".gif")
    outputs.require_new(out)
    devices.start(given.platform)
    policy = storage.load(given.directory)
    spread = np.unique(np.linspace(0, len(policy.front.returns) - 1, 3).round().astype(int))
    chosen = saved.chosen(policy, given) or [(row, "") for row in spread.tolist()]
    rows, reasons = zip(*chosen, strict=True)
    key, env = jax.random.key(given.seed), saved.task(policy, given)
    animation.render(key, policy, env, out, rows, reasons)
    print(f"saved {out}", file=sys.stderr)
