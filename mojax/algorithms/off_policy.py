"""The off-policy iteration: add a few steps to replay, then learn from samples of it."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from mojax.algorithms import experience
from mojax.algorithms.experience import Experience
from mojax.algorithms.iteration import Iteration
from mojax.algorithms.replay_loss import Agent, Networks, ReplayLoss, Setup
from mojax.algorithms.stores import Diverse, Recent
from mojax.critics import ActionCritic
from mojax.errors import InputError
from mojax.networks import MLP, Actor
from mojax.normalize import Moments, reciprocal
from mojax.population import Budget, Member, Shared
from mojax.regions import Point, Region
from mojax.rollout import Slots
from mojax.settings import setting
from mojax.types import Environment, Key, PyTree, Spec

_LEAST_ITERATIONS = 300
_VALUE_SIZE = 50  # rewards are scaled so that a typical one on every step is worth this much
_MOST_COUNTED = 2**30  # counts that only pass thresholds stop here, short of overflowing


class Worker(struct.PyTreeNode):
    """What stays with a member: its environments, their last noise, its replay and its steps."""

    slots: Slots
    noise: Float[Array, "envs actions+1"]
    replay: PyTree
    steps: Int[Array, ""]


class OffPolicy(Iteration):
    """A learner with replay on the device and vector critics."""

    loss: ReplayLoss
    region: Point | Region = struct.field(default=Region(), kw_only=True)
    store: Recent | Diverse = struct.field(default=Recent(), kw_only=True)
    layer_norm: bool = setting(False, "normalise the critics' hidden layers", static=True)
    normalize: bool = setting(True, "standardise observations and scale rewards", static=True)
    updates: int = setting(16, "gradient steps per iteration", "[1, 4096]", static=True)
    batch_size: int = setting(128, "rows of replay per gradient step", "[2, 65536]", static=True)
    replay_size: int = setting(1_000_000, "rows of replay per member", "[1, 1e9]", static=True)
    random_steps: int = setting(
        10_000, "steps per member at random, before it learns", "[0, 1e9]", static=True
    )
    return_steps: int = setting(1, "rewards before a target bootstraps", "[1, 64]", static=True)
    noise_persistence: float = setting(30.0, "most steps that random actions last", "[1, inf)")
    aimless_share: float = setting(0.3, "share of steps at random, at the start", "[0, 1]")
    target_rate: float = setting(0.01, "how fast target networks follow", "(0, 1]")

    @property
    def width(self) -> int:
        return self.batch_size

    @property
    def iteration_updates(self) -> int:
        return self.updates

    @property
    def widening(self) -> int:
        return 4

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Updates are the cost, so their number follows the task, and more steps spread them."""
        spec, steps, wider = budget.spec, budget.steps, budget.widening
        environments = steps // (_LEAST_ITERATIONS * self.rollout_length)
        least = 17_500 if budget.members > 1 else 60_000 if spec.many else 40_000
        updates = min(max(150 * spec.reach, least), 150_000)
        share = min(max(updates / steps, 1 / (64 * wider)), 1 / 4)
        foresight = 500 if spec.long else min(max(2 * spec.reach, 20), 100)
        # Long returns go stale as the policy changes, so they are not kept for long.
        replay_size = 100_000 if spec.long else 200_000 if budget.members > 1 else 1_000_000
        small = self.actor(spec).feature_count < 16 and not spec.many
        return {
            "hidden_sizes": (64, 64) if small else (128, 128),
            "rollout_length": 64 if spec.long else 32,
            "environments": min(2 ** max(environments.bit_length() - 1, 0), 32 * wider),
            "batch_size": 128 * wider,
            "episode_limit": spec.reach,
            "updates": min(max(round(share * self.iteration_steps), 1), 4096),
            "replay_size": max(min(steps, replay_size * wider), self.iteration_steps),
            "random_steps": min(steps // 20, 20_000 * wider),
            "return_steps": min(16 if spec.long else 4, self.rollout_length),
            "aimless_share": min(0.3, 15 / spec.reach),
            "discount": min(budget.spec.return_discount, 1 - 1 / foresight),
            **self.store.fitted(budget),
            **self.loss.fitted(budget),
        }

    def check(self) -> None:
        if self.replay_size < self.iteration_steps:
            raise InputError(
                f"replay_size ({self.replay_size}) must hold an iteration's environments x "
                f"rollout_length ({self.iteration_steps})"
            )
        if self.return_steps > self.rollout_length:
            raise InputError(
                f"return_steps ({self.return_steps}) must not be over rollout_length "
                f"({self.rollout_length})"
            )

    def actor(self, spec: Spec) -> Actor:
        """An actor that is greedy on its own values is a critic, and is built as one."""
        actor = super().actor(spec)
        is_critic = actor.head == "values"
        return dataclasses.replace(actor, network=self.critic(spec).network) if is_critic else actor

    def critic(self, spec: Spec) -> ActionCritic:
        network = self.network or MLP(self.hidden_sizes, self.activation, self.layer_norm)
        return ActionCritic(network, spec.action_space, len(spec.objectives), self.loss.twins(spec))

    def init(self, key: Key, env: Environment, weights: Array) -> tuple[Agent, Worker]:
        actor_key, critic_key, start_key, noise_key = jax.random.split(key, 4)
        actor, ones = self.actor(env.spec), jnp.ones_like(weights)
        policy = actor.init(actor_key)
        critic = self.critic(env.spec).init(critic_key, actor.input_count)
        networks = Networks(policy["parameters"], critic)
        agent = Agent(policy, critic, networks, Moments.empty(len(ones)), ones, None, None, None)
        duals, memory = self.loss.init(agent.snapshot(weights))
        optimizer = self._optimizer(0.0).init((networks, duals))

        features, action = jnp.zeros(actor.feature_count), jnp.zeros(actor.action_space.size)
        row = Experience(features, action, ones, features, ones[0], ones[0], ones)
        rollout = self._rollout(env, self._setup(env.spec, weights, 0, {}, 0))
        batch = self.rollout_length, self.environments
        worker = Worker(
            rollout.start(start_key, self.environments, stagger=True),
            jax.random.normal(noise_key, (self.environments, len(action) + 1), "float32"),
            self.store.init(row, self.replay_size, batch, env.spec.horizon),
            jnp.int32(0),
        )
        return agent.replace(duals=duals, memory=memory, optimizer=optimizer), worker

    def step(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Member, dict[str, Array]]:
        collect_key, sample_key, draw_key = jax.random.split(key, 3)
        setup = self._setup(env.spec, member.weights, member.index, shared, progress)
        agent, worker, failed = self._collect(collect_key, env, member, setup)
        shape = self.updates, self.batch_size
        batches, places = self.store.sample(sample_key, worker.replay, shape, progress)
        batches = batches._replace(reward=batches.reward / agent.scale)
        draws = jax.vmap(lambda key: self.loss.draw(key, setup, self.batch_size))(
            jax.random.split(draw_key, self.updates)
        )

        @jax.jit  # so that finding the metrics' shapes does not trace it a second time
        def learn(agent: Agent) -> tuple[Agent, dict[str, Array]]:
            return jax.lax.scan(
                lambda agent, inputs: self.update(agent, *inputs, setup), agent, (batches, draws)
            )

        def wait(agent: Agent) -> tuple[Agent, dict[str, Array]]:
            return agent, jax.tree.map(jnp.zeros_like, learn.eval_shape(agent)[1])

        ready = worker.steps > self.random_steps
        agent, metrics = jax.lax.cond(ready, learn, wait, agent)
        errors = metrics.pop("errors", None)
        worker = worker.replace(replay=self.store.revise(worker.replay, places, errors, ready))
        metrics = jax.tree.map(lambda x: x.mean(axis=0), metrics) | {"failed_steps": failed}
        return member.replace(agent=agent, worker=worker), metrics

    def update(
        self, agent: Agent, batch: Experience, draws: PyTree, setup: Setup
    ) -> tuple[Agent, dict[str, Array]]:
        """Takes one gradient step, and moves the target networks after it."""
        learned = agent.networks, agent.duals
        gradients, metrics = jax.grad(self.loss, has_aux=True)(learned, agent, batch, draws, setup)
        updates, optimizer = self._optimizer(setup.progress).update(gradients, agent.optimizer)
        networks, duals = optax.apply_updates(learned, updates)
        agent = agent.replace(
            policy=agent.policy | {"parameters": networks.actor},
            critic=networks.critic,
            target=optax.incremental_update(networks, agent.target, self.target_rate),
            duals=self.loss.project(duals),
            optimizer=optimizer,
        )
        return agent.replace(memory=self.loss.remember(agent, setup)), metrics

    def _collect(
        self, key: Key, env: Environment, member: Member, setup: Setup
    ) -> tuple[Agent, Worker, Array]:
        agent, worker, actor = member.agent, member.worker, setup.actor
        white_key, noise_key, rollout_key, behaviour_key = jax.random.split(key, 4)
        edge, size = actor.feature_count, actor.action_space.size
        warming_up = worker.steps < self.random_steps
        # The last column of noise decides when to act at random, so such spells last as well.
        threshold = ndtri(jnp.where(warming_up, 1, self.aimless_share * (1 - setup.progress)))

        def behave(seen: Array, noises: Array) -> tuple[Array, Array]:
            features, weights = jnp.split(seen, [edge], axis=-1)
            policy = self.loss.behaviour(behaviour_key, agent, features, weights, setup)
            white, lasting, gate = jnp.split(noises, [size, 2 * size], axis=-1)
            sample = policy.explore(jnp.where(gate < threshold, lasting, white), gate < threshold)
            return actor.action(sample), actor.encode(sample)

        noise = experience.lasting_noise(
            noise_key, worker.noise, self.rollout_length, self.noise_persistence
        )
        white = jax.random.normal(white_key, (*noise.shape[:2], size), "float32")
        slots, seen = self._rollout(env, setup).collect(
            rollout_key, worker.slots, behave, jnp.concatenate([white, noise], axis=-1)
        )
        rows = experience.several_steps(
            seen, noise[..., -1] < threshold, self.return_steps, self.discount
        )
        steps = jnp.minimum(worker.steps + self.iteration_steps, _MOST_COUNTED)
        replay = self.store.push(worker.replay, rows, seen, self.discount)
        worker = Worker(slots, noise[-1], replay, steps)

        if self.normalize:
            rewards = agent.rewards.update(seen.reward.reshape(self.iteration_steps, -1))
            scale = setup.shared.get("reward_scale", jnp.zeros_like(agent.scale))
            foresight = 1 / jnp.maximum(1 - self.discount, 1 / env.spec.horizon)
            agent = agent.replace(
                policy=agent.policy | {"moments": agent.policy["moments"].update(rows.features)},
                rewards=rewards,
                scale=foresight
                / _VALUE_SIZE
                / reciprocal(jnp.where(scale > 0, scale, rewards.size)),
            )
        return agent, worker, seen.failed.mean(dtype="float32")

    def _rollout(self, env: Environment, setup: Setup) -> experience.Rollout:
        rollout = experience.with_preferences(env, setup.actor, setup.preferences)
        return dataclasses.replace(rollout, limit=self.episode_limit)

    def _setup(self, spec: Spec, centre: Array, index: Any, shared: Shared, progress: Any) -> Setup:
        networks = self.actor(spec), self.critic(spec)
        return Setup(*networks, self.region, centre, index, shared, progress)
