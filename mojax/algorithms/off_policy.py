"""The off-policy iteration: add a few steps to replay, then learn from samples of it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import optax
from flax import struct
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, Int

from mojax.algorithms import experience
from mojax.algorithms.experience import Experience
from mojax.algorithms.optimizer import adam
from mojax.critics import ActionCritic
from mojax.networks import MLP, Activation, Actor, Head, Network
from mojax.normalize import Moments, reciprocal
from mojax.population import Budget, Member, Shared
from mojax.regions import Point, Region
from mojax.replay import Replay
from mojax.rollout import Slots
from mojax.settings import setting
from mojax.types import Environment, InputError, Key, PyTree, Spec

_LEAST_ITERATIONS = 300
_VALUE_SIZE = 50  # rewards are scaled so that a typical one on every step is worth this much
_MOST_COUNTED = 2**30  # counts that only pass thresholds stop here, short of overflowing


class Agent(struct.PyTreeNode):
    """Everything that an off-policy member has learned.

    Attributes:
        policy: What the actor needs.
        critic: The critics' parameters.
        target: Their slowly following copy.
        rewards: The moments of the rewards that it has met.
        scale: What it divides rewards by. Preferences are weights on the result.
        duals: What the loss learns beside the networks.
        memory: What the loss keeps from one update to the next.
        optimizer: Adam's state.
    """

    policy: PyTree
    critic: PyTree
    target: PyTree
    rewards: Moments
    scale: Float[Array, "objectives"]
    duals: PyTree
    memory: PyTree
    optimizer: PyTree

    def snapshot(self, centre: Array) -> dict[str, PyTree]:
        """The critics, with all that it takes to read them in another time or member."""
        moments = self.policy["moments"]
        return {"critic": self.critic, "moments": moments, "scale": self.scale, "centre": centre}


class Worker(struct.PyTreeNode):
    """What stays with a member: its environments, their last noise, its replay and its steps."""

    slots: Slots
    noise: Float[Array, "envs actions+1"]
    replay: Replay
    steps: Int[Array, ""]


class Setup(NamedTuple):
    """What a loss may read besides the agent and the minibatch."""

    actor: Actor
    critic: ActionCritic
    region: Point | Region
    centre: Float[Array, "objectives"]
    member: Int[Array, ""]
    shared: Shared
    progress: Array


class Loss(Protocol):
    """What tells one off-policy method from another."""

    @property
    def head(self) -> Head: ...

    @property
    def dual_learning_rate(self) -> float: ...

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Suggests values of its own settings."""

    def init(self, snapshot: PyTree) -> tuple[PyTree, PyTree]:
        """Returns the duals and the memory, given the first `Agent.snapshot`."""

    def draw(self, key: Key, setup: Setup, size: int) -> PyTree:
        """Returns all that is random in one update. An iteration's draws are made at once."""

    def __call__(
        self, learned: PyTree, agent: Agent, batch: Experience, draws: PyTree, setup: Setup
    ) -> tuple[Array, dict[str, Array]]:
        """Returns the loss of `learned`, which is ((actor, critic), duals), and metrics.

        The batch's rewards are divided by `agent.scale`.
        """

    def remember(self, agent: Agent, setup: Setup) -> PyTree:
        """Returns the memory after an update."""


class OffPolicy(struct.PyTreeNode):
    """A `Learner` with replay on the device, vector critics and a pluggable loss."""

    loss: Loss
    region: Point | Region = Region()
    network: Network | None = struct.field(pytree_node=False, default=None)
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "widths of the hidden layers", "[1, inf)", static=True
    )
    activation: Activation = setting("relu", "activation of the hidden layers", static=True)
    layer_norm: bool = setting(False, "normalise the critics' hidden layers", static=True)
    normalize: bool = setting(True, "standardise observations and scale rewards", static=True)
    environments: int = setting(32, "environments per member", "[1, inf)", static=True)
    rollout_length: int = setting(
        32, "steps per environment and iteration", "[1, inf)", static=True
    )
    updates: int = setting(16, "gradient steps per iteration", "[1, 4096]", static=True)
    batch_size: int = setting(128, "rows of replay per gradient step", "[2, 65536]", static=True)
    replay_size: int = setting(1_000_000, "rows of replay per member", "[1, 1e9]", static=True)
    balanced_replay: bool = setting(True, "replay rare states as often as common ones", static=True)
    random_steps: int = setting(
        10_000, "steps per member at random, before it learns", "[0, 1e9]", static=True
    )
    return_steps: int = setting(1, "rewards before a target bootstraps", "[1, 64]", static=True)
    noise_persistence: float = setting(30.0, "most steps that random actions last", "[1, inf)")
    aimless_share: float = setting(0.3, "share of steps at random, at the start", "[0, 1]")
    discount: float = setting(0.99, "discount that the critic learns with", "[0, 1]")
    target_rate: float = setting(0.01, "how fast target networks follow", "(0, 1]")
    learning_rate: float = setting(3e-3, "Adam's step size for the networks", "[0, inf)")
    learning_rate_decay: float = setting(0.95, "share of the step size shed over the run", "[0, 1]")

    @property
    def iteration_steps(self) -> int:
        return self.environments * self.rollout_length

    @property
    def width(self) -> int:
        return self.batch_size

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """Updates are the cost, so their number follows the task, and more steps spread them."""
        spec, steps = budget.spec, budget.steps
        environments = steps // (_LEAST_ITERATIONS * self.rollout_length)
        updates = min(max(150 * spec.horizon, 40_000 if budget.members == 1 else 17_500), 150_000)
        share = min(max(updates / steps, 1 / 64), 1 / 4)
        foresight = 500 if spec.long else min(max(2 * spec.horizon, 20), 100)
        # Long returns go stale as the policy changes, so they are not kept for long.
        replay_size = 100_000 if spec.long else 1_000_000
        return {
            "hidden_sizes": (64, 64) if self.actor(spec).feature_count < 16 else (128, 128),
            "rollout_length": 64 if spec.long else 32,
            "environments": 2 ** min(max(environments.bit_length() - 1, 0), 5),
            "updates": min(max(round(share * self.iteration_steps), 1), 4096),
            "replay_size": max(min(steps, replay_size), self.iteration_steps),
            "random_steps": min(steps // 20, 20_000),
            "return_steps": min(16 if spec.long else 4, self.rollout_length),
            "aimless_share": min(0.3, 15 / spec.horizon),
            "discount": min(budget.return_discount, 1 - 1 / foresight),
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
        network = self.network or MLP(self.hidden_sizes, self.activation)
        conditions = len(spec.objectives) if self.region.conditioned else 0
        return Actor(spec.observation_shape, spec.action_space, network, conditions, self.loss.head)

    def critic(self, spec: Spec) -> ActionCritic:
        network = self.network or MLP(self.hidden_sizes, self.activation, self.layer_norm)
        return ActionCritic(network, spec.action_space, len(spec.objectives))

    def policy(self, agent: Agent) -> PyTree:
        return agent.policy

    def init(self, key: Key, env: Environment, weights: Array) -> tuple[Agent, Worker]:
        actor_key, critic_key, start_key, noise_key = jax.random.split(key, 4)
        actor, ones = self.actor(env.spec), jnp.ones_like(weights)
        policy = actor.init(actor_key)
        critic = self.critic(env.spec).init(critic_key, actor.input_count)
        agent = Agent(policy, critic, critic, Moments.empty(len(ones)), ones, None, None, None)
        duals, memory = self.loss.init(agent.snapshot(weights))
        optimizer = self._optimizer(0.0).init(((policy["parameters"], critic), duals))

        features, action = jnp.zeros(actor.feature_count), jnp.zeros(actor.action_space.size)
        worker = Worker(
            self._rollout(env, weights).start(start_key, self.environments, stagger=True),
            jax.random.normal(noise_key, (self.environments, len(action) + 1), "float32"),
            Replay.empty(
                Experience(features, action, ones, features, ones[0], ones[0]), self.replay_size
            ),
            jnp.int32(0),
        )
        return agent.replace(duals=duals, memory=memory, optimizer=optimizer), worker

    def step(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Member, dict[str, Array]]:
        collect_key, sample_key, draw_key = jax.random.split(key, 3)
        agent, worker, failed = self._collect(collect_key, env, member, shared, progress)
        networks = self.actor(env.spec), self.critic(env.spec)
        setup = Setup(*networks, self.region, member.weights, member.index, shared, progress)
        batches = self._sample(sample_key, agent, worker.replay)
        draws = jax.vmap(lambda key: self.loss.draw(key, setup, self.batch_size))(
            jax.random.split(draw_key, self.updates)
        )

        @jax.jit  # so that finding the metrics' shapes does not trace it a second time
        def learn(agent: Agent) -> tuple[Agent, dict[str, Array]]:
            agent, metrics = jax.lax.scan(
                lambda agent, inputs: self.update(agent, *inputs, setup), agent, (batches, draws)
            )
            return agent, jax.tree.map(lambda x: x.mean(axis=0), metrics)

        def wait(agent: Agent) -> tuple[Agent, dict[str, Array]]:
            return agent, jax.tree.map(jnp.zeros_like, learn.eval_shape(agent)[1])

        agent, metrics = jax.lax.cond(worker.steps > self.random_steps, learn, wait, agent)
        return member.replace(agent=agent, worker=worker), metrics | {"failed_steps": failed}

    def update(
        self, agent: Agent, batch: Experience, draws: PyTree, setup: Setup
    ) -> tuple[Agent, dict[str, Array]]:
        """Takes one gradient step, and moves the target networks after it."""
        learned = (agent.policy["parameters"], agent.critic), agent.duals
        gradients, metrics = jax.grad(self.loss, has_aux=True)(learned, agent, batch, draws, setup)
        updates, optimizer = self._optimizer(setup.progress).update(gradients, agent.optimizer)
        (parameters, critic), duals = optax.apply_updates(learned, updates)
        agent = agent.replace(
            policy=agent.policy | {"parameters": parameters},
            critic=critic,
            target=optax.incremental_update(critic, agent.target, self.target_rate),
            duals=duals,
            optimizer=optimizer,
        )
        return agent.replace(memory=self.loss.remember(agent, setup)), metrics

    def _collect(
        self, key: Key, env: Environment, member: Member, shared: Shared, progress: Array
    ) -> tuple[Agent, Worker, Array]:
        agent, worker, actor = member.agent, member.worker, self.actor(env.spec)
        edge, size = actor.feature_count, actor.action_space.size
        warming_up = worker.steps < self.random_steps
        # The last column of noise decides when to act at random, so such spells last as well.
        threshold = ndtri(jnp.where(warming_up, 1, self.aimless_share * (1 - progress)))

        def behave(seen: Array, noises: Array) -> tuple[Array, Array]:
            inputs = actor.inputs(agent.policy, seen[:, :edge], seen[:, edge:])
            policy = actor.distribution(agent.policy["parameters"], inputs)
            white, lasting, gate = jnp.split(noises, [size, 2 * size], axis=-1)
            sample = policy.explore(jnp.where(gate < threshold, lasting, white), gate < threshold)
            return actor.action(sample), actor.encode(sample)

        white_key, noise_key, rollout_key = jax.random.split(key, 3)
        noise = experience.lasting_noise(
            noise_key, worker.noise, self.rollout_length, self.noise_persistence
        )
        white = jax.random.normal(white_key, (*noise.shape[:2], size), "float32")
        slots, seen = self._rollout(env, member.weights).collect(
            rollout_key, worker.slots, behave, jnp.concatenate([white, noise], axis=-1)
        )
        seen = seen._replace(
            features=seen.features[..., :edge], next_features=seen.next_features[..., :edge]
        )
        rows = experience.several_steps(
            seen, noise[..., -1] < threshold, self.return_steps, self.discount
        )
        steps = jnp.minimum(worker.steps + self.iteration_steps, _MOST_COUNTED)
        worker = Worker(slots, noise[-1], worker.replay.push(rows), steps)

        if self.normalize:
            rewards = agent.rewards.update(seen.reward.reshape(self.iteration_steps, -1))
            scale = shared.get("reward_scale", jnp.zeros_like(agent.scale))
            foresight = 1 / jnp.maximum(1 - self.discount, 1 / env.spec.horizon)
            agent = agent.replace(
                policy=agent.policy | {"moments": agent.policy["moments"].update(rows.features)},
                rewards=rewards,
                scale=foresight
                / _VALUE_SIZE
                / reciprocal(jnp.where(scale > 0, scale, rewards.size)),
            )
        return agent, worker, seen.failed.mean(dtype="float32")

    def _sample(self, key: Key, agent: Agent, replay: Replay) -> Experience:
        """An iteration's minibatches, with rewards in the agent's units."""
        shape = self.updates, self.batch_size
        if self.balanced_replay:
            rows = experience.balanced(key, replay, shape)
        else:
            rows = replay.sample(key, shape)
        return rows._replace(reward=rows.reward / agent.scale)

    def _rollout(self, env: Environment, centre: Array) -> experience.Rollout:
        return experience.with_preferences(
            env, self.actor(env.spec), lambda key: self.region.sample(key, centre)
        )

    def _optimizer(self, progress: Array | float) -> optax.GradientTransformation:
        rate = self.learning_rate * (1 - self.learning_rate_decay * progress)
        return adam(rate, self.loss.dual_learning_rate)
