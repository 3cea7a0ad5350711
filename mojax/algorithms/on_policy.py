"""The on-policy iteration: collect, estimate advantages, then take a few passes over the batch."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jaxtyping import Array

from mojax.algorithms.iteration import Iteration
from mojax.algorithms.policy_loss import Minibatch, PolicyLoss
from mojax.critics import Critic
from mojax.errors import InputError
from mojax.normalize import Moments
from mojax.population import Budget, Member, Shared
from mojax.returns import generalized_advantages
from mojax.rollout import Rollout, Slots
from mojax.settings import setting
from mojax.types import Environment, Key, PyTree

_LEAST_ITERATIONS = 200
_CONDITIONED_PASSES = 1500  # over a batch in a whole run, which more epochs make up if it is short
_VALUE_MEMORY = 50  # iterations over which the units of the critic's targets are averaged


class Agent(struct.PyTreeNode):
    """Everything that an on-policy member has learned."""

    policy: PyTree
    critic: PyTree
    values: Moments
    duals: PyTree
    optimizer: PyTree


class OnPolicy(Iteration):
    """An actor-critic with a value for each objective.

    If it is conditioned, each environment has a preference of its own, and those cover the region.
    """

    loss: PolicyLoss
    epochs: int = setting(2, "passes over each batch", "[1, inf)", static=True)
    minibatches: int = setting(4, "gradient steps per pass", "[1, inf)", static=True)
    trace_decay: float = setting(0.95, "λ of generalised advantage estimation", "[0, 1]")
    max_gradient_norm: float = setting(0.2, "longer gradients are cut to this norm", "(0, inf)")

    @property
    def width(self) -> int:
        return self.environments

    @property
    def iteration_updates(self) -> int:
        return self.epochs * self.minibatches

    @property
    def widening(self) -> int:
        return 32

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Looks about an episode ahead, and gives a short run smaller batches.

        A discount that looks less far than the reported returns do rewards a dash and a fall.
        """
        foresight = min(max(budget.spec.reach, 200), 1000)
        environments = budget.steps // (_LEAST_ITERATIONS * self.rollout_length)
        least, most = (32, 128) if self.region.conditioned else (4, 32)
        environments = max(2 ** max(environments.bit_length() - 1, 0), least)
        # One agent has every preference to learn, in no more iterations than a member has for one.
        passes = round(_CONDITIONED_PASSES * self.iteration_steps / budget.steps)
        keen = {"rollout_length": 32, "epochs": min(max(passes, 2), 5)}
        return (keen if self.region.conditioned else {}) | {
            "learning_rate": 4e-3,
            "activation": "silu" if budget.spec.long else "tanh",
            "environments": min(environments, most * budget.widening),
            "discount": min(budget.spec.return_discount, 1 - 1 / foresight),
            "episode_limit": budget.spec.reach,
            "trace_decay": max(0.95, 1 - 20 / foresight),
            **self.loss.fitted(budget),
        }

    def check(self) -> None:
        if self.iteration_steps % self.minibatches or self.iteration_steps < 2 * self.minibatches:
            raise InputError(
                f"minibatches ({self.minibatches}) must split environments x rollout_length "
                f"({self.iteration_steps}) into equal parts of at least 2"
            )

    def init(self, key: Key, env: Environment, weights: Array) -> tuple[Agent, Slots]:
        actor_key, critic_key, start_key = jax.random.split(key, 3)
        actor, objectives = self.actor(env.spec), len(env.spec.objectives)
        policy = actor.init(actor_key)
        critic = Critic(actor.network).init(critic_key, actor.input_count, objectives)
        duals = self.loss.init(env.spec)
        optimizer = self._optimizer(0.0, self.max_gradient_norm).init(
            ((policy["parameters"], critic), duals)
        )
        slots = self._rollout(env).start(start_key, self.environments, stagger=True)
        return Agent(policy, critic, Moments.empty(objectives), duals, optimizer), slots

    def step(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Member, dict[str, Array]]:
        agent, actor = member.agent, self.actor(env.spec)
        critic, weights = (
            Critic(actor.network),
            self.region.cover(member.weights, self.environments),
        )

        def behave(features: Array, noise: Array) -> tuple[Array, PyTree]:
            old = actor.distribution(
                agent.policy["parameters"], actor.inputs(agent.policy, features, weights)
            )
            sample = old.sample(noise)
            return actor.action(sample), (old, sample)

        noise_key, rollout_key = jax.random.split(key)
        noise = actor.noise(noise_key, (self.rollout_length, self.environments))
        slots, seen = self._rollout(env).collect(rollout_key, member.worker, behave, noise)

        inputs = actor.inputs(agent.policy, jnp.stack([seen.features, seen.next_features]), weights)
        before, after = agent.values.restore(critic.values(agent.critic, inputs))
        advantages = generalized_advantages(
            seen.reward, before, after, seen.terminated, seen.done, self.discount, self.trace_decay
        )
        features, inputs, (old, samples), advantages, returns = jax.tree.map(
            lambda x: x.reshape(self.iteration_steps, *x.shape[2:]),
            (seen.features, inputs[0], seen.extras, advantages, before + advantages),
        )
        values = agent.values.update(returns, _VALUE_MEMORY)
        each = jnp.tile(weights, (self.rollout_length, 1))
        targets = self.loss.targets(advantages, each, values, shared)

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

    def _rollout(self, env: Environment) -> Rollout:
        return Rollout(env, self.actor(env.spec).features, self.episode_limit)

    def _descend(
        self, loss: PyTree, learned: PyTree, state: PyTree, rows: PyTree, progress: Array
    ) -> tuple[tuple[PyTree, PyTree], dict[str, Array]]:
        """Takes a gradient step on each minibatch of `rows`, `epochs` times over."""
        optimizer = self._optimizer(progress, self.max_gradient_norm)
        # Environments are independent, so dealing the rows out in turn mixes them without a sort.
        # It also gives each minibatch an even spread of a conditioned agent's preferences.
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
