"""Estimates of return from a stretch of experience."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float


def generalized_advantages(
    rewards: Float[Array, "time *batch objectives"],
    values: Float[Array, "time *batch objectives"],
    next_values: Float[Array, "time *batch objectives"],
    terminated: Bool[Array, "time *batch"],
    done: Bool[Array, "time *batch"],
    discount: ArrayLike,
    trace_decay: ArrayLike,
) -> Float[Array, "time *batch objectives"]:
    """Generalised advantage estimation (Schulman et al., 2016), for each objective.

        δ_t = r_t + γ (1 - terminated_t) V(s'_t) - V(s_t)
        A_t = δ_t + γ λ (1 - done_t) A_{t+1}

    A time limit sets `done` alone, so it cuts the trace and still bootstraps from the true s'.
    """
    errors = rewards + discount * jnp.where(terminated[..., None], 0, next_values) - values
    decays = jnp.where(done[..., None], 0, discount * trace_decay)

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, decay = now
        advantage = error + decay * later
        return advantage, advantage

    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, decays), reverse=True)[1]
