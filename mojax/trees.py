"""Pytrees whose leaves share a first axis, treated as rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool

from mojax.types import PyTree


def join(*trees: PyTree) -> PyTree:
    """The rows of each tree in turn."""
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), *trees)


def where(mask: Bool[Array, "rows"], chosen: PyTree, otherwise: PyTree = None) -> PyTree:
    """The rows of `chosen` where `mask` holds, and elsewhere those of `otherwise`, or zeros."""
    otherwise = jax.tree.map(jnp.zeros_like, chosen) if otherwise is None else otherwise
    return jax.tree.map(
        lambda a, b: jnp.where(mask.reshape(-1, *[1] * (a.ndim - 1)), a, b), chosen, otherwise
    )
