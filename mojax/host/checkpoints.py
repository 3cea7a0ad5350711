"""One run's checkpoints, in Orbax's format: arrays and JSON, never pickles."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from mojax.errors import InputError, TrainingError
from mojax.state import RunState
from mojax.training import Metrics

FOLDER = "checkpoints"
_KEPT = 2  # a batch of runs that is killed between two of its saves still shares the older one


class Checkpoint(NamedTuple):
    """The state, every generation's metrics, and the seconds spent compiling and training."""

    state: RunState
    history: Metrics
    seconds: Mapping[str, float]


def generations(directory: Path) -> set[int]:
    """Those that have a whole checkpoint. Orbax gives a folder its number once it is complete."""
    return {int(path.name) for path in directory.glob(f"{FOLDER}/*") if path.name.isdecimal()}


def drop_after(directory: Path, generation: int) -> None:
    """Removes checkpoints that a run has gone back before. Orbax would not write below them."""
    for later in [number for number in generations(directory) if number > generation]:
        path = directory / FOLDER / str(later)
        shutil.rmtree(path.rename(path.with_name(f"{later}-dropped.orbax-checkpoint-tmp")))


def save(directory: Path, generation: int, checkpoint: Checkpoint) -> None:
    """Writes a checkpoint, and only then removes an older one."""
    import orbax.checkpoint as ocp

    arrays = {"state": _stored(checkpoint.state), "history": checkpoint.history}
    facts = {"layout": _layout(checkpoint.state), "seconds": dict(checkpoint.seconds)}
    facts["history"] = {name: (x.shape, x.dtype.name) for name, x in checkpoint.history.items()}
    try:
        with _manager(directory) as manager:
            manager.save(generation, args=ocp.args.StandardSave(arrays), custom_metadata=facts)
    except (OSError, ValueError) as error:
        # TensorStore's own message is a page long.
        code = re.search(r"os_error_code='(\d+)'", str(error))
        reason = os.strerror(int(code[1])) if code else error
        raise TrainingError(f"cannot write a checkpoint in {directory}: {reason}") from None


def restore(directory: Path, generation: int, shapes: RunState) -> Checkpoint:
    """Reads a checkpoint into the shardings of `shapes`."""
    import orbax.checkpoint as ocp

    path, fresh = directory / FOLDER / str(generation), _layout(shapes)
    try:
        with _manager(directory) as manager:
            facts = manager.metadata(generation).custom_metadata
            if unlike := {*facts["layout"].items()} ^ {*fresh.items()}:
                raise InputError(f"{path} is of another network or task: {min(unlike)[0]} differs")
            history = {name: np.zeros(*kind) for name, kind in facts["history"].items()}
            target = {"state": _stored(shapes), "history": history}
            # Not strict, since another number of devices pads the workers to another length.
            arrays = manager.restore(
                generation, args=ocp.args.StandardRestore(target, strict=False)
            )
    except InputError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({type(error).__name__}); remove it to resume from an earlier one"
        ) from error
    leaves, structure = jax.tree.flatten(shapes)
    leaves = [_leaf(arrays["state"].get(str(n)), like) for n, like in enumerate(leaves)]
    return Checkpoint(jax.tree.unflatten(structure, leaves), arrays["history"], facts["seconds"])


@contextlib.contextmanager
def _manager(directory: Path) -> Iterator[Any]:
    import orbax.checkpoint as ocp

    options = ocp.CheckpointManagerOptions(
        max_to_keep=_KEPT, enable_async_checkpointing=False, cleanup_tmp_directories=True
    )
    folder, handler = (directory / FOLDER).resolve(), ocp.StandardCheckpointHandler()
    with ocp.CheckpointManager(folder, options=options, item_handlers=handler) as manager:
        yield manager


def _stored(state: RunState) -> dict[str, Any]:
    """The arrays by number, as a task's own names may hold anything.

    Orbax refuses empty arrays, and cannot change the length of an array of random keys.
    """

    def plain(x: Any) -> Any:
        if not _is_key(x):
            return x
        if isinstance(x, jax.Array):
            return jax.random.key_data(x)
        return jax.eval_shape(jax.random.key_data, x).update(sharding=x.sharding)

    return {str(n): plain(leaf) for n, leaf in enumerate(jax.tree.leaves(state)) if leaf.size}


def _leaf(stored: Any, like: jax.ShapeDtypeStruct) -> Any:
    if not like.size:
        return np.zeros(like.shape, like.dtype)
    return jax.random.wrap_key_data(stored, dtype=like.dtype) if _is_key(like) else stored


def _is_key(x: Any) -> bool:
    return jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)


def _layout(state: RunState) -> dict[str, str]:
    """Each array's number, type and shape by its name, less the axis that may be padded."""
    layout = {}
    for number, (path, leaf) in enumerate(jax.tree.leaves_with_path(state)):
        name = jax.tree_util.keystr(path, simple=True, separator="/")
        layout[name] = f"{number} {leaf.dtype}{list(leaf.shape[name.startswith('workers') :])}"
    return layout
