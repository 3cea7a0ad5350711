"""Named, documented and bounded settings, spread over a tree of dataclasses.

A setting is declared once, next to the code that reads it. Keyword arguments of `mojax.make`,
command-line flags and the keys of `config.toml` all come from these declarations.
"""

import dataclasses
import math
import numbers
import typing
from collections.abc import Iterator, Mapping
from typing import Any, Literal, TypeVar

import jax
import numpy as np
from flax import struct

from mojax.errors import InputError, require_known

Tree = TypeVar("Tree")


def setting(
    default: Any, description: str, within: str = "(-inf, inf)", *, static: bool = False
) -> Any:
    """Declares a field of a `flax.struct` dataclass as a setting.

    Args:
        default: Its value unless a preset or the user gives another.
        description: One line for `mojax train --help`.
        within: The interval that its numbers must lie in, such as "(0, 1]".
        static: Whether it changes a shape or the program. Otherwise it is a leaf of the pytree:
            a new value does not recompile, and `jax.vmap` can sweep it.
    """
    metadata = {"description": description, "within": within}
    return struct.field(pytree_node=not static, default=default, metadata=metadata)


def declared(tree: Any) -> Iterator[tuple[dataclasses.Field, Any]]:
    """Yields every setting in a tree of dataclasses and tuples, with its value."""
    if isinstance(tree, tuple):
        for part in tree:
            yield from declared(part)
    elif dataclasses.is_dataclass(tree):
        for field in dataclasses.fields(tree):
            value = getattr(tree, field.name)
            if "within" in field.metadata:
                yield field, value
            elif field.metadata.get("pytree_node", True):
                yield from declared(value)


def values(tree: Any) -> dict[str, Any]:
    """Returns the settings of a tree by name."""
    return {field.name: value for field, value in declared(tree)}


def override(tree: Tree, changes: Mapping[str, Any]) -> Tree:
    """Returns `tree` with the named settings checked and replaced, wherever they are in it."""
    known = values(tree)
    for name in changes:
        require_known("setting", name, known)

    def visit(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple(map(visit, node))
        if not dataclasses.is_dataclass(node) or isinstance(node, type):
            return node
        updates = {}
        for field in dataclasses.fields(node):
            if "within" in field.metadata:
                if field.name in changes:
                    updates[field.name] = _checked(field, field.type, changes[field.name])
            elif field.metadata.get("pytree_node", True):
                updates[field.name] = visit(getattr(node, field.name))
        return dataclasses.replace(node, **updates)

    return visit(tree)


def _checked(field: dataclasses.Field, kind: Any, value: Any) -> Any:
    """Converts `value` to the plain Python type `kind`, or says why it does not fit `field`."""
    if isinstance(value, jax.core.Tracer):
        if not field.metadata["pytree_node"]:
            raise InputError(f"{field.name} shapes the program, so it cannot be traced")
        return value
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        value = value.tolist()
    if typing.get_origin(kind) is Literal:
        require_known(field.name, value, typing.get_args(kind))
        return value
    if typing.get_origin(kind) is tuple:
        if not isinstance(value, tuple | list):
            raise InputError(f"{field.name} must be a list of numbers, got {value!r}")
        return tuple(_checked(field, typing.get_args(kind)[0], item) for item in value)
    if kind is bool:
        if not isinstance(value, bool):
            raise InputError(f"{field.name} must be true or false, got {value!r}")
        return value
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InputError(f"{field.name} must be a finite number, got {value!r}")
    if kind is int and value % 1:
        raise InputError(f"{field.name} must be a whole number, got {value!r}")
    within = field.metadata["within"]
    low, high = map(float, within[1:-1].split(","))
    on_closed_end = (value == low and within[0] == "[") or (value == high and within[-1] == "]")
    if not (low < float(value) < high or on_closed_end):
        raise InputError(f"{field.name} must be in {within}, got {value!r}")
    return kind(value)
