"""Linear support, prioritised by generalised policy improvement (Alegre et al., AAMAS 2023).

The best utility of the known returns V is a piecewise linear function of the weights, and whatever
it still lacks is greatest at one of its corners (Roijers, 2016). So the agent is tried at the
corner weights, and each gets the priority

    Δ(w) = max over the new returns v of w · v - max over V of w · v

It then trains on the corners with the highest priority, and on the weights behind the front.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mojax import pareto
from mojax.normalize import reciprocal
from mojax.population import Context, Operator, Population
from mojax.regions import uniform
from mojax.settings import setting
from mojax.types import Key

_EXACT_OBJECTIVES = 3  # beyond, there are too many corners, and random weights are ranked instead
_MOST_POINTS = 32  # of the front, whose corners are found
_SUPPORT = 128  # rows each of corners and of the front, in the table that the learner draws from
_SLACK = 1e-5


def corner_weights(
    returns: Float[Array, "points objectives"], valid: Bool[Array, "points"]
) -> tuple[Float[Array, "choices objectives"], Bool[Array, "choices"]]:
    """Returns weights, and marks those that are corners of max_v w · v. A corner may repeat.

    A corner is a vertex of {(w, u): u >= w · v for all v, w >= 0, Σ w = 1}, where as many of the
    inequalities are tight as there are objectives. Every such choice is solved.
    """
    points, objectives = returns.shape
    low, span = pareto.extent(returns, valid)
    returns = jnp.where(valid[:, None], returns - low, 0) * reciprocal(span.max())
    # Each row r stands for r · (w, u) >= 0.
    rows = jnp.concatenate(
        [jnp.c_[-returns, jnp.ones(points)], jnp.eye(objectives, objectives + 1)], dtype="float32"
    )
    used = jnp.append(valid, jnp.ones(objectives, bool))
    tight = np.array(list(itertools.combinations(range(len(rows)), objectives)), "int32")
    total = jnp.broadcast_to(1 - jnp.eye(objectives + 1)[-1], (len(tight), 1, objectives + 1))
    systems = jnp.concatenate([rows[tight], total], axis=1, dtype="float32")
    vertices = jnp.linalg.solve(systems, jnp.eye(objectives + 1, dtype="float32")[-1])
    inside = ((vertices[:, None] * rows).sum(axis=-1) >= -_SLACK).all(axis=1, where=used)
    found = inside & used[tight].all(axis=1) & jnp.isfinite(vertices).all(axis=1)
    return jnp.where(found[:, None], vertices[:, :-1].clip(0, 1), 1 / objectives), found


class LinearSupport(Operator):
    """The operator of `gpi-ls`. It sets `shared["probes"]` and `shared["support"]`.

    Its state is the best utility that was known at each probe before the probe was tried.
    """

    top_weights: int = setting(4, "corner weights trained on at once", "[1, 4096]", static=True)

    def init(self, population: Population) -> tuple[Array, Population]:
        probes = population.probes
        support = jnp.resize(probes, (5 * _SUPPORT // 2, probes.shape[-1]))
        known = jnp.zeros(probes.size // probes.shape[-1], "float32")
        return known, population.share(probes=probes, support=support)

    def step(
        self, key: Key, state: Array, population: Population, context: Context
    ) -> tuple[Array, Population]:
        tie_key, front_key, corner_key = jax.random.split(key, 3)
        # Preferences are weights on rewards divided by their size.
        unit = reciprocal(population.shared["reward_scale"])
        tried = population.probes.reshape(len(state), -1)
        returns = population.probe_returns.reshape(tried.shape)
        gains = _utility(tried * unit, returns, jnp.isfinite(returns).all(axis=-1))
        gains -= state * (tried * unit).sum(axis=-1)
        order = jnp.lexsort([jax.random.uniform(tie_key, gains.shape), -gains.round(4).clip(0)])
        focus = jnp.resize(tried[order[: self.top_weights]], (_SUPPORT, tried.shape[-1]))
        behind = jax.random.choice(
            front_key, context.preferences, (_SUPPORT,), p=1.0 * context.valid
        )
        # The simplex's own corners never leave the support, as they push the front's ends out.
        ends = jnp.resize(
            jnp.eye(tried.shape[-1], dtype="float32"), (_SUPPORT // 2, tried.shape[-1])
        )
        support = jnp.concatenate([focus, jnp.where(context.valid.any(), behind, focus), ends])

        probes = _candidates(corner_key, context.front * unit, context.valid, len(tried))
        # Kept in the task's units, since the rewards' sizes will have drifted by the next step.
        weights = probes * unit / (probes * unit).sum(axis=-1, keepdims=True)
        known = _utility(weights, context.front, context.valid)
        probes = probes.reshape(population.probes.shape)
        return known, population.share(probes=probes, support=support)


def _utility(weights: Array, returns: Array, valid: Array) -> Array:
    utilities = (weights[:, None] * returns).sum(axis=-1)
    return jnp.where(valid.any(), utilities.max(axis=1, where=valid, initial=-jnp.inf), 0)


def _candidates(key: Key, returns: Array, valid: Array, count: int) -> Array:
    """Corner weights in a random order, and then random weights if there are too few."""
    order_key, spare_key = jax.random.split(key)
    spare = uniform(spare_key, (count, returns.shape[-1]))
    if returns.shape[-1] > _EXACT_OBJECTIVES:
        return spare
    rows, valid = pareto.thin(returns, valid, _MOST_POINTS)
    corners, found = corner_weights(returns[rows], valid)
    ranks = jnp.append(
        jnp.where(found, jax.random.uniform(order_key, found.shape), -2), -jnp.ones(count)
    )
    return jnp.concatenate([corners, spare])[jax.lax.top_k(ranks, count)[1]]
