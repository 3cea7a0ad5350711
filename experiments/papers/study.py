"""What the reproductions share: planned runs, their saved scores, and the cells of tables."""

import argparse
import dataclasses
import functools
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
import joblib
import numpy as np
from scipy import special

import mojax
import mojax_envs

Score = dict[str, Any]
NOT_RUN = "not run"


@dataclasses.dataclass(frozen=True)
class Cell:
    """The seeds of one method on one task. `label` tells apart two that differ in `settings`."""

    task: str
    method: str
    steps: int
    seeds: int
    preset: str = "default"
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    label: str = ""

    def name(self, seed: int) -> str:
        parts = self.method, self.label.replace(" ", "-"), self.preset, str(self.steps)
        return f"{self.task}/{'_'.join(filter(None, parts))}/seed-{seed}"

    def trainer(self) -> mojax.Trainer:
        chosen = {"preset": self.preset, "steps": self.steps, **self.settings}
        return mojax.make(self.method, environment(self.task), **chosen)


@functools.cache
def environment(task: str) -> mojax.Task:
    """Robots get MuJoCo's physics, as in the papers."""
    robot = task.startswith(("halfcheetah", "hopper", "walker", "ant"))
    return mojax_envs.make(task, **({"physics": "mujoco"} if robot else {}))


class Study:
    """Runs under `out`, and a line of scores for each finished one. Reports read only those."""

    def __init__(self, out: Path, scores: Path | None = None) -> None:
        self.out, self._path = out, scores or out / "scores.jsonl"
        lines = self._path.read_text().splitlines() if self._path.exists() else []
        self._saved = {score["run"]: score for score in map(json.loads, lines)}

    def train(
        self, cells: Iterable[Cell], score: Callable[[mojax.Result], Score], only: str = ""
    ) -> None:
        """Carries on with each run that has no scores yet, from its checkpoint if it has one."""
        for cell in cells:
            names = {seed: cell.name(seed) for seed in range(cell.seeds)}
            for seed, name in names.items():
                if name not in self._saved and re.search(only, name):
                    path = self.out / name
                    result = mojax.run(cell.trainer(), seed, path, resume=True)
                    self._save({"run": name, **_facts(path), **score(result)})
            jax.clear_caches()  # dozens of programs would use up a process's memory mappings

    def scores(self, cell: Cell) -> list[Score]:
        """Those of the cell's seeds that have been run."""
        return [self._saved[x] for x in map(cell.name, range(cell.seeds)) if x in self._saved]

    def _save(self, score: Score) -> None:
        line = json.dumps(score, default=_short, separators=(",", ":"))
        with self._path.open("a") as file:
            file.write(line + "\n")
        self._saved[score["run"]] = json.loads(line)


def main(
    description: str,
    plan: Callable[[str], Iterable[Cell]],
    score: Callable[[mojax.Result], Score],
    report: Callable[[Study, str], str],
    name: str,
) -> None:
    """Trains what is left of a plan, and writes its report as OUT/`name`.md."""
    parser = argparse.ArgumentParser(description=description.splitlines()[0])
    add = parser.add_argument
    add("out", type=Path, help="for the runs, the tables and the figures")
    add("--size", choices=["tiny", "reduced", "full"], default="reduced")
    add("--only", type=re.compile, default="", metavar="REGEX", help="of the runs' directories")
    add("--scores", type=Path, metavar="FILE", help="of finished runs (OUT/scores.jsonl)")
    add("--report", action="store_true", help="train nothing")
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)
    study = Study(flags.out, flags.scores)
    if not flags.report:
        jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
        study.train(plan(flags.size), score, flags.only)
    text = report(study, flags.size)
    (flags.out / f"{name}.md").write_text(text, encoding="utf-8")
    print(text)


def margin(values: Sequence[float]) -> float:
    """Half the width of the mean's 95% confidence interval, by Student's t. One seed has none."""
    if (count := len(values)) < 2:
        return 0.0
    return special.stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count)


def estimate(values: Sequence[float], style: str = ",.2f") -> str:
    if not len(values):
        return NOT_RUN
    spread = f" ± {margin(values):{style.lstrip('+')}}" if len(values) > 1 else ""
    return f"{np.mean(values):{style}}{spread}"


def amount(steps: float) -> str:
    return f"{steps / 1e6:.3g}M" if steps >= 1e6 else f"{steps:,.0f}"


def seconds(scores: Sequence[Score]) -> str:
    return f"{np.mean([x['seconds'] for x in scores]):,.0f}" if scores else ""


def table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]]) + "\n"


def _facts(run: Path) -> Score:
    summary = json.loads((run / "summary.json").read_text())
    parts = (summary[f"{part}_seconds"] for part in ("compile", "train", "final"))
    return {
        "seed": summary["seed"],
        "steps": summary["steps"],
        "seconds": round(sum(parts), 1),
        "hypervolume": round(summary["hypervolume"], 1),
        "devices": len(summary["devices"]),
        "mojax": summary["versions"]["mojax"],
    }


def _short(array: Any) -> Any:
    return np.asarray(array, float).round(3).tolist()
