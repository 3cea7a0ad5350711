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
        places = (self.head + jnp.arange(len(flat))) % self.capacity
        return self.replace(
            matrix=self.matrix.at[places].set(flat.astype("float32")),
            head=(self.head + len(flat)) % self.capacity,
            size=jnp.minimum(self.size + len(flat), self.capacity),
        )

    def sample(self, key: Key, shape: Shape) -> PyTree:
        return self.read(self.places(key, shape))

    def places(self, key: Key, shape: Shape) -> Int[Array, "*batch"]:
        """Draws the places of written rows uniformly, with replacement."""
        return jax.random.randint(key, shape, 0, self.size, "int32")

    def read(self, places: Int[Array, "*batch"]) -> PyTree:
        structure, shapes = self.layout
        edges = np.cumsum([math.prod(shape) for shape in shapes])[:-1]
        parts = zip(jnp.split(self.matrix[places], edges, axis=-1), shapes, strict=True)
        return structure.unflatten([part.reshape(places.shape + shape) for part, shape in parts])
