"""A ring of rows that lives on the device."""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from mojax.types import Key, PyTree, Shape


class Replay(struct.PyTreeNode):
    """The latest rows of any pytree of float arrays. As one matrix, a read is one gather.

    Attributes:
        matrix: The rows, flattened.
        head: Where the next row goes.
        size: How many rows have been written, up to the capacity.
        layout: A row's tree structure and its leaves' shapes.
    """

    matrix: Float[Array, "capacity width"]
    head: Int[Array, ""]
    size: Int[Array, ""]
    layout: tuple[Any, tuple[Shape, ...]] = struct.field(pytree_node=False)

    @classmethod
    def empty(cls, row: PyTree, capacity: int) -> Self:
        """Returns room for `capacity` rows like `row`."""
        leaves, structure = jax.tree.flatten(row)
        shapes = tuple(np.shape(leaf) for leaf in leaves)
        matrix = jnp.zeros((capacity, sum(map(math.prod, shapes))), "float32")
        return cls(matrix, jnp.int32(0), jnp.int32(0), (structure, shapes))

    @property
    def capacity(self) -> int:
        return self.matrix.shape[-2]

    def push(self, rows: PyTree) -> Self:
        """Writes up to `capacity` rows over the oldest ones."""
        flat = jnp.hstack([leaf.reshape(len(leaf), -1) for leaf in jax.tree.leaves(rows)])
        return self.replace(
            matrix=self.matrix.at[self.next_places(len(flat))].set(flat.astype("float32")),
            head=(self.head + len(flat)) % self.capacity,
            size=jnp.minimum(self.size + len(flat), self.capacity),
        )

    def next_places(self, count: int) -> Int[Array, "count"]:
        return (self.head + jnp.arange(count)) % self.capacity

    def places(self, key: Key, shape: Shape) -> Int[Array, "*batch"]:
        """Draws the places of written rows uniformly, with replacement."""
        return jax.random.randint(key, shape, 0, self.size, "int32")

    def read(self, places: Int[Array, "*batch"]) -> PyTree:
        return self.unflatten(self.matrix[places])

    def first_leaf(self, places: Int[Array, "*batch"]) -> Float[Array, "*batch size"]:
        """Reads only that part of each row, flattened."""
        return self.matrix[places, : math.prod(self.layout[1][0])]

    def unflatten(self, flat: Float[Array, "*batch width"]) -> PyTree:
        (structure, shapes), batch = self.layout, flat.shape[:-1]
        edges = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
        parts = zip(jnp.split(flat, edges, axis=-1), shapes, strict=True)
        return structure.unflatten([part.reshape(batch + shape) for part, shape in parts])


def proportional(key: Key, priorities: Float[Array, "rows"], shape: Shape) -> Int[Array, "*shape"]:
    """Draws places in proportion to their priorities, and never one whose priority is zero.

    It walks down a tree of sums. A running total over a million rows would round small ones away.
    """
    levels = [jnp.pad(priorities, (0, 2 ** len(priorities).bit_length() - len(priorities)))]
    while len(levels[-1]) > 1:
        levels.append(levels[-1][::2] + levels[-1][1::2])
    tree = jnp.concatenate([levels[-1], *reversed(levels)])  # node n has the children 2n and 2n + 1

    def descend(_: Array, walk: tuple[Array, Array]) -> tuple[Array, Array]:
        node, mass = walk
        right = (mass >= tree[2 * node]) & (tree[2 * node + 1] > 0)
        return 2 * node + right, mass - right * tree[2 * node]

    start = jnp.ones(shape, "int32"), tree[1] * jax.random.uniform(key, shape, "float32")
    return jax.lax.fori_loop(1, len(levels), descend, start)[0] - len(levels[0])
