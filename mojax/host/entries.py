"""Gathering what `mojax compare` sets side by side, and refusing what does not belong together."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mojax.errors import InputError
from mojax.host import config, front_file, records, storage

_UNSHARED = "seed", "reference_point", "task", "options"  # what pooled seeds may differ in


class Entry(NamedTuple):
    """One seed's front. A run also has its summary."""

    path: Path
    seed: str
    returns: np.ndarray
    summary: Mapping[str, Any] = {}


class Field(NamedTuple):
    """The seeds under each label, and the objectives that they share."""

    objectives: Sequence[str]
    groups: dict[str, list[Entry]]

    @property
    def summaries(self) -> list[Mapping[str, Any]]:
        return [x.summary for group in self.groups.values() for x in group if x.summary]


def gather(paths: Sequence[Path]) -> Field:
    """Reads CSV files, and every run in or below the directories."""
    paths = list({path.resolve(): path for path in paths}.values())
    files = [path for path in paths if path.is_file()]
    found = [run for path in paths if path not in files for run in _runs(path)]
    summaries = {run: storage.read_summary(run) for run in {x.resolve(): x for x in found}.values()}
    _require_comparable(summaries)
    first = next(iter(summaries.values()), None)
    objectives = first["objectives"] if first else front_file.objectives(files[0])

    kinds: list[dict[str, Any]] = []
    pooled: list[list[Entry]] = []
    for run, summary in summaries.items():
        saved = config.parse(run / "config.toml")
        kind = {name: value for name, value in saved.items() if name not in _UNSHARED}
        if kind not in kinds:
            kinds.append(kind)
            pooled.append([])
        returns = np.vstack(list(front_file.read(run / "front.csv", objectives).values()))
        pooled[kinds.index(kind)].append(Entry(run, str(summary["seed"]), returns, summary))
    groups = {_label(kind, kinds): group for kind, group in zip(kinds, pooled, strict=True)}

    stems, ours = [file.stem for file in files], set(groups)
    for file in files:
        stem = file.stem if stems.count(file.stem) == 1 else str(file.with_suffix(""))
        for (method, seed), returns in front_file.read(file, objectives).items():
            label = method or stem
            label += " (CSV)" if label in ours else ""
            groups.setdefault(label, []).append(Entry(file, seed or str(file), returns))
    for label, group in groups.items():
        for one, other in itertools.pairwise(sorted(group, key=lambda entry: entry.seed)):
            if one.seed == other.seed:
                raise InputError(f"{one.path} and {other.path} are both seed {one.seed} of {label}")
    return Field(objectives, groups)


def _runs(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"there is no {path}")
    if (path / "summary.json").exists():
        return [path]
    if runs := sorted(file.parent for file in path.rglob("summary.json")):
        return runs
    raise InputError(f"{path} holds no run")


def _require_comparable(summaries: Mapping[Path, Mapping[str, Any]]) -> None:
    for run, summary in summaries.items():
        other, first = next(iter(summaries.items()))
        if summary.get("status") != "finished":
            raise InputError(f"{run} is unfinished: its status is {summary.get('status')!r}")
        if not records.same_task(summary, first):
            tasks = (f"{x['task']} {x.get('task_options') or ''}".strip() for x in (first, summary))
            raise InputError(
                f"{other} and {run} differ in their task, or in its code: {' and '.join(tasks)}"
            )
        if summary["return_discount"] != first["return_discount"]:
            raise InputError(
                f"{other} and {run} differ in return_discount: {first['return_discount']} and "
                f"{summary['return_discount']}"
            )


def _label(kind: Mapping[str, Any], kinds: Sequence[Mapping[str, Any]]) -> str:
    """The method, and the first settings that tell it from the other groups of that method."""
    alike = [other for other in kinds if other["method"] == kind["method"]]
    named: list[str] = []
    for name in dict.fromkeys(name for other in alike for name in other):
        if _distinct(alike, [*named, name]) > _distinct(alike, named):
            named.append(name)
    return " ".join([kind["method"], *(f"{name}={kind.get(name)}" for name in named)])


def _distinct(kinds: Sequence[Mapping[str, Any]], names: Sequence[str]) -> int:
    return len({repr([kind.get(name) for name in names]) for kind in kinds})
