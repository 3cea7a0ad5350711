"""The Pareto-following algorithm (Parisi et al., 2014), in the form of Xu et al. (ICML 2020).

After a warm-up on a grid of weights, each member's weight slides to the next point of the grid. The
archive collects the policies that it passes on the way. There must be two objectives.
"""

import jax.numpy as jnp

from mojax.population import Context, Operator, Population
from mojax.settings import setting
from mojax.types import Key


class Sliding(Operator):
    """The operator of `pfa`."""

    warmup_share: float = setting(0.2, "share of the run on the first weights", "[0, 1)")

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        members = population.members
        done = (context.generation + 1) / context.schedule
        slid = jnp.clip((done - self.warmup_share) / (1 - self.warmup_share), 0, 1)
        first = jnp.minimum(members.preference[:, 0] + slid / max(len(members.index) - 1, 1), 1)
        members = members.replace(weights=jnp.stack([first, 1 - first], axis=1))
        return None, population.replace(members=members)
