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
from jaxtyping import Array, Float

from mojax.normalize import reciprocal
from mojax.population import Context, Operator, Population
from mojax.settings import setting
from mojax.types import Key

_LEAST_WEIGHT = 0.01  # a corner member still minds the other objectives, so it is not dominated
_LEAN_LIMIT = 2.0  # a member whose place cannot be reached must not wind up its sum for ever


class Steering(Operator):
    """Sets the weights. It follows `FrontUnits`, and its state is the summed lag."""

    steering_gain: float = setting(1.0, "how fast weights follow a member's lag", "[0, inf)")

    def init(self, population: Population) -> tuple[Float[Array, "members objectives"], Population]:
        return jnp.zeros_like(population.returns), population

    def step(
        self, key: Key, state: Array, population: Population, context: Context
    ) -> tuple[Array, Population]:
        members, shared = population.members, population.shared
        place = 1 - (shared["ideal"] - population.returns) * reciprocal(shared["scale"])
        lag = members.preference - place.clip(-0.5, 1.5)
        lag = self.steering_gain * jnp.nan_to_num(lag - lag.mean(axis=-1, keepdims=True))
        lean = (state + lag).clip(-_LEAN_LIMIT, _LEAN_LIMIT)
        weights = jax.nn.softmax(jnp.log(members.preference + _LEAST_WEIGHT) + lean + lag)
        return lean, population.replace(members=members.replace(weights=weights))
