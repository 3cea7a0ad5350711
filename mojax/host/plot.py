"""Pictures of fronts and of curves."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullLocator

from mojax.training import Result

# From Okabe and Ito's palette, which readers with any colour vision can tell apart.
_COLOURS = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000"
_MARKERS = "os^Dv"
_OTHERS = "#b8b8b8"
_STYLE: Any = {
    "text.parse_math": False,  # names are never read as TeX
    "text.usetex": False,
    "pdf.fonttype": 42,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}


class Layer(NamedTuple):
    """Points that are drawn alike. `style` is from `style`, or any of Matplotlib's for a line."""

    label: str
    returns: np.ndarray
    style: Mapping[str, Any]
    errors: np.ndarray | None = None


@contextlib.contextmanager
def figure(width: float, height: float, *paths: Path, **options: Any) -> Iterator[Any]:
    """Yields a figure that needs no display, and then saves it as each of `paths`."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        options = {"layout": "constrained", "dpi": 130, **options}
        yield (canvas := FigureCanvasAgg(Figure((width, height), **options))).figure
        for path in paths:
            canvas.figure.savefig(path)


def style(number: int) -> dict[str, Any]:
    """A colour and a marker for each series."""
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def draw(result: Result, title: str, path: Path) -> None:
    """Draws a run's front, over the other policies that were scored."""
    names, front, scores = result.policy.objectives, result.policy.front, result.evaluations.scores
    others = np.asarray(scores.returns)[scores.valid & (result.evaluations.point < 0)]
    layers = [Layer("other policies", others, {"color": _OTHERS, "marker": "."})]
    if len(names) == 2 and (exact := result.trainer.exact_front()) is not None:
        look = {"ls": "-"} if len(exact) > 100 else {"marker": "+", "ms": 11, "mew": 0.7}
        layers.append(Layer("exact front", exact, {"color": "k", "lw": 0.7, **look}))
    label = "front ± 1 s.e." if len(names) in (2, 3) else "front"
    layers.append(
        Layer(label, np.asarray(front.returns), style(0), np.asarray(front.standard_errors))
    )
    fronts(names, [layer for layer in layers if len(layer.returns)], title, path)


def fronts(names: Sequence[str], layers: Sequence[Layer], title: str, *paths: Path) -> None:
    """Scatters for 2 or 3 objectives, and otherwise an axis for each."""
    pairs = list(itertools.combinations(range(len(names)), 2)) if len(names) in (2, 3) else []
    with figure(max(2 + 4.2 * len(pairs), 6.2, 1.3 * len(names)), 4.9, *paths) as page:
        panels = page.subplots(1, len(pairs) or 1, squeeze=False)[0]
        for axes, pair in zip(panels, pairs, strict=False):
            handles = [_scatter(axes, layer, list(pair)) for layer in layers]
            axes.set(xlabel=names[pair[0]], ylabel=names[pair[1]])
        if not pairs:
            handles = _parallel_axes(panels[0], names, layers)
        _legend(page, handles, [layer.label for layer in layers])
        page.suptitle(title)


def curves(groups: Mapping[str, Sequence[np.ndarray]], title: str, *paths: Path) -> None:
    """Each curve has rows of (steps, seconds, hypervolume). A group's mean is drawn boldly."""
    with figure(10.4, 4.6, *paths) as page:
        panels, handles = page.subplots(1, 2, sharey=True), {}
        for (column, axes), (number, label) in itertools.product(
            enumerate(panels), enumerate(groups)
        ):
            own = [x[:, [column, 2]].T for x in groups[label] if np.isfinite(x[:, column]).all()]
            if not own:
                continue
            colour = style(number)["color"]
            for x, y in own:
                axes.plot(x, y, color=colour, alpha=0.3, lw=0.7)
            shared = np.linspace(max(x[0] for x, _ in own), max(x[-1] for x, _ in own), 200)
            mean = np.mean([np.interp(shared, x, y) for x, y in own], axis=0)
            (handles[label],) = axes.plot(shared, mean, color=colour, lw=2)
        panels[0].set(xlabel="environment steps", ylabel="monitored hypervolume")
        panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        panels[1].set(xlabel="seconds, compile included", xlim=(0, None))
        _legend(page, list(handles.values()), list(handles))
        page.suptitle(title)


def scaling(rows: Sequence[Mapping[str, Any]], path: Path) -> None:
    """Draws the rows of `mojax bench` against the population's size, or else the device count."""
    along, by = "members", "devices"
    if len({row["members"] for row in rows}) == 1 < len({row["devices"] for row in rows}):
        along, by = by, along
    series: dict[str, list[Mapping[str, Any]]] = {}
    for row in sorted(rows, key=lambda row: row[along]):
        series.setdefault(f"{row['method']}, {by}: {row[by]}", []).append(row)
    figures = {
        "steps_per_second": "steps/s",
        "updates_per_second": "updates/s",
        "peak_bytes": "peak bytes",
    }
    with figure(12, 4.2, path) as page:
        for axes, (key, name) in zip(page.subplots(1, 3), figures.items(), strict=True):
            for number, own in enumerate(series.values()):
                axes.plot([x[along] for x in own], [x[key] for x in own], **style(number))
            ticks = sorted({row[along] for row in rows})
            axes.set(
                xlabel=along, ylabel=name, xscale="log", ylim=(0, 1.1 * max(x[key] for x in rows))
            )
            axes.set_xticks(ticks, map(str, ticks))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        _legend(page, axes.lines, list(series))
        page.suptitle(f"{rows[0]['task']} on {rows[0]['device_kind']}")


def _legend(page: Any, handles: Sequence[Any], labels: Sequence[str]) -> None:
    columns = max(1, int(12 * page.get_figwidth() / (8 + max(map(len, labels)))))
    page.legend(handles, labels, loc="outside lower center", ncols=columns)


def _scatter(axes: Any, layer: Layer, pair: list[int]) -> Any:
    errors: Any = [] if layer.errors is None else layer.errors.T[pair[::-1]]
    look = {"ls": "", "ms": 4, "elinewidth": 0.6, **layer.style}
    return axes.errorbar(*layer.returns.T[pair], *errors, **look)


def _parallel_axes(axes: Any, names: Sequence[str], layers: Sequence[Layer]) -> list[Any]:
    places, every = range(len(names)), np.vstack([layer.returns for layer in layers])
    low, high, handles = every.min(axis=0), every.max(axis=0), []
    for layer in layers:
        heights = (layer.returns - low) / np.where(high > low, high - low, 1)
        look = {**layer.style, "ms": 3, "lw": 0.8, "alpha": min(0.7, 4 / len(heights) ** 0.5)}
        handles.append(axes.plot(heights.T, **look)[0])
    for place in places:
        axes.plot([place, place], [0, 1], "k", lw=0.7)
        axes.text(place, -0.03, f"{low[place]:.4g}", ha="center", va="top")
        axes.text(place, 1.03, f"{high[place]:.4g}", ha="center", va="bottom")
    axes.set_xticks(places, names)
    axes.set(yticks=[], ylim=(-0.1, 1.1), frame_on=False)
    axes.tick_params(length=0, grid_alpha=0)
    return handles
