"""Pareto dominance on fixed-size arrays. Every objective is maximised."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

Points = Float[Array, "points objectives"]
Mask = Bool[Array, "points"]


def nondominated(points: Points, among: Mask | bool = True) -> Mask:
    """Marks the finite points of `among` that no other of them dominates.

    Equal points do not dominate each other.

    >>> nondominated(jnp.array([[1, 2], [1, 2], [1, 1], [9, jnp.nan]])).tolist()
    [True, True, False, False]
    """
    among = among & jnp.isfinite(points).all(axis=-1)
    covers = _covers(points)
    return among & ~(among[:, None] & covers & ~covers.T).any(axis=0)


def front(points: Points, among: Mask | bool = True) -> Mask:
    """Like `nondominated`, but marks only the first of equal points."""
    best = nondominated(points, among)
    return best & ~jnp.triu(best[:, None] & _covers(points), k=1).any(axis=0)


def extent(points: Points, among: Mask) -> tuple[Float[Array, "objectives"], ...]:
    """Returns each objective's least value in `among`, and its range. Zeros if there are none."""
    low = points.min(axis=0, where=among[:, None], initial=jnp.inf)
    high = points.max(axis=0, where=among[:, None], initial=-jnp.inf)
    low, high = jnp.where(among.any(), jnp.stack([low, high]), 0)
    return low, high - low


@functools.partial(jax.jit, static_argnames="size")
def thin(points: Points, among: Mask, size: int) -> tuple[Int[Array, "size"], Bool[Array, "size"]]:
    """Picks at most `size` points that stand for the front of `among`, in any units.

    Each objective's best point comes first. Every further pick is the point that the picks so far
    cover worst, by the additive ε-indicator on objectives scaled to [0, 1].

    Returns:
        The picks' indices, and which of them are real: the front may have fewer than `size` points.
    """
    remaining = front(points, among)
    low, span = extent(points, remaining)
    scaled = (jnp.where(remaining[:, None], points, low) - low) / jnp.where(span > 0, span, 1)

    def pick(carry: tuple[Mask, Array], _: None) -> tuple[tuple[Mask, Array], tuple[Array, Array]]:
        remaining, uncovered = carry
        index = jnp.where(remaining, uncovered + 2 * is_end, -1).argmax()
        lead = scaled - scaled[index]
        # ε alone would leave the flat ends of a front bare, so plain distance counts a little.
        gap = lead.max(axis=-1) + 0.1 * jnp.abs(lead).max(axis=-1)
        carry = remaining.at[index].set(False), jnp.minimum(uncovered, gap)
        return carry, (index, remaining[index])

    is_end = jnp.isin(jnp.arange(len(points)), scaled.argmax(axis=0))
    return jax.lax.scan(pick, (remaining, jnp.ones(len(points), scaled.dtype)), length=size)[1]


def crowding(points: Points, among: Mask) -> Float[Array, "points"]:
    """The crowding distance of NSGA-II (Deb et al., 2002), or -1 outside `among`.

    For each objective, it adds the gap between a point's two neighbours as a share of the range.
    The ends of a range are infinitely far from a crowd.

    >>> crowding(jnp.array([[0.0], [4.0], [1.0], [3.0]]), jnp.ones(4, bool)).tolist()
    [inf, inf, 0.75, 0.75]
    """

    def along(values: Array, span: Array) -> Array:
        values = jnp.where(among, values, jnp.inf)
        order = values.argsort()
        padded = jnp.pad(values[order], 1, constant_values=(-jnp.inf, jnp.inf))
        gaps = jnp.where(span > 0, (padded[2:] - padded[:-2]) / span, 0)
        return jnp.zeros_like(values).at[order].set(gaps)

    return jnp.where(among, jax.vmap(along, (1, 0))(points, extent(points, among)[1]).sum(0), -1)


def _covers(points: Points) -> Bool[Array, "points points"]:
    """Whether the row's point is at least as good as the column's in every objective."""
    return (points[:, None] >= points[None, :]).all(axis=-1)
