"""What off-policy members give each other: units, critics and experience."""

import jax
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
    """The `Operator` that lets members learn from their nearest neighbours in preference.

    Every member's critics are stacked in `shared["critics"]`, and `shared["neighbours"]` says which
    of them each member reads. Each also gets its neighbours' last generation of experience: a vector
    reward serves any preference, and a critic can only be trusted on states that it has seen.
    """

    neighbours: int = setting(2, "members that each one learns from", "[1, 64]", static=True)
    share_critics: bool = setting(True, "let actors consult neighbours' critics", static=True)
    share_experience: bool = setting(True, "copy neighbours' steps into replay", static=True)

    def init(self, population: Population) -> tuple[None, Population]:
        table = nearest(population.members.preference, self.neighbours)
        return None, self._stack_critics(population.share(neighbours=table), trained=False)

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        population = self._stack_critics(population, trained=context.generation > 0)
        members, table = population.members, population.shared["neighbours"]
        replay, count = members.worker.replay, table.shape[1]
        rows = min(context.steps, replay.capacity // (count + 1))
        if self.share_experience and count and rows:
            recent = jax.vmap(lambda one: one.latest(rows))(replay)
            gifts = jax.tree.map(lambda x: x[table].reshape(len(x), -1, *x.shape[2:]), recent)
            replay = jax.vmap(lambda one, new: one.push(new, context.generation > 0))(replay, gifts)
            members = members.replace(worker=members.worker.replace(replay=replay))
        return None, population.replace(members=members)

    def _stack_critics(self, population: Population, trained: Array | bool) -> Population:
        if not self.share_critics:
            return population
        members = population.members
        # An agent that was just assimilated still knows its parent's region.
        critics = Snapshots.of(members.agent.snapshot(members.weights[population.parents]))
        return population.share(critics=critics.replace(filled=critics.filled & trained))


def nearest(preferences: Float[Array, "members objectives"], count: int) -> Int[Array, "members n"]:
    """Returns each member's `count` nearest others, or all of them if there are fewer."""
    distances = jnp.linalg.norm(preferences[:, None] - preferences, axis=-1).round(5)
    distances = jnp.where(jnp.eye(len(preferences), dtype=bool), jnp.inf, distances)
    return distances.argsort(axis=-1)[:, : min(count, len(preferences) - 1)].astype("int32")
