"""Critics: a value for each objective, from a network of the user's choice under a linear head."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mojax.networks import Features, Network, apply_head, init_head
from mojax.normalize import Moments, reciprocal
from mojax.sums import total, weighted
from mojax.types import Box, Discrete, Key, PyTree


@dataclasses.dataclass(frozen=True)
class Critic:
    """The values of states, in standard units (PopArt; van Hasselt et al., 2016)."""

    network: Network

    def init(self, key: Key, features: int, objectives: int) -> PyTree:
        return init_head(key, self.network, features, objectives)

    def values(self, parameters: PyTree, inputs: Features) -> Float[Array, "*batch objectives"]:
        return apply_head(self.network, parameters, inputs)

    def change_units(self, parameters: PyTree, old: Moments, new: Moments) -> PyTree:
        """Rewrites the head so that the same values come out in `new` standard units."""
        kernel = parameters["kernel"] * old.deviation * reciprocal(new.deviation)
        bias = new.standardize(old.restore(parameters["bias"]))
        return parameters | {"kernel": kernel, "bias": bias}


@dataclasses.dataclass(frozen=True)
class ActionCritic:
    """Twin networks for the values of actions: outputs if discrete, and otherwise inputs."""

    network: Network
    action_space: Box | Discrete
    objectives: int
    twins: int = 2

    def init(self, key: Key, inputs: int) -> PyTree:
        size, outputs = self.action_space.size, self.objectives
        shape = (inputs + size, outputs) if self._continuous else (inputs, size * outputs)
        return [init_head(key, self.network, *shape) for key in jax.random.split(key, self.twins)]

    def values(
        self, parameters: PyTree, inputs: Features, actions: Float[Array, "batch actions ..."]
    ) -> Float[Array, "twins batch actions objectives"]:
        """Values the given continuous actions, or else every discrete one."""
        batch = len(inputs)
        if self._continuous:
            inputs = jnp.repeat(inputs[:, None], actions.shape[1], axis=1)
            inputs = jnp.concatenate([inputs, actions], axis=-1)
        outputs = jnp.stack([apply_head(self.network, twin, inputs) for twin in parameters])
        return outputs.reshape(len(parameters), batch, -1, self.objectives)

    def taken(
        self, parameters: PyTree, inputs: Features, action: Float[Array, "batch components"]
    ) -> Float[Array, "twins batch objectives"]:
        """Values one action for each row, as `Actor.encode` gives it."""
        values = self.values(parameters, inputs, action[:, None])
        return values[:, :, 0] if self._continuous else total(values * action[..., None], axis=2)

    @property
    def _continuous(self) -> bool:
        return isinstance(self.action_space, Box)


def pessimistic(
    values: Float[Array, "twins *batch objectives"], weights: Float[Array, "*batch objectives"]
) -> Float[Array, "*batch objectives"]:
    """For each sample, the whole vector of the twin whose utility is least."""
    least = values[0]
    for other in values[1:]:
        least = jnp.where(weighted(weights, other - least)[..., None] < 0, other, least)
    return least
