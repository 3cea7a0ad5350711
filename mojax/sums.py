"""Sums over short axes, such as objectives and actions."""

import functools
import operator

import jax.numpy as jnp
from jaxtyping import Array, Float

_SHORT = 16


def total(x: Array, axis: int = -1) -> Array:
    """`x.sum(axis)`. Term by term, a short sum fuses with its neighbours. XLA's CPU backend would
    hand it to a library that takes up to ten times as long.

    >>> total(jnp.array([[1, 2], [3, 4]])).tolist()
    [3, 7]
    """
    if not 0 < x.shape[axis] <= _SHORT:
        return x.sum(axis)
    return functools.reduce(operator.add, jnp.unstack(x, axis=axis))


def weighted(
    weights: Float[Array, "*batch objectives"], values: Float[Array, "*batch objectives"]
) -> Float[Array, "*batch"]:
    """w · v, where the leading axes broadcast."""
    return total(weights * values)
