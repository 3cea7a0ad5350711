"""What tells one off-policy method from another, and what such a loss works on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int

from mojax.algorithms.experience import Experience
from mojax.critics import ActionCritic
from mojax.networks import Actor, Head
from mojax.normalize import Moments
from mojax.population import Budget, Shared
from mojax.regions import Point, Region
from mojax.types import Key, PyTree, Shape, Spec


class Networks(NamedTuple):
    """The parameters of the actor and of the critics."""

    actor: PyTree
    critic: PyTree


class Agent(struct.PyTreeNode):
    """Everything that an off-policy member has learned.

    Attributes:
        policy: What the actor needs.
        critic: The critics' parameters.
        target: A slowly following copy of both networks.
        rewards: The moments of the rewards that it has met.
        scale: What it divides rewards by. Preferences are weights on the result.
        duals: What the loss learns beside the networks.
        memory: What the loss keeps from one update to the next.
        optimizer: Adam's state.
    """

    policy: PyTree
    critic: PyTree
    target: Networks
    rewards: Moments
    scale: Float[Array, "objectives"]
    duals: PyTree
    memory: PyTree
    optimizer: PyTree

    @property
    def networks(self) -> Networks:
        return Networks(self.policy["parameters"], self.critic)

    def snapshot(self, centre: Array) -> dict[str, PyTree]:
        """The critics, with all that it takes to read them in another time or member."""
        moments = self.policy["moments"]
        return {"critic": self.critic, "moments": moments, "scale": self.scale, "centre": centre}


class Setup(NamedTuple):
    """What a loss may read besides the agent and the minibatch."""

    actor: Actor
    critic: ActionCritic
    region: Point | Region
    centre: Float[Array, "objectives"]
    member: Int[Array, ""]
    shared: Shared
    progress: Array

    def preferences(self, key: Key, shape: Shape = ()) -> Float[Array, "*shape objectives"]:
        """Draws from the member's region, or from `shared["support"]` if an operator keeps one."""
        if "support" in self.shared:
            support = self.shared["support"]
            return support[jax.random.randint(key, shape, 0, len(support))]
        return self.region.sample(key, self.centre, shape)


class ReplayLoss(struct.PyTreeNode):
    """The loss of both networks. It may learn `duals` beside them, at its `dual_learning_rate`."""

    def head(self, spec: Spec) -> Head:
        return "squashed"

    def twins(self, spec: Spec) -> int:
        """How many critics it learns."""
        return 2

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Suggests values of its own settings, and of the iteration's."""
        return {}

    def init(self, snapshot: PyTree) -> tuple[PyTree, PyTree]:
        """Returns the duals and the memory, given the first `Agent.snapshot`."""
        return jnp.float32(0), None

    def project(self, duals: PyTree) -> PyTree:
        """Brings the duals back into their range after a step."""
        return duals

    def behaviour(
        self, key: Key, agent: Agent, features: Array, weights: Array, setup: Setup
    ) -> Any:
        """Returns the distribution that explores. `key` is the same throughout an iteration."""
        inputs = setup.actor.inputs(agent.policy, features, weights)
        return setup.actor.distribution(agent.policy["parameters"], inputs)

    def draw(self, key: Key, setup: Setup, size: int) -> PyTree:
        """Returns all that is random in one update. An iteration's draws are made at once."""
        raise NotImplementedError

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: PyTree, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        """Returns the loss of `learned`, which is (networks, duals), and metrics.

        The batch's rewards are divided by `agent.scale`. Prioritised replay needs each row's
        error, as the metric "errors".
        """
        raise NotImplementedError

    def remember(self, agent: Agent, setup: Setup) -> PyTree:
        """Returns the memory after an update."""
        return agent.memory
