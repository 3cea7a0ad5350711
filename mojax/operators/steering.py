"""Steering: feedback that spreads members evenly over the front, in any units.

Even linear weights do not give even points: members crowd where the front bends, and leave its flat
stretches bare. Here a member's preference p names a place instead. With the front scaled to the
unit cube, the member belongs where its returns z differ from p by the same amount in every
objective, as in normal-boundary intersection (Das and Dennis, 1998). Its weights lean towards the
objectives that lag:

    lag = (p - z) - mean(p - z)
    w   = softmax(log p + gain (lag + Σ earlier lags))
"""

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

from mojax import pareto
from mojax.normalize import reciprocal
from mojax.population import Context, Population
from mojax.settings import setting
from mojax.types import Key

_TRADE_OFF = 0.02  # a tail of the front that gains less than this for each unit lost is ignored
_LEAST_WEIGHT = 0.01  # a corner member still minds the other objectives, so it is not dominated
_LEAST_SCALE = 0.1  # of an objective's range over the run, in case the front is one noisy point
_LEAN_LIMIT = 2.0  # a member whose place cannot be reached must not wind up its sum for ever


class SteeringState(struct.PyTreeNode):
    """Each member's summed lag, and the least and greatest returns seen in the run."""

    lean: Float[Array, "members objectives"]
    seen: Float[Array, "2 objectives"]


class Steering(struct.PyTreeNode):
    """The `Operator` that sets weights, and puts the front's extent in `shared["scale"]`."""

    steering_gain: float = setting(1.0, "how fast weights follow a member's lag", "[0, inf)")

    def init(self, population: Population) -> tuple[SteeringState, Population]:
        zeros = jnp.zeros_like(population.returns)
        state = SteeringState(
            lean=zeros, seen=jnp.full_like(zeros, jnp.nan, shape=(2, zeros.shape[1]))
        )
        return state, population.share(scale=zeros[0])

    def step(
        self, key: Key, state: SteeringState, population: Population, context: Context
    ) -> tuple[SteeringState, Population]:
        members = population.members
        history = jnp.concatenate([state.seen, population.returns])
        seen = jnp.stack([jnp.nanmin(history, axis=0), jnp.nanmax(history, axis=0)])

        low, span = _useful_extent(context.front, context.valid)
        scale = jnp.fmax(span, _LEAST_SCALE * (seen[1] - seen[0]))
        place = 1 - (low + span - population.returns) * reciprocal(scale)
        lag = members.preference - place.clip(-0.5, 1.5)
        lag = self.steering_gain * jnp.nan_to_num(lag - lag.mean(axis=-1, keepdims=True))

        lean = (state.lean + lag).clip(-_LEAN_LIMIT, _LEAN_LIMIT)
        weights = jax.nn.softmax(jnp.log(members.preference + _LEAST_WEIGHT) + lean + lag)
        population = population.replace(members=members.replace(weights=weights))
        return SteeringState(lean, seen), population.share(scale=scale)


def _useful_extent(front: pareto.Points, valid: pareto.Mask) -> tuple[Array, ...]:
    """The extent of the front, less any tail that gives up much for next to nothing."""
    low, span = pareto.extent(front, valid)
    scaled = (front - low) * reciprocal(span)
    blended = scaled + _TRADE_OFF * scaled.sum(axis=-1, keepdims=True)
    return pareto.extent(front, pareto.nondominated(blended, valid))
