"""Q-Pensieve's memory: critics in one stacked ring, and the indexed max over them.

Hung, Huang, Hsieh and Liu, "Q-Pensieve: Boosting Sample Efficiency of Multi-Objective RL Through
Memory Sharing of Q-Snapshots", ICLR 2023 (arXiv 2212.03117). Both work on any pytree.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mojax import trees
from mojax.errors import InputError
from mojax.sums import weighted
from mojax.types import PyTree

_FEW_SLOTS = 3  # up to here, a whole batch for each slot is quicker than small blocks
_BLOCKS = 8  # that a batch is cut into, when each sample goes through its own winner


class Snapshots(struct.PyTreeNode):
    """Copies of a pytree along a leading axis, first in and first out.

    >>> ring = Snapshots.empty(0.0, slots=2).push(1.0).push(2.0).push(3.0)
    >>> ring.stack.tolist(), ring.filled.tolist()
    ([3.0, 2.0], [True, True])

    Attributes:
        stack: The copies.
        filled: Which slots hold one.
        head: The slot that the next copy goes to.
    """

    stack: PyTree
    filled: Bool[Array, "slots"]
    head: Int[Array, ""]

    @classmethod
    def empty(cls, example: PyTree, slots: int) -> Self:
        """Returns room for `slots` pytrees like `example`."""
        stack = jax.tree.map(lambda x: jnp.zeros_like(x, shape=(slots, *jnp.shape(x))), example)
        return cls(stack, jnp.zeros(slots, bool), jnp.int32(0))

    @classmethod
    def of(cls, stack: PyTree) -> Self:
        """Returns a full ring of what is stacked already, such as a population's critics."""
        return cls(stack, jnp.ones(len(jax.tree.leaves(stack)[0]), bool), jnp.int32(0))

    def push(self, snapshot: PyTree, when: ArrayLike = True) -> Self:
        """Writes `snapshot` over the oldest copy, if `when` holds."""
        if not len(self.filled):
            return self
        stack, filled = jax.tree.map(
            lambda old, new: old.at[self.head].set(jnp.where(when, new, old[self.head])),
            (self.stack, self.filled),
            (snapshot, True),
        )
        return type(self)(stack, filled, (self.head + jnp.int32(when)) % len(filled))

    def take(self, slots: Int[Array, "taken"]) -> Self:
        """Returns only the given slots."""
        stack, filled = jax.tree.map(lambda x: x[slots], (self.stack, self.filled))
        return type(self)(stack, filled, jnp.int32(0))

    def join(self, other: Self) -> Self:
        """Returns these slots, then those of `other`."""
        stack, filled = trees.join((self.stack, self.filled), (other.stack, other.filled))
        return type(self)(stack, filled, self.head)


class Best(NamedTuple):
    """For each sample: the greatest utility, and the slot and the candidate that gave it."""

    utility: Float[Array, "batch *actions"]
    slot: Int[Array, "batch *actions"]
    candidate: Int[Array, "batch *actions"]


def indexed_max(
    snapshots: Snapshots,
    critic: Callable[[PyTree, PyTree, Array], Array],
    inputs: PyTree,
    preferences: Float[Array, "batch objectives"],
    candidates: Float[Array, "candidates batch objectives"],
) -> Best:
    """For each sample, max over snapshots Q' and candidates λ' of λ · Q'(inputs, λ').

    An empty slot costs nothing. Neither it nor a non-finite value ever wins; a sample that has
    nothing else gets -inf.

    Gradients reach `inputs` and `preferences`, and never the snapshots. They cost little more than
    one critic's: all pairs are ranked first, and then each sample goes through its winner alone.

    Args:
        snapshots: The critics' parameters.
        critic: `critic(parameters, inputs, candidate)` returns [batch, objectives], and treats each
            sample on its own. With [batch, actions, objectives], each action has its own winner.
        inputs: Any pytree with a leading batch axis, such as states and actions.
        preferences: λ, the weights that utility is measured with.
        candidates: λ', the preferences that the critics are asked about.
    """
    if candidates.ndim != 3 or candidates.shape[1:] != preferences.shape:
        raise InputError(
            "preferences and candidates must have the shapes [batch, objectives] and "
            f"[candidates, batch, objectives], got {preferences.shape} and {candidates.shape}"
        )
    snapshots, inputs, candidates = jax.tree.map(jnp.asarray, (snapshots, inputs, candidates))
    stack, slots = jax.lax.stop_gradient(snapshots.stack), len(snapshots.filled)

    def utility(parameters: PyTree, rows: PyTree, candidate: Array) -> Array:
        values, weights = critic(parameters, rows[0], candidate), rows[1]
        return weighted(jnp.expand_dims(weights, tuple(range(1, values.ndim - 1))), values)

    def rank(rows: PyTree) -> Best:
        @jax.jit  # so that finding the shape does not trace it a second time
        def ask(parameters: PyTree) -> Array:
            utilities = jax.vmap(utility, (None, None, 0))(parameters, rows, candidates)
            return jnp.where(jnp.isfinite(utilities), utilities, -jnp.inf)

        def of_slot(slot: PyTree) -> Array:
            empty = jnp.full_like(ask.eval_shape(slot[0]), -jnp.inf)
            return jax.lax.cond(slot[1], ask, lambda _: empty, slot[0])

        utilities = jax.lax.map(of_slot, (stack, snapshots.filled))
        utilities = utilities.reshape(-1, *utilities.shape[2:])
        return Best(utilities.max(axis=0), *jnp.divmod(utilities.argmax(axis=0), len(candidates)))

    rows = inputs, jnp.asarray(preferences)
    if slots == len(candidates) == 1:  # there is nothing to rank
        only = utility(jax.tree.map(lambda x: x[0], stack), rows, candidates[0])
        first = jnp.zeros(only.shape, "int32")
        return Best(
            jnp.where(snapshots.filled[0] & jnp.isfinite(only), only, -jnp.inf), first, first
        )
    best = rank(jax.lax.stop_gradient(rows))
    if best.utility.ndim > 1:
        return rank(rows)
    winners = candidates[best.candidate, jnp.arange(len(preferences))]
    through = _slot_by_slot if slots <= _FEW_SLOTS else _in_blocks
    again = through(utility, stack, slots, best.slot, (rows, winners))
    return best._replace(utility=jnp.where(jnp.isfinite(best.utility), again, -jnp.inf))


def _slot_by_slot(
    function: Callable, stack: PyTree, slots: int, winners: Int[Array, "batch"], rows: PyTree
) -> Array:
    """Applies `function(stack[winner], *rows)` to each row. A slot that wins any takes them all."""

    def through(slot: int) -> Array:
        won, parameters = winners == slot, jax.tree.map(lambda x: x[slot], stack)
        # A loser's gradient may be NaN, which multiplying by zero would not remove.
        own = trees.where(won, rows, jax.lax.stop_gradient(rows))
        return jnp.where(won, function(parameters, *own), 0)

    def if_it_wins(slot: int) -> Array:
        return jax.lax.cond((winners == slot).any(), lambda: through(slot), lambda: nothing)

    first = through(0)
    nothing = jnp.zeros_like(first)
    return sum(map(if_it_wins, range(1, slots)), first)


def _in_blocks(
    function: Callable, stack: PyTree, slots: int, winners: Int[Array, "batch"], rows: PyTree
) -> Array:
    """Does the same in small blocks of rows that share their winner, so each row goes only once."""
    count = len(winners)
    size = -(-count // _BLOCKS)
    blocks = min(count, (count + slots * (size - 1)) // size)  # if every slot ends in a thin block
    member = winners[:, None] == jnp.arange(slots)
    needed = -(-member.sum(axis=0) // size)
    starts = size * (needed.cumsum() - needed)
    places = jnp.where(member, starts + member.cumsum(axis=0) - 1, 0).sum(axis=1)
    # Spare places repeat the first row, and spare blocks its winner. Their results are dropped.
    order = jnp.zeros(blocks * size, "int32").at[places].set(jnp.arange(count, dtype="int32"))
    order = order.reshape(blocks, size)

    def block(order: Array) -> Array:
        parameters = jax.tree.map(lambda x: x[winners[order[0]]], stack)
        return function(parameters, *jax.tree.map(lambda x: x[order], rows))

    return jax.vmap(block)(order).reshape(-1)[places]
