"""`front.png`."""

import itertools
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mojax.policy import Front
from mojax.training import Result

_FRONT, _OTHERS = "#1f5fbf", "#b8b8b8"
_PLAIN_TEXT: Any = {"text.parse_math": False, "text.usetex": False}  # names are never read as TeX


def draw(result: Result, title: str, path: Path) -> None:
    """Draws the front: scatters for 2 or 3 objectives, and otherwise an axis for each."""
    names, front, scores = result.policy.objectives, result.policy.front, result.evaluations.scores
    others = np.asarray(scores.returns)[scores.valid & (result.evaluations.point < 0)]
    with matplotlib.rc_context(_PLAIN_TEXT), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if len(names) in (2, 3):
            exact = result.trainer.exact_front() if len(names) == 2 else None
            figure = _scatters(names, front, others, exact)
        else:
            figure = _parallel_axes(names, np.asarray(front.returns), others)
        figure.suptitle(title)
        figure.savefig(path, dpi=130)


def _scatters(
    names: Sequence[str], front: Front, others: np.ndarray, exact: np.ndarray | None
) -> Figure:
    pairs = list(itertools.combinations(range(len(names)), 2))
    figure = Figure(figsize=(2 + 4.2 * len(pairs), 4.6), layout="constrained")
    returns, errors = np.transpose(front.returns), np.transpose(front.standard_errors)
    for axes, (x, y) in zip(figure.subplots(1, len(pairs), squeeze=False)[0], pairs, strict=True):
        if exact is not None:
            style = "k-" if len(exact) > 100 else "k+"
            axes.plot(exact[:, x], exact[:, y], style, lw=0.7, ms=11, mew=0.7, label="exact front")
        if len(others):
            axes.plot(others[:, x], others[:, y], ".", color=_OTHERS, label="other policies")
        look = {"fmt": "o", "ms": 4, "elinewidth": 0.6, "color": _FRONT}
        axes.errorbar(returns[x], returns[y], errors[y], errors[x], label="front ± 1 s.e.", **look)
        axes.set(xlabel=names[x], ylabel=names[y])
        axes.grid(alpha=0.25)
    figure.axes[0].legend(frameon=False)
    return figure


def _parallel_axes(names: Sequence[str], returns: np.ndarray, others: np.ndarray) -> Figure:
    figure = Figure(figsize=(max(6.2, 1.3 * len(names)), 4.6), layout="constrained")
    axes, places, every = figure.subplots(), range(len(names)), np.vstack([returns, others])
    low, high = every.min(axis=0), every.max(axis=0)
    for points, colour in [(others, _OTHERS), (returns, _FRONT)]:
        for heights in (points - low) / np.where(high > low, high - low, 1):
            axes.plot(heights, ".-", color=colour, alpha=0.5, lw=0.8)
    for place in places:
        axes.plot([place, place], [0, 1], "k", lw=0.7)
        axes.text(place, -0.03, f"{low[place]:.4g}", ha="center", va="top")
        axes.text(place, 1.03, f"{high[place]:.4g}", ha="center", va="bottom")
    axes.set_xticks(places, names)
    axes.set(yticks=[], ylim=(-0.1, 1.1), frame_on=False)
    axes.tick_params(length=0)
    return figure
