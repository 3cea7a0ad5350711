"""Common units, so that a preference means the same trade-off to every member in any task."""

import jax.numpy as jnp
from jaxtyping import Array, Float

from mojax import pareto
from mojax.normalize import reciprocal
from mojax.population import Context, Operator, Population
from mojax.types import Key

_TRADE_OFF = 0.02  # a tail of the front that gains less than this for each unit lost is ignored
_LEAST_SCALE = 0.1  # of an objective's range over the run, in case the front is one noisy point


class RewardUnits(Operator):
    """Pools the sizes of off-policy members' rewards into `shared["reward_scale"]`."""

    def init(self, population: Population) -> tuple[None, Population]:
        scale = jnp.sqrt((population.members.agent.rewards.size**2).mean(axis=0))
        return None, population.share(reward_scale=scale)

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        return self.init(population)


class FrontUnits(Operator):
    """Puts the front's extent in `shared["scale"]`, and its best returns in `shared["ideal"]`.

    Its state is the least and the greatest returns seen in the run.
    """

    def init(self, population: Population) -> tuple[Float[Array, "2 objectives"], Population]:
        zeros = jnp.zeros_like(population.returns[0])
        return jnp.stack([zeros, zeros]) + jnp.nan, population.share(scale=zeros, ideal=zeros)

    def step(
        self, key: Key, state: Array, population: Population, context: Context
    ) -> tuple[Array, Population]:
        history = jnp.concatenate([state, population.returns])
        seen = jnp.stack([jnp.nanmin(history, axis=0), jnp.nanmax(history, axis=0)])
        low, span = _useful_extent(context.front, context.valid)
        scale = jnp.fmax(span, _LEAST_SCALE * (seen[1] - seen[0]))
        return seen, population.share(scale=scale, ideal=low + span)


def _useful_extent(front: pareto.Points, valid: pareto.Mask) -> tuple[Array, ...]:
    """The extent of the front, less any tail that gives up much for next to nothing."""
    low, span = pareto.extent(front, valid)
    scaled = (front - low) * reciprocal(span)
    blended = scaled + _TRADE_OFF * scaled.sum(axis=-1, keepdims=True)
    return pareto.extent(front, pareto.nondominated(blended, valid))
