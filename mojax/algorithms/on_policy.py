"""The on-policy iteration: collect, estimate advantages, then take a few passes over the batch."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array, Float

from mojax.algorithms.optimizer import adam
from mojax.critics import Critic
from mojax.distributions import Distribution
from mojax.networks import MLP, Activation, Actor, Network
from mojax.normalize import Moments
from mojax.population import Budget, Member, Shared
from mojax.regions import Point
from mojax.returns import generalized_advantages
from mojax.rollout import Rollout, Slots
from mojax.settings import setting
from mojax.types import Environment, InputError, Key, PyTree, Spec

_LEAST_ITERATIONS = 200
_VALUE_MEMORY = 50  # iterations over which the units of the critic's targets are averaged


class Minibatch(struct.PyTreeNode):
    """What a policy loss is computed on.

    Attributes:
        old: The policy that collected the samples.
        samples: What was drawn from it.
        targets: These samples' rows of what `PolicyLoss.targets` returned.
    """

    old: Distribution
    samples: Array
    targets: PyTree


class PolicyLoss(Protocol):
    """What tells one on-policy method from another. It may learn `duals` beside the networks."""

    @property
    def dual_learning_rate(self) -> float: ...

    def init(self, spec: Spec) -> PyTree:
        """Returns the duals."""

    def project(self, duals: PyTree) -> PyTree:
        """Brings the duals back into their range after a step."""

    def targets(
        self,
        advantages: Float[Array, "batch objectives"],
        weights: Array,
        values: Moments,
        shared: Shared,
    ) -> PyTree:
        """Turns advantages in the task's units into per-sample arrays, once for each batch."""

    def __call__(
        self, duals: PyTree, new: Distribution, batch: Minibatch, weights: Array, progress: Array
    ) -> tuple[Array, dict[str, Array]]:
        """Returns the loss, and scalar metrics."""


class Agent(struct.PyTreeNode):
    """Everything that an on-policy member has learned."""

    policy: PyTree
    critic: PyTree
    values: Moments
    duals: PyTree
    optimizer: PyTree


class OnPolicy(struct.PyTreeNode):
    """An actor-critic `Learner` with a value for each objective and a pluggable policy loss."""

    loss: PolicyLoss
    region: Point = Point()
    network: Network | None = struct.field(pytree_node=False, default=None)
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "widths of the hidden layers", "[1, inf)", static=True
    )
    activation: Activation = setting("tanh", "activation of the hidden layers", static=True)
    environments: int = setting(32, "environments per member", "[1, inf)", static=True)
    rollout_length: int = setting(
        64, "steps per environment and iteration", "[1, inf)", static=True
    )
    epochs: int = setting(2, "passes over each batch", "[1, inf)", static=True)
    minibatches: int = setting(4, "gradient steps per pass", "[1, inf)", static=True)
    discount: float = setting(0.99, "discount that the critic learns with", "[0, 1]")
    trace_decay: float = setting(0.95, "λ of generalised advantage estimation", "[0, 1]")
    learning_rate: float = setting(4e-3, "Adam's step size for the networks", "[0, inf)")
    learning_rate_decay: float = setting(0.95, "share of the step size shed over the run", "[0, 1]")
    max_gradient_norm: float = setting(0.2, "longer gradients are cut to this norm", "(0, inf)")

    @property
    def iteration_steps(self) -> int:
        return self.environments * self.rollout_length

    @property
    def width(self) -> int:
        return self.environments

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Looks about an episode ahead, and gives a short run smaller batches.

        A discount that looks less far than the reported returns do rewards a dash and a fall.
        """
        foresight = min(max(budget.spec.horizon, 200), 1000)
        environments = budget.steps // (_LEAST_ITERATIONS * self.rollout_length)
        return {
            "activation": "silu" if budget.spec.long else "tanh",
            "environments": 2 ** min(max(environments.bit_length() - 1, 2), 5),
            "discount": min(budget.return_discount, 1 - 1 / foresight),
            "trace_decay": max(0.95, 1 - 20 / foresight),
        }

    def check(self) -> None:
        if self.iteration_steps % self.minibatches or self.iteration_steps < 2 * self.minibatches:
            raise InputError(
                f"minibatches ({self.minibatches}) must split environments x rollout_length "
                f"({self.iteration_steps}) into equal parts of at least 2"
            )

    def actor(self, spec: Spec) -> Actor:
        network = self.network or MLP(self.hidden_sizes, self.activation)
        return Actor(spec.observation_shape, spec.action_space, network)

    def policy(self, agent: Agent) -> PyTree:
        return agent.policy

    def init(self, key: Key, env: Environment, weights: Array) -> tuple[Agent, Slots]:
        actor_key, critic_key, start_key = jax.random.split(key, 3)
        actor, objectives = self.actor(env.spec), len(env.spec.objectives)
        policy = actor.init(actor_key)
        critic = Critic(actor.network).init(critic_key, actor.feature_count, objectives)
        duals = self.loss.init(env.spec)
        optimizer = self._optimizer(0.0).init(((policy["parameters"], critic), duals))
        slots = Rollout(env, actor.features).start(start_key, self.environments, stagger=True)
        return Agent(policy, critic, Moments.empty(objectives), duals, optimizer), slots

    def step(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Member, dict[str, Array]]:
        agent, actor = member.agent, self.actor(env.spec)
        critic = Critic(actor.network)

        def behave(features: Array, noise: Array) -> tuple[Array, PyTree]:
            old = actor.distribution(
                agent.policy["parameters"], actor.inputs(agent.policy, features)
            )
            sample = old.sample(noise)
            return actor.action(sample), (old, sample)

        noise_key, rollout_key = jax.random.split(key)
        noise = actor.noise(noise_key, (self.rollout_length, self.environments))
        slots, seen = Rollout(env, actor.features).collect(
            rollout_key, member.worker, behave, noise
        )

        inputs = actor.inputs(agent.policy, jnp.stack([seen.features, seen.next_features]))
        before, after = agent.values.restore(critic.values(agent.critic, inputs))
        advantages = generalized_advantages(
            seen.reward, before, after, seen.terminated, seen.done, self.discount, self.trace_decay
        )
        features, inputs, (old, samples), advantages, returns = jax.tree.map(
            lambda x: x.reshape(self.iteration_steps, *x.shape[2:]),
            (seen.features, inputs[0], seen.extras, advantages, before + advantages),
        )
        values = agent.values.update(returns, _VALUE_MEMORY)
        targets = self.loss.targets(advantages, member.weights, values, shared)

        def total_loss(learned: PyTree, rows: PyTree) -> tuple[Array, dict[str, Array]]:
            ((actor_parameters, critic_parameters), duals), (inputs, returns, batch) = learned, rows
            new = actor.distribution(actor_parameters, inputs)
            policy_loss, metrics = self.loss(duals, new, batch, member.weights, progress)
            value_loss = optax.l2_loss(critic.values(critic_parameters, inputs), returns).mean()
            return policy_loss + value_loss, metrics | {"value_loss": value_loss}

        learned = (
            agent.policy["parameters"],
            critic.change_units(agent.critic, agent.values, values),
        )
        rows = inputs, values.standardize(returns), Minibatch(old, samples, targets)
        (((parameters, critic_parameters), duals), optimizer), metrics = self._descend(
            total_loss, (learned, agent.duals), agent.optimizer, rows, progress
        )
        policy = {"parameters": parameters, "moments": agent.policy["moments"].update(features)}
        agent = Agent(policy, critic_parameters, values, duals, optimizer)
        metrics["failed_steps"] = seen.failed.mean(dtype="float32")
        return member.replace(agent=agent, worker=slots), metrics

    def _descend(
        self, loss: PyTree, learned: PyTree, state: PyTree, rows: PyTree, progress: Array
    ) -> tuple[tuple[PyTree, PyTree], dict[str, Array]]:
        """Takes a gradient step on each minibatch of `rows`, `epochs` times over."""
        optimizer = self._optimizer(progress)
        # Environments are independent, so dealing the rows out in turn mixes them without a sort.
        dealt = jax.tree.map(
            lambda x: x.reshape(-1, self.minibatches, *x.shape[1:]).swapaxes(0, 1), rows
        )

        def update(carry: PyTree, index: Array) -> tuple[PyTree, dict[str, Array]]:
            learned, state = carry
            minibatch = jax.tree.map(lambda x: x[index], dealt)
            gradients, metrics = jax.grad(loss, has_aux=True)(learned, minibatch)
            updates, state = optimizer.update(gradients, state)
            networks, duals = optax.apply_updates(learned, updates)
            return ((networks, self.loss.project(duals)), state), metrics

        order = jnp.tile(jnp.arange(self.minibatches), self.epochs)
        carry, metrics = jax.lax.scan(update, (learned, state), order)
        return carry, jax.tree.map(jnp.mean, metrics)

    def _optimizer(self, progress: Array | float) -> optax.GradientTransformation:
        rate = self.learning_rate * (1 - self.learning_rate_decay * progress)
        return adam(rate, self.loss.dual_learning_rate, self.max_gradient_norm)
