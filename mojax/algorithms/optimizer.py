"""The optimiser of both iterations."""

import optax
from jaxtyping import ArrayLike


def adam(
    rate: ArrayLike, dual_rate: ArrayLike, max_norm: ArrayLike | None = None
) -> optax.GradientTransformation:
    """Adam for the pair (networks, duals), each as one flat vector."""
    clip = optax.identity() if max_norm is None else optax.clip_by_global_norm(max_norm)
    parts = {
        "networks": optax.flatten(optax.chain(clip, optax.adam(rate))),
        "duals": optax.flatten(optax.adam(dual_rate)),
    }
    return optax.partition(parts, ("networks", "duals"))
