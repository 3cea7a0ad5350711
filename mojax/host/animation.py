"""One episode for each of a few policies, side by side in a GIF."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.errors import InputError
from mojax.host import outputs
from mojax.policy import Policy
from mojax.rollout import Rollout
from mojax.types import Environment, Key, PyTree, Task

_MOST_POINTS, _COLUMNS = 12, 4
_MOST_FRAMES = 250  # a longer episode skips steps
_MILLISECONDS, _LEAST_MILLISECONDS, _PAUSE = 40, 3000, 1200  # a frame, all of them, and the last
_MOST_TRACES = 6


class Episode(NamedTuple):
    """The state and the observation at the start and after each step, and the rewards so far."""

    states: PyTree
    observations: PyTree
    features: np.ndarray
    totals: np.ndarray


def render(
    key: Key,
    policy: Policy,
    env: Environment,
    path: str | os.PathLike[str],
    points: Sequence[int],
    captions: Sequence[str] = (),
) -> None:
    """Writes a GIF of some points of the front, which all start in the same state.

    A task without `spec.draw` shows its observation's course over time.
    """
    if not 1 <= len(points) <= _MOST_POINTS:
        raise InputError(f"an animation shows 1 to {_MOST_POINTS} points, got {len(points)}")
    if Path(path).suffix.lower() != ".gif":
        raise InputError(f"an animation's name must end in .gif, got {path}")
    outputs.require_new(Path(path))
    episodes = play(key, policy.take(points), env)
    titles = [
        f"point {point}{': ' if caption else ''}{caption}"
        for point, caption in itertools.zip_longest(points, captions, fillvalue="")
    ]
    last = max(len(episode.totals) for episode in episodes) - 1
    times = [*range(0, last, math.ceil(last / _MOST_FRAMES)), last]
    each = max(_MILLISECONDS, min(_LEAST_MILLISECONDS // len(times), 400))
    first, *rest = _frames(env, episodes, titles, times)
    with outputs.writing(Path(path)):
        first.save(
            path, save_all=True, append_images=rest, loop=0, duration=[each] * len(rest) + [_PAUSE]
        )


def play(key: Key, policy: Policy, env: Environment) -> list[Episode]:
    """Plays each row of `policy` once, with the same start and the same chance events."""
    policy.require_fit(env.spec)

    def shown(key: Key) -> PyTree:
        state, observation = env.reset(key)
        return (state, observation), observation

    def step(key: Key, state: PyTree, action: Array) -> PyTree:
        after, timestep = env.step(key, state[0], action)
        return (after, timestep.observation), timestep

    rollout = Rollout(Task(env.spec, shown, step), policy.actor.features)

    def one(policy: Policy, row: Array) -> PyTree:
        return rollout.record(key, lambda state: policy.point(row)(state[1]))

    played = jax.jit(jax.vmap(one, (None, 0)))(policy, jnp.arange(len(policy.valid)))
    episodes = []
    for row, steps in enumerate(np.asarray(played[-1]).sum(axis=1)):
        (states, observations), features, rewards, _ = jax.tree.map(
            lambda x, row=row, steps=steps: jax.device_get(x[row, : steps + 1]), played
        )
        totals = np.vstack([0 * rewards[0], rewards[:steps]]).cumsum(axis=0)
        episodes.append(Episode(states, observations, features, totals))
    return episodes


def _frames(
    env: Environment, episodes: Sequence[Episode], titles: Sequence[str], times: Sequence[int]
) -> list[Any]:
    from PIL import Image

    from mojax.host import plot

    columns, rows = min(len(episodes), _COLUMNS), math.ceil(len(episodes) / _COLUMNS)
    height = 2.9 + 0.17 * (len(env.spec.objectives) + 1)
    images = []
    with plot.figure(3 * columns, rows * height, dpi=90, layout=None) as figure:
        panels = figure.subfigures(rows, columns, squeeze=False).flat
        scenes = [
            _scene(env, *shown, height) for shown in zip(panels, episodes, titles, strict=False)
        ]
        for time in times:
            for scene in scenes:
                scene(time)
            figure.canvas.draw()
            image = Image.fromarray(np.asarray(figure.canvas.buffer_rgba())).convert("RGB")
            images.append(image.quantize(64, Image.Quantize.FASTOCTREE))
    return images


def _scene(env: Environment, panel: Any, episode: Episode, title: str, height: float) -> Any:
    """Returns a function that shows an episode at some time. One that has ended stands still."""
    panel.suptitle(title, fontsize=10)
    axes = panel.add_axes((0.16, 1 - 2.6 / height, 0.78, 2.25 / height))
    text = panel.text(0.16, 0.02, "", fontsize=9, va="bottom")
    if not env.spec.draw:
        axes.plot(episode.features[:, :_MOST_TRACES], lw=1)
        axes.tick_params(labelsize=7)
        axes.text(0.02, 0.94, "observation by step", fontsize=7, transform=axes.transAxes)
        cursor = axes.axvline(0, color="k", lw=1)

    def show(time: int) -> None:
        time = min(time, len(episode.totals) - 1)
        totals = zip(env.spec.objectives, episode.totals[time], strict=True)
        text.set_text("\n".join([f"step {time}", *(f"{name}: {x + 0:,.4g}" for name, x in totals)]))
        if not env.spec.draw:
            return cursor.set_xdata([time, time])
        for artist in [*axes.lines, *axes.patches, *axes.collections, *axes.images, *axes.texts]:
            artist.remove()
        return env.spec.draw(axes, *jax.tree.map(lambda x: x[time], episode[:2]))

    return show
