"""Files outside a run directory: nothing is overwritten, and a failure to write is named."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from mojax.errors import InputError


def unused(folder: Path, *words: str, suffix: str = "") -> Path:
    """The first free path in `folder` that is named after `words` and a number."""
    name = "-".join(re.sub(r"[^\w-]+", "-", word.rpartition(":")[-1]) for word in words)
    paths = (folder / f"{name}-{number}{suffix}" for number in itertools.count(1))
    return next(path for path in paths if not os.path.lexists(path))


def require_new(*paths: Path) -> None:
    for path in paths:
        if os.path.lexists(path):
            raise InputError(f"{path} exists already; remove it, or write somewhere else")
        if (parent := next(filter(os.path.lexists, path.parents))).is_file():
            raise InputError(f"cannot write {path}: {parent} is not a directory")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Makes the directory that `path` and its neighbours are written in."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise InputError(f"cannot write in {path.parent}: {error.strerror}") from None
