"""What the on-policy and the off-policy iteration share: networks, batches of steps, and Adam."""

from typing import Any

import optax
from flax import struct
from jaxtyping import ArrayLike

from mojax.networks import MLP, Activation, Actor, Network
from mojax.population import Learner
from mojax.settings import setting
from mojax.types import PyTree, Spec


class Iteration(Learner):
    """A `Learner` that collects a batch of steps, and then descends a pluggable loss."""

    loss: Any
    network: Network | None = struct.field(pytree_node=False, default=None)
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "widths of the hidden layers", "[1, inf)", static=True
    )
    activation: Activation = setting("relu", "activation of the hidden layers", static=True)
    environments: int = setting(32, "environments per member", "[1, inf)", static=True)
    rollout_length: int = setting(
        64, "steps per environment and iteration", "[1, inf)", static=True
    )
    episode_limit: int = setting(
        10**9, "steps after which a training episode starts afresh", "[1, 1e9]", static=True
    )
    discount: float = setting(0.99, "discount that the critic learns with", "[0, 1]")
    learning_rate: float = setting(3e-3, "Adam's step size for the networks", "[0, inf)")
    learning_rate_decay: float = setting(0.95, "share of the step size shed over the run", "[0, 1]")

    @property
    def iteration_steps(self) -> int:
        return self.environments * self.rollout_length

    @property
    def parallel_steps(self) -> int:
        return self.environments

    def actor(self, spec: Spec) -> Actor:
        network = self.network or MLP(self.hidden_sizes, self.activation)
        conditions = len(spec.objectives) if self.region.conditioned else 0
        head = self.loss.head(spec)
        return Actor(spec.observation_shape, spec.action_space, network, conditions, head)

    def policy(self, agent: PyTree) -> PyTree:
        return agent.policy

    def _optimizer(
        self, progress: ArrayLike, max_norm: ArrayLike | None = None
    ) -> optax.GradientTransformation:
        """Adam for the pair (networks, duals), each as one flat vector."""
        rate = self.learning_rate * (1 - self.learning_rate_decay * progress)
        clip = optax.identity() if max_norm is None else optax.clip_by_global_norm(max_norm)
        parts = {
            "networks": optax.flatten(optax.chain(clip, optax.adam(rate))),
            "duals": optax.flatten(optax.adam(getattr(self.loss, "dual_learning_rate", 0.0))),
        }
        return optax.partition(parts, ("networks", "duals"))
