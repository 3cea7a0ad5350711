"""Letting off-policy members consult each other's critics."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mojax.population import Context, Operator, Population
from mojax.settings import setting
from mojax.snapshots import Snapshots
from mojax.types import Key


class Sharing(Operator):
    """The `Operator` that lets actors consult their nearest neighbours' critics.

    Every member's critics are stacked in `shared["critics"]`. `shared["neighbours"]` says which of
    them a member reads, and `shared["ahead"]` which of those have earned it: a max over critics
    finds their errors as readily as their knowledge, so a neighbour only counts while its returns
    beat the member's own at all of the member's probes.
    """

    neighbours: int = setting(2, "members that each one is compared with", "[1, 64]", static=True)
    share_critics: bool = setting(True, "let actors consult neighbours' critics", static=True)

    def init(self, population: Population) -> tuple[None, Population]:
        population = population.share(
            neighbours=nearest(population.members.preference, self.neighbours)
        )
        return None, self._publish(population)

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        return None, self._publish(population)

    def _publish(self, population: Population) -> Population:
        if not self.share_critics:
            return population
        members = population.members
        # An agent that was just assimilated still knows its parent's region.
        critics = Snapshots.of(members.agent.snapshot(members.weights[population.parents]))
        return population.share(critics=critics, ahead=population.dominating()[:, 1:])


def nearest(preferences: Float[Array, "members objectives"], count: int) -> Int[Array, "members n"]:
    """Returns each member's `count` nearest others, or all of them if there are fewer."""
    distances = jnp.linalg.norm(preferences[:, None] - preferences, axis=-1).round(5)
    distances = jnp.where(jnp.eye(len(preferences), dtype=bool), jnp.inf, distances)
    return distances.argsort(axis=-1)[:, : min(count, len(preferences) - 1)].astype("int32")
