"""Scoring stacks of deterministic policies, and choosing the reported front."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int

from mojax import pareto, trees
from mojax.archive import Archive
from mojax.errors import InputError
from mojax.networks import Actor
from mojax.policy import Front, Policy
from mojax.rollout import Episodes, Rollout
from mojax.sharding import MEMBERS, brought, map_members, replicated
from mojax.types import Environment, Key, PyTree, Task


class Scores(struct.PyTreeNode):
    """Means over a batch of episodes. A policy is `valid` if none of them went non-finite."""

    returns: Float[Array, "policies objectives"]
    standard_errors: Float[Array, "policies objectives"]
    info: dict[str, Float[Array, "policies"]]
    valid: Bool[Array, "policies"]


class Evaluations(struct.PyTreeNode):
    """The final scores of the members, and then of the archive's earlier policies.

    Attributes:
        scores: On the episodes that the front is reported on.
        used: Which rows hold a policy.
        member: The member that trained it.
        generation: How many generations had finished by then.
        preferences: That member's preference, or what a conditioned one was asked for.
        point: Its row in the front, or -1.
    """

    scores: Scores
    used: Bool[Array, "policies"]
    member: Int[Array, "policies"]
    generation: Int[Array, "policies"]
    preferences: Float[Array, "policies objectives"]
    point: Int[Array, "policies"]


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """Plays stacks of policies on the devices of `mesh`, as `Rollout.evaluate` does."""

    env: Environment
    actor: Actor
    discount: float
    mesh: Mesh
    negligible: float = 0.0

    def score(self, key: Key, rows: Archive, batches: Sequence[int]) -> list[Scores]:
        """Scores the valid rows on separate batches of episodes, of the given sizes.

        Every policy faces the same start states and the same chance events.
        """
        rollout, used = Rollout(self.env, self.actor.features), rows.valid
        start_key, play_key = jax.random.split(key)

        def play(row: PyTree, common: PyTree) -> Episodes:
            (source, preference, wanted), (stack, key, slots) = row, common
            policy = jax.tree.map(lambda x: x[source], stack)
            act = functools.partial(self.actor.act, policy, weights=preference)
            return rollout.evaluate(key, slots, act, self.discount, wanted, self.negligible)

        # The valid rows lie together. Dealt out in turn, they keep every device about as busy.
        dealt = np.argsort(np.arange(len(used)) % self.mesh.shape[MEMBERS], stable=True)
        own = jax.tree.map(lambda x: x[dealt], (rows.source, rows.preference, used))
        common = rows.stack, play_key, rollout.start(start_key, sum(batches))
        episodes = map_members(play, own, common, self.mesh, sum(batches))
        episodes = jax.tree.map(lambda x: x[np.argsort(dealt)], replicated(episodes, self.mesh))
        edges = np.cumsum([0, *batches])
        return [_summarize(episodes, slice(*edges[i : i + 2]), used) for i in range(len(batches))]


@functools.partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _evaluate(
    key: Key, policy: Policy, env: Task, episodes: int, discount: float, mesh: Mesh
) -> Scores:
    evaluator = Evaluator(env, policy.actor, discount, mesh)
    rows = Archive.of(policy.stack, jnp.asarray(policy.rows.preferences)[:, None], jnp.int32(0))
    rows = rows.replace(source=policy.source, valid=policy.valid)
    return evaluator.score(key, rows, [episodes])[0]


def evaluate(
    key: Key,
    policy: Policy,
    env: Environment,
    episodes: int = 100,
    *,
    return_discount: float | None = None,
    mesh: Mesh | None = None,
) -> Scores:
    """Scores each point of a front on the same fresh episodes.

    The rows are those of `policy.valid`. The discount is by default the task's own.
    """
    spec = env.spec
    policy.require_fit(spec)
    if episodes < 1:
        raise InputError(f"episodes must be at least 1, got {episodes}")
    discount = spec.return_discount if return_discount is None else return_discount
    task = Task(spec, env.reset, env.step)
    policy, mesh = brought(policy, mesh)
    return _evaluate(key, policy, task, episodes, discount, mesh)


def final_front(
    key: Key, evaluator: Evaluator, candidates: Archive, episodes: int
) -> tuple[Policy, Evaluations]:
    """Chooses the front on one batch of episodes and reports it on another.

    Filtering noisy returns and reporting the same numbers would inflate hypervolume. Points that
    turn out dominated on the second batch are left out as well, which changes no indicator's best.
    """
    choosing, scores = evaluator.score(key, candidates, (episodes, episodes))
    chosen = pareto.front(choosing.returns, choosing.valid & scores.valid)
    chosen = pareto.front(scores.returns, chosen)
    order = jnp.argsort(jnp.where(chosen, scores.returns[:, 0], jnp.inf))
    preferences = candidates.preference
    rows = candidates.source, Front(scores.returns, scores.standard_errors, preferences)
    source, rows = jax.tree.map(lambda x: x[order], trees.where(chosen, rows))
    agents = len(jax.tree.leaves(candidates.stack)[0])
    needed = jnp.zeros(agents, bool).at[candidates.source].max(chosen)
    stack = trees.where(needed, candidates.stack)
    objectives = evaluator.env.spec.objectives
    policy = Policy(evaluator.actor, objectives, stack, source, rows, chosen[order])
    point = jnp.where(chosen, jnp.argsort(order), -1)
    return policy, Evaluations(
        scores, candidates.valid, candidates.member, candidates.generation, preferences, point
    )


def _summarize(episodes: Episodes, batch: slice, used: Array) -> Scores:
    returns, info, failed = jax.tree.map(lambda x: x[:, batch], episodes)
    count, mean = returns.shape[1], returns.mean(axis=1)
    # Less the first episode, equal returns have a spread of exactly zero.
    errors = (returns - returns[:, :1]).std(axis=1) / max(count - 1, 1) ** 0.5
    valid = used & ~failed.any(axis=1) & jnp.isfinite(mean + errors).all(axis=-1)
    mean, errors = jnp.where(valid[:, None], jnp.stack([mean, errors]), 0)
    return Scores(mean, errors, {name: total.mean(axis=1) for name, total in info.items()}, valid)
