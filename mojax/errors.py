"""What goes wrong. It needs no JAX, so that the command line can answer at once."""

import difflib
from collections.abc import Iterable
from typing import Any


class InputError(ValueError):
    """Something the caller gave is wrong. The message names the cause."""


class TrainingError(RuntimeError):
    """A run ended without a front."""


def require_known(kind: str, name: Any, known: Iterable[Any]) -> None:
    """Refuses a name that is not among `known`, and suggests the nearest."""
    known = list(known)
    if name not in known:
        known = list(map(str, known))
        nearest = difflib.get_close_matches(str(name).lower(), known, n=1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
        raise InputError(f"unknown {kind} {name!r}; {hint}")
