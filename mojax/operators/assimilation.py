"""Policy assimilation: a dominated member takes the agent of a non-dominated one.

Kim, Park and Ahn, "Nondominated Policy-Guided Learning in Multi-Objective Reinforcement Learning",
Electronics 11(7):1069, 2022, Algorithm 2. `choose_parents` and `gather` work on any pytree.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from mojax.errors import InputError
from mojax.pareto import nondominated
from mojax.population import Context, Operator, Population
from mojax.settings import setting
from mojax.types import Key, PyTree

_TIE = 1e-5  # distances closer than this, relative to the preferences' size, are equal


def choose_parents(
    returns: Float[ArrayLike, "members objectives"],
    preferences: Float[ArrayLike, "members objectives"],
) -> Int[Array, "members"]:
    """Returns the index of the member whose agent each member should have.

    A non-dominated member keeps its own. Any other takes that of the non-dominated member nearest
    in preference; ties go to the one nearer the uniform preference, then to the lower index. A
    member with a non-finite return is dominated. If all have one, nothing changes.

    >>> returns = [[0, 0], [1, 3], [3, 1]]
    >>> choose_parents(returns, [[0.1, 0.9], [0.2, 0.8], [0.7, 0.3]]).tolist()
    [1, 1, 2]
    """
    returns, preferences = jnp.asarray(returns), jnp.asarray(preferences, float)
    if returns.ndim != 2 or returns.shape != preferences.shape:
        raise InputError(
            "returns and preferences must both have the shape [members, objectives], "
            f"got {returns.shape} and {preferences.shape}"
        )
    donors = nondominated(returns)
    tolerance = _TIE * jnp.abs(preferences).max()

    def nearest(distances: Array, among: Array) -> Array:
        distances = jnp.where(among, distances, jnp.inf)
        return among & (distances <= distances.min(axis=-1, keepdims=True) + tolerance)

    between = jnp.linalg.norm(preferences[:, None] - preferences[None, :], axis=-1)
    off_centre = jnp.linalg.norm(preferences - preferences.mean(axis=-1, keepdims=True), axis=-1)
    parents = nearest(off_centre, nearest(between, donors)).argmax(axis=-1)
    return jnp.where(donors | ~donors.any(), jnp.arange(len(returns)), parents).astype("int32")


def gather(tree: PyTree, parents: Int[ArrayLike, "members"]) -> PyTree:
    """Gives each member its parent's slice of every leaf.

    >>> gather({"w": jnp.array([10, 20, 30])}, [1, 1, 2])["w"].tolist()
    [20, 20, 30]
    """
    return jax.tree.map(lambda leaf: jnp.asarray(leaf)[jnp.asarray(parents)], tree)


class Assimilation(Operator):
    """The `Operator` that transfers agents between equal sections of the run."""

    assimilate: bool = setting(True, "give dominated members a better agent", static=True)
    sections: int = setting(
        4, "equal parts of the run, with a transfer between each two", "[1, inf)", static=True
    )

    def step(
        self, key: Key, state: None, population: Population, context: Context
    ) -> tuple[None, Population]:
        if not self.assimilate:
            return None, population
        members, sections = population.members, min(self.sections, context.schedule)
        due = context.generation % context.schedule * sections % context.schedule < sections
        inherited = members.agent, population.probes, population.probe_returns, population.parents
        chosen = jnp.where(due, self.parents(population), members.index)
        agent, probes, returns, parents = gather(inherited, chosen)
        members = members.replace(agent=agent)
        return None, Population(members, probes, returns, parents, population.shared)

    def parents(self, population: Population) -> Int[Array, "members"]:
        return choose_parents(population.returns, population.members.preference)


class RegionalAssimilation(Assimilation):
    """Assimilation of conditioned members, which have many returns each.

    A member is dominated if a neighbour does better at every one of the member's own probes, each
    side answering with its best returns. It takes the agent of the neighbour that does best.
    """

    def parents(self, population: Population) -> Int[Array, "members"]:
        index, utilities = population.members.index, population.contest()
        best = jnp.where(population.dominating(), utilities.mean(axis=-1), -jnp.inf).argmax(axis=-1)
        return jnp.column_stack([index, population.shared["neighbours"]])[index, best]
