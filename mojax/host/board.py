"""TensorBoard's event files, from the lines of `metrics.jsonl`."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

FOLDER = "tensorboard"
_SKIPPED = "generation", "steps", "front", "returns", "weights", "parents"


def start(directory: Path) -> None:
    """Begins the run's one file afresh, so that a resumed run shows no generation twice."""
    (directory / FOLDER).mkdir(exist_ok=True)
    _file(directory).unlink(missing_ok=True)
    _append(directory, file_version="brain.Event:2")


def log(directory: Path, objectives: Sequence[str], line: Mapping[str, Any]) -> None:
    """Adds the front's figures, and the mean over members of each that the learner reports."""
    front = np.reshape(line["front"], (-1, len(objectives)))
    scalars = {"front/hypervolume": line["hypervolume"], "front/points": len(front)}
    scalars |= {
        f"best/{name}": max(own) for name, own in zip(objectives, front.T, strict=True) if len(own)
    }
    scalars["run/transfers"] = sum(
        parent != member for member, parent in enumerate(line["parents"])
    )
    scalars["run/seconds"] = line["seconds"]
    for name in line.keys() - {*_SKIPPED, "hypervolume", "seconds"}:
        means = np.array(line[name], float).mean(axis=0)
        scalars |= {
            "/".join(["learner", name, *map(str, at)]): x for at, x in np.ndenumerate(means)
        }
    values = [{"tag": tag, "simple_value": x} for tag, x in scalars.items() if x is not None]
    _append(directory, step=line["steps"], summary={"value": values})


def _append(directory: Path, **fields: Any) -> None:
    """The file is open only for a moment, as a batch may have thousands of runs."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.record_writer import masked_crc32c

    event = Event(wall_time=time.time(), **fields).SerializeToString()
    with _file(directory).open("ab") as file:
        for part in len(event).to_bytes(8, "little"), event:
            file.write(part + masked_crc32c(part).to_bytes(4, "little"))


def _file(directory: Path) -> Path:
    return directory / FOLDER / "events.out.tfevents.mojax"
