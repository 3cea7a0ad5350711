"""The two extension points: a learner trains one member, and an operator compares them all."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from mojax.networks import Actor
from mojax.normalize import reciprocal
from mojax.regions import Point, Region
from mojax.types import Environment, Key, PyTree, Spec

Shared = Mapping[str, PyTree]


class Member(struct.PyTreeNode):
    """One agent in training. With a leading axis on every leaf, a whole population.

    Attributes:
        agent: What assimilation copies: parameters, optimiser state and normalisers.
        worker: What stays when it does, such as environment states. Operators do not see it.
        preference: Its fixed place on the simplex: the part of the front that it is there for.
        weights: What it trains with now. They start at `preference`, and operators may move them.
            A conditioned member draws from a region around them.
        index: Its row in the population.
    """

    agent: PyTree
    worker: PyTree
    preference: Float[Array, "objectives"]
    weights: Float[Array, "objectives"]
    index: Int[Array, ""]


class Population(struct.PyTreeNode):
    """What operators work on between generations.

    Attributes:
        members: All members, stacked.
        probes: The preferences that each member was last tried at; one unless it is conditioned.
        probe_returns: Its selection returns there. NaN if it has none or they failed.
        parents: Whose agent each member took since it last trained: its own index if nobody's.
        shared: Arrays by name, which operators write and every member's learner may read.
            `shared["probes"]`, if it is there, says where members are tried next.
    """

    members: Member
    probes: Float[Array, "members probes objectives"]
    probe_returns: Float[Array, "members probes objectives"]
    parents: Int[Array, "members"]
    shared: Shared

    @property
    def returns(self) -> Float[Array, "members objectives"]:
        """Each member's mean selection returns."""
        return self.probe_returns.mean(axis=-2)

    def contest(self) -> Float[Array, "members 1+neighbours probes"]:
        """At each member's probes: the best utility of its own returns, then of each neighbour's.

        It needs `shared["neighbours"]` and `shared["reward_scale"]`. No returns count as -inf.
        """
        rivals = jnp.column_stack([self.members.index, self.shared["neighbours"]])
        weights = self.probes * reciprocal(self.shared["reward_scale"])
        utilities = (weights[:, None, :, None] * self.probe_returns[rivals, None]).sum(axis=-1)
        return jnp.where(jnp.isfinite(utilities), utilities, -jnp.inf).max(axis=-1)

    def dominating(self) -> Bool[Array, "members 1+neighbours"]:
        """Which columns of `contest` beat the member at every one of its probes."""
        utilities = self.contest()
        return (utilities > utilities[:, :1]).all(axis=-1)

    def share(self, **entries: PyTree) -> Self:
        """Returns the population with these entries of `shared` added or replaced."""
        return self.replace(shared={**self.shared, **entries})


class Context(struct.PyTreeNode):
    """What operators may read besides the population.

    Attributes:
        generation: How many generations have finished.
        schedule: How many generations schedules are laid out over.
        front: The selection returns of the archive's policies.
        valid: Which rows of `front` are in use.
        preferences: What each of them was trained or asked for.
    """

    generation: Int[Array, ""]
    schedule: int = struct.field(pytree_node=False)
    front: Float[Array, "capacity objectives"]
    valid: Bool[Array, "capacity"]
    preferences: Float[Array, "capacity objectives"]


class Budget(NamedTuple):
    """What a learner's settings are fitted to: the task, and each member's share of the steps.

    `widening` is the learner's own on an accelerator, and 1 on a CPU.
    """

    spec: Spec
    members: int
    steps: int
    widening: int = 1


class Learner(struct.PyTreeNode):
    """A pytree of settings that trains one member. The trainer maps it over the population.

    A subclass defines `iteration_steps`, `actor`, `init` and `step`. The rest have defaults.

    Attributes:
        region: Which preferences a member answers for.
    """

    region: Point | Region = struct.field(default=Point(), kw_only=True)

    @property
    def iteration_steps(self) -> int:
        """How many environment steps one call of `step` takes."""
        raise NotImplementedError

    @property
    def iteration_updates(self) -> int:
        """How many gradient steps one call of `step` takes, for `mojax bench`."""
        return 1

    def actor(self, spec: Spec) -> Actor:
        """Describes the policies that it trains."""
        raise NotImplementedError

    def init(self, key: Key, env: Environment, weights: Array) -> tuple[PyTree, PyTree]:
        """Returns a new member's agent and worker."""
        raise NotImplementedError

    def step(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Member, dict[str, Array]]:
        """Runs one iteration, and returns scalar metrics. `progress` goes from 0 to 1."""
        raise NotImplementedError

    def policy(self, agent: PyTree) -> PyTree:
        """Returns the part of an agent that the actor needs."""
        return agent

    @property
    def width(self) -> int:
        """How many rows a member works on at once. A CPU takes narrow members several at a time."""
        return 32

    @property
    def parallel_steps(self) -> int:
        """How many of its `iteration_steps` it takes at once."""
        return 1

    @property
    def widening(self) -> int:
        """How many times larger its default batches are on an accelerator, and so its steps."""
        return 1

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Suggests values of its own settings. It is asked again once those are applied."""
        return {}

    def check(self) -> None:
        """Raises `InputError` if its settings do not go together."""


class Operator(struct.PyTreeNode):
    """A pytree of settings that changes the population before each generation. Operators chain."""

    def init(self, population: Population) -> tuple[PyTree, Population]:
        """Returns its own state, and the population with any `shared` entries that it keeps."""
        return None, population

    def step(
        self, key: Key, state: PyTree, population: Population, context: Context
    ) -> tuple[PyTree, Population]:
        """Returns its next state and the changed population."""
        return state, population
