"""Q-Pensieve soft policy iteration on a known, finite MDP (Hung et al., ICLR 2023).

Each preference's soft policy is evaluated exactly, and then improved against every preference's
values, from this iteration and a few before it:

    Q(s, a, λ) = r(s, a) + γ E[Q(s', a', λ) - α log π(a'|s', λ)]
    π(a|s, λ) ∝ exp(max_{Q', λ'} λ · Q'(s, a, λ') / α)
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from mojax.errors import InputError
from mojax.snapshots import Snapshots, indexed_max


@functools.partial(jax.jit, static_argnames=("iterations", "snapshots"))
def soft_policy_iteration(
    transitions: Float[Array, "states actions states"],
    rewards: Float[Array, "states actions objectives"],
    preferences: Float[Array, "preferences objectives"],
    discount: ArrayLike,
    temperature: ArrayLike,
    iterations: int = 30,
    snapshots: int = 4,
) -> tuple[
    Float[Array, "preferences states actions"],
    Float[Array, "preferences states actions objectives"],
]:
    """Returns each preference's policy and its vector Q. Each preference must sum to 1."""
    states, actions, objectives = rewards.shape
    if transitions.shape != (states, actions, states) or preferences.shape[1:] != (objectives,):
        raise InputError(
            f"for rewards of shape {rewards.shape}, transitions must be {states, actions, states} "
            f"and preferences [any, {objectives}], got {transitions.shape} and {preferences.shape}"
        )
    count = len(preferences)

    def evaluate(log_policy: Array) -> Array:
        policy = jnp.exp(log_policy)
        gains = jnp.einsum("sa,sao->so", policy, rewards - temperature * log_policy[..., None])
        moves = jnp.einsum("sa,sat->st", policy, transitions)
        values = jnp.linalg.solve(jnp.eye(states) - discount * moves, gains)
        return rewards + discount * transitions @ values

    def look_up(table: Array, inputs: None, candidate: Array) -> Array:
        rows = jnp.abs(candidate[:, None] - preferences).sum(axis=-1).argmin(axis=-1)
        return table[rows]

    def iterate(_: Array, carry: tuple[Array, Snapshots]) -> tuple[Array, Snapshots]:
        log_policy, ring = carry
        ring = ring.push(jax.vmap(evaluate)(log_policy))
        candidates = jnp.broadcast_to(preferences[:, None], (count, count, objectives))
        best = indexed_max(ring, look_up, None, preferences, candidates)
        return jax.nn.log_softmax(best.utility / temperature), ring

    uniform = jax.nn.log_softmax(jnp.zeros((count, states, actions), rewards.dtype))
    ring = Snapshots.empty(jnp.zeros((count, *rewards.shape), rewards.dtype), snapshots + 1)
    with jax.default_matmul_precision("highest"):
        log_policy, _ = jax.lax.fori_loop(0, iterations, iterate, (uniform, ring))
        return jnp.exp(log_policy), jax.vmap(evaluate)(log_policy)
