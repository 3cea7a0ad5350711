"""The table of Hung et al. (2023): HV, UT and ED at equal steps, beside the published figures.

    python experiments/papers/pensieve_table.py OUT [--size full] [--only hopper-2d/q-pensieve]

ED is against `mo-sac`. `pfa` and `pgmorl` also get the paper's larger budget, β times the steps.
"""

from collections.abc import Iterator
from typing import NamedTuple

import answers
import flax.linen as nn
import jax
import jax.numpy as jnp
import study
from study import Cell, Study, estimate

import mojax
from mojax.networks import MLP

METHODS = "q-pensieve", "pensieve-population", "mo-sac", "cn-der", "pgmorl", "pfa"
WITH_BETA = "pgmorl", "pfa"
PAPER_STEPS = 1_500_000


class Published(NamedTuple):
    """A task's β, HV's unit, and the mean HV, UT and ED of each of `COLUMNS`, over 5 seeds."""

    beta: int
    unit: float
    volumes: tuple[float, ...]
    utilities: tuple[float, ...]
    dominances: tuple[float, ...]


COLUMNS = (
    ("pfa", ""),
    ("pfa", "β"),
    ("pgmorl", ""),
    ("pgmorl", "β"),
    ("cn-der", ""),
    ("q-pensieve", ""),
)
PUBLISHED = {
    "dst-2d": Published(
        3,
        1,
        (743, 867, 810, 813, 536, 1021),
        (-9.27, -6.86, 4.90, 5.02, -5.10, 7.31),
        (0.13, 0.10, 0.25, 0.28, 0.21, 0.54),
    ),
    "hopper-2d": Published(
        3,
        1e6,
        (0.49, 1.01, 0.63, 1.31, 0.56, 1.33),
        (289, 350, 194, 370, 142, 408),
        (0.31, 0.41, 0.31, 0.31, 0.04, 0.43),
    ),
    "halfcheetah-2d": Published(
        10,
        1e6,
        (7.3, 13.1, 5.3, 2.8, 20.8, 38.2),
        (310, 1020, -280, 90, 5090, 5610),
        (0.08, 0.10, 0.01, 0.11, 0.02, 0.54),
    ),
    "walker-2d": Published(
        3,
        1e6,
        (0.52, 1.05, 0.83, 1.28, 0.42, 1.12),
        (23, 95, 38, 120, 317, 637),
        (0.32, 0.37, 0.30, 0.34, 0.21, 0.48),
    ),
    "ant-2d": Published(
        10,
        1e6,
        (0.17, 0.77, 0.14, 0.13, 5.03, 10.01),
        (-6, 14, -21, -18, 368, 1404),
        (0.22, 0.22, 0.21, 0.21, 0.21, 0.60),
    ),
}
# The steps and seeds of each task that all methods are run on.
SIZES = {
    "tiny": {"dst-2d": (20_000, 1)},
    "reduced": {"dst-2d": (PAPER_STEPS, 5), "hopper-2d": (750_000, 3)},
    "full": dict.fromkeys(PUBLISHED, (PAPER_STEPS, 5)),
}


class WithoutContacts(nn.Module):
    """Skips the ant's 78 contact forces. They are mostly zero, and spike once standardised."""

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        body, preference = inputs[:, :27], inputs[:, 105:]
        return MLP((128, 128), "silu")(jnp.concatenate([body, preference], axis=1))


# On the other robots, the reduced size has one long run of one method.
_PPO = {"epochs": 5, "learning_rate": 1e-3, "final_episodes": 4}
_CHEETAH = _PPO | {
    "hidden_sizes": (128, 128),
    "environments": 128,
    "discount": 0.98,
    "trace_decay": 0.9,
    "exploration": 0.6,
    "episode_limit": 200,  # with long episodes, it can settle on a slow gait
}
_ANT = _PPO | {
    "network": WithoutContacts(),
    "environments": 64,
    "discount": 0.99,
    "trace_decay": 0.95,
    "exploration": 0.5,
}
_WALKER = {"updates": 180, "batch_size": 256, "learning_rate": 1e-3, "final_entropy": -0.5}
LONG_RUNS = [
    Cell("halfcheetah-2d", "conditioned-ppo", 38_000_000, 1, settings=_CHEETAH),
    Cell("walker-2d", "mo-sac", 5_000_000, 1, settings=_WALKER),
    Cell("ant-2d", "conditioned-ppo", 8_500_000, 1, settings=_ANT),
]


def columns(size: str, task: str) -> Iterator[Cell]:
    steps, seeds = SIZES[size][task]
    for method in ("mo-sac", "pfa") if size == "tiny" else METHODS:
        literal = size == "full" and "paper" in mojax.METHODS[method].presets
        yield Cell(task, method, steps, seeds, "paper" if literal else "default")
        if method in WITH_BETA:
            yield Cell(task, method, PUBLISHED[task].beta * steps, seeds)


def plan(size: str) -> Iterator[Cell]:
    for task in SIZES[size]:
        yield from columns(size, task)
    yield from LONG_RUNS if size == "reduced" else []


def ours(saved: Study, cell: Cell) -> tuple[str, str]:
    """HV, in the task's unit, and UT."""
    scores, unit = saved.scores(cell), PUBLISHED[cell.task].unit
    styles = (",.0f", ".2f") if unit == 1 else (".2f", ",.0f")
    volumes = [x / unit for x in answers.volume(scores, cell.task)]
    return estimate(volumes, styles[0]), estimate(answers.utility(scores), styles[1])


def comparison(saved: Study, size: str, task: str) -> str:
    cells, paper, rows = list(columns(size, task)), PUBLISHED[task], []
    baseline = next(cell for cell in cells if cell.method == "mo-sac")
    theirs = dict(zip(COLUMNS, zip(*paper[2:], strict=True), strict=True))
    for cell in cells:
        scores, beta = saved.scores(cell), "β" * (cell.steps > baseline.steps)
        wins = (
            "" if cell is baseline else estimate(answers.dominance(scores, saved.scores(baseline)))
        )
        published = ", ".join(f"{x:g}" for x in theirs.get((cell.method, beta), ()))
        run = [f"`{cell.preset}`", study.amount(cell.steps), len(scores), study.seconds(scores)]
        rows.append([f"`{cell.method}` {beta}".strip(), *run, *ours(saved, cell), wins, published])
    volume = "HV" if paper.unit == 1 else "HV, millions"
    header = [f"`{task}`", "Preset", "Steps", "Seeds", "Seconds", volume, "UT", "ED"]
    return study.table([*header, "Published HV, UT, ED"], rows)


def long_runs(saved: Study) -> str:
    rows = []
    for cell in LONG_RUNS:
        scores, paper = saved.scores(cell), PUBLISHED[cell.task]
        (volume, utility), run = ours(saved, cell), [study.amount(cell.steps), len(scores)]
        whole = estimate([x["hypervolume"] / paper.unit for x in scores], ".2f")
        figures = volume, whole, f"{max(paper.volumes):g}", utility, f"{max(paper.utilities):,}"
        rows.append([f"`{cell.task}`", f"`{cell.method}`", *run, study.seconds(scores), *figures])
    header = ["Task", "Method", "Steps", "Seeds", "Seconds", "HV, millions", "Of the whole front"]
    return study.table([*header, "The paper's best", "UT", "The paper's best"], rows)


def report(saved: Study, size: str) -> str:
    tables = [comparison(saved, size, task) for task in SIZES[size]]
    return "\n".join(tables + [long_runs(saved)] * (size == "reduced"))


def main() -> None:
    study.main(__doc__, plan, answers.score, report, "pensieve_table")


if __name__ == "__main__":
    main()
