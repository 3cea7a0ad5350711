"""Prediction-guided multi-objective RL (PGMORL; Xu et al., ICML 2020).

A store keeps the two best agents in each direction of the objective space. After a warm-up, each
round pairs them with weights near their last ones, predicts where each pair would lead, and
trains the pairs that most raise the front's hypervolume less its sparsity.

Unlike the paper it works on a front scaled to the unit cube, so returns may be negative and in any
units. Hypervolume is integrated over fixed directions, which works for any number of objectives.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mojax import pareto, preferences, trees
from mojax.normalize import reciprocal
from mojax.operators.assimilation import gather
from mojax.operators.prediction import Records, predict
from mojax.population import Context, Operator, Population
from mojax.settings import setting
from mojax.types import Key, PyTree

_MARGIN = 0.1  # from the worst of the front down to the origin of directions and of hypervolume
_REMEMBERED = 16  # rounds of records
_DIRECTIONS = 1024
_TURNS = np.linspace(-1, 1, 7, dtype="float32") * math.pi / 4


class Stored(NamedTuple):
    """Agents, the weights that each last trained on, and its returns. NaN returns mark no agent."""

    agent: PyTree
    weights: Float[Array, "agents objectives"]
    returns: Float[Array, "agents objectives"]


class GuidanceState(NamedTuple):
    """The store, the records, and the members' returns when their present training began."""

    store: Stored
    records: Records
    start: Float[Array, "members objectives"]


class Guidance(Operator):
    """The operator of `pgmorl`. It follows `FrontUnits`."""

    warmup_share: float = setting(0.2, "share of the run on the first weights", "[0, 1)")
    rounds: int = setting(12, "times in a run that agents are chosen", "[1, inf)", static=True)
    bins: int = setting(32, "directions that each keep two agents", "[1, 1024]", static=True)
    sparsity_weight: float = setting(0.2, "cost of gaps, against hypervolume", "[0, inf)")

    def init(self, population: Population) -> tuple[GuidanceState, Population]:
        members, unknown = population.members, population.returns
        first = np.zeros(2 * self.bins, int)
        store = gather(Stored(members.agent, members.weights, unknown), first)
        blank = jnp.tile(unknown, (_REMEMBERED, 1))
        return GuidanceState(store, Records(blank, blank, blank), unknown), population

    def step(
        self, key: Key, state: GuidanceState, population: Population, context: Context
    ) -> tuple[GuidanceState, Population]:
        # A member that has just been assimilated starts anew, from its parent's returns.
        own = (population.parents == population.members.index)[:, None] & jnp.isfinite(state.start)
        state = state._replace(start=jnp.where(own, state.start, population.returns))
        due = context.generation % max(1, context.schedule // self.rounds) == 0
        return jax.lax.cond(
            due, self._guide, lambda *_: (state, population), key, state, population, context
        )

    def _guide(
        self, key: Key, state: GuidanceState, population: Population, context: Context
    ) -> tuple[GuidanceState, Population]:
        members, returns, count = population.members, population.returns, len(population.parents)
        latest = Records(state.start, members.weights, returns - state.start)
        records = trees.join(latest, jax.tree.map(lambda x: x[:-count], state.records))

        unit = reciprocal(population.shared["scale"])

        def scaled(returns: Array) -> Array:
            return (returns - population.shared["ideal"]) * unit + 1 + _MARGIN

        known = trees.join(Stored(members.agent, members.weights, returns), state.store)
        rows, kept = best_by_direction(scaled(known.returns), self.bins)
        store = gather(known, rows)
        store = store._replace(returns=jnp.where(kept[:, None], store.returns, jnp.nan))

        weights = jax.vmap(_nearby)(jax.random.split(key, len(rows)), store.weights)
        seen = Records(scaled(records.start), records.weights, records.gain * unit)
        predicted = jax.vmap(predict, (None, 0, 0))(seen, scaled(store.returns), weights)
        pairs = select(
            (scaled(context.front), context.valid),
            jnp.concatenate(predicted),
            count,
            self.sparsity_weight,
        )

        due = kept.any() & (context.generation >= self.warmup_share * context.schedule)
        sources = jnp.where(due, rows[pairs // len(_TURNS)], members.index)
        agent, _, returns = gather(known, sources)
        weights = jnp.where(due, jnp.concatenate(weights)[pairs], members.weights)
        members = members.replace(agent=agent, preference=weights, weights=weights)
        population = population.replace(
            members=members, probes=weights[:, None], probe_returns=returns[:, None]
        )
        return GuidanceState(store, records, returns), population


def best_by_direction(
    points: Float[Array, "points objectives"], bins: int
) -> tuple[Int[Array, "2*bins"], Bool[Array, "2*bins"]]:
    """Returns the two points of each bin that are farthest out, and which of those exist."""
    centres = preferences.spread(bins, points.shape[-1]).astype("float32")
    centres /= np.linalg.norm(centres, axis=-1, keepdims=True)
    reach = jnp.linalg.norm(points.clip(0), axis=-1)
    inside = (points @ centres.T).argmax(axis=-1) == jnp.arange(bins)[:, None]
    best, rows = jax.lax.top_k(jnp.where(inside & (reach > 0), reach, -1), 2)
    return rows.ravel(), best.ravel() > 0


def select(
    front: tuple[pareto.Points, pareto.Mask],
    candidates: Float[Array, "candidates objectives"],
    count: int,
    sparsity_weight: float,
) -> Int[Array, "count"]:
    """Picks candidates one by one, each for the most hypervolume above 0 less weighted sparsity.

    In polar form, hypervolume is a constant times the mean over directions of the front's radius to
    the power of the number of objectives. A candidate is picked twice only once all have been.
    """
    from scipy.stats import norm, qmc  # slow to import, and no other method needs it

    objectives, usable = candidates.shape[-1], jnp.isfinite(candidates).all(axis=-1)
    draws = qmc.Sobol(objectives, seed=0).random(_DIRECTIONS)
    directions = norm.ppf((1 + draws) / 2)
    stretch = (np.linalg.norm(directions, axis=-1, keepdims=True) / directions).astype("float32")
    orthant = (math.pi / 4) ** (objectives / 2) / math.gamma(objectives / 2 + 1)

    def volumes(points: Array) -> Array:
        radii = (jnp.nan_to_num(points).clip(0)[:, None] * stretch).min(axis=-1)
        return orthant * radii**objectives

    offered = volumes(candidates)

    def pick(carry: PyTree, slot: Array) -> tuple[PyTree, Array]:
        points, among, covered, taken = carry
        volume = jnp.maximum(offered, covered).mean(axis=-1)
        gaps = _sparsity_with(points, among, jnp.nan_to_num(candidates))
        scores = jnp.where(
            usable & (taken == taken.min(where=usable, initial=count)),
            volume - sparsity_weight * gaps,
            -jnp.inf,
        )
        best = scores.argmax()
        points = points.at[slot].set(candidates[best])
        among = pareto.front(points, among.at[slot].set(True))
        return (points, among, jnp.maximum(covered, offered[best]), taken.at[best].add(1)), best

    points, among = (jnp.concatenate([jnp.zeros((count, *x.shape[1:]), x.dtype), x]) for x in front)
    covered = (volumes(points) * among[:, None]).max(axis=0)
    carry = points, among, covered, jnp.zeros(len(candidates), "int32")
    return jax.lax.scan(pick, carry, jnp.arange(count))[1]


def _sparsity_with(points: Array, among: Array, candidates: Array) -> Float[Array, "candidates"]:
    """The front's sparsity once each candidate has joined it, with one sort for all of them."""
    joins = ~(among & (points >= candidates[:, None]).all(axis=-1)).any(axis=-1)
    stays = among & ~(joins[:, None] & (candidates[:, None] >= points).all(axis=-1))

    def squared_gaps(values: Array, added: Array) -> Array:
        def walk(carry: PyTree, row: PyTree) -> tuple[PyTree, None]:
            (total, last), (value, present) = carry, row
            total += jnp.where(present & (last > -jnp.inf), (value - last) ** 2, 0)
            return (total, jnp.where(present, value, last)), None

        order, start = values.argsort(), (jnp.zeros_like(added), jnp.full_like(added, -jnp.inf))
        total = jax.lax.scan(walk, start, (values[order], stays.T[order]))[0][0]
        steps = values - added[:, None]
        below = (-steps).min(axis=-1, where=stays & (steps <= 0), initial=jnp.inf)
        above = steps.min(axis=-1, where=stays & (steps > 0), initial=jnp.inf)
        # Between two points it splits a gap, and beyond an end it adds one.
        split = jnp.where(
            jnp.isfinite(below + above), -2 * below * above, jnp.minimum(below, above) ** 2
        )
        return total + jnp.where(joins & stays.any(axis=-1), split, 0)

    total = jax.vmap(squared_gaps, 1)(points, candidates).sum(axis=0)
    return total / jnp.maximum(stays.sum(axis=-1) + joins - 1, 1)


def _nearby(key: Key, weights: Float[Array, "objectives"]) -> Float[Array, "7 objectives"]:
    """Weights that are turned by up to 45° from these, in a random plane."""
    ahead, side = (
        weights / jnp.linalg.norm(weights),
        jax.random.normal(key, weights.shape, "float32"),
    )
    side -= (side @ ahead) * ahead
    side *= reciprocal(jnp.linalg.norm(side))
    turned = (np.cos(_TURNS)[:, None] * ahead + np.sin(_TURNS)[:, None] * side).clip(0)
    return turned / turned.sum(axis=-1, keepdims=True)
