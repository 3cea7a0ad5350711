"""What off-policy members give each other: units and critics."""

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mojax.population import Context, Population
from mojax.settings import setting
from mojax.snapshots import Snapshots
from mojax.types import Key


class CommonUnits(struct.PyTreeNode):
    """The `Operator` that pools the rewards' sizes into `shared["reward_scale"]`.

    A preference then means the same trade-off to every member.
    """

    def init(self, population: Population) -> tuple[None, Population]:
        scale = jnp.sqrt((population.members.agent.rewards.size**2).mean(axis=0))
        return None, population.share(reward_scale=scale)

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        return self.init(population)


class Sharing(struct.PyTreeNode):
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
        members, utilities = population.members, population.contest()
        # An agent that was just assimilated still knows its parent's region.
        critics = Snapshots.of(members.agent.snapshot(members.weights[population.parents]))
        ahead = (utilities[:, 1:] > utilities[:, :1]).all(axis=-1)
        return population.share(critics=critics, ahead=ahead)


def nearest(preferences: Float[Array, "members objectives"], count: int) -> Int[Array, "members n"]:
    """Returns each member's `count` nearest others, or all of them if there are fewer."""
    distances = jnp.linalg.norm(preferences[:, None] - preferences, axis=-1).round(5)
    distances = jnp.where(jnp.eye(len(preferences), dtype=bool), jnp.inf, distances)
    return distances.argsort(axis=-1)[:, : min(count, len(preferences) - 1)].astype("int32")
