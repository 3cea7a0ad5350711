"""The actor and the critic: a network of the user's choice under a linear head."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mojax.distributions import Categorical, Distribution, Gaussian
from mojax.normalize import Moments, reciprocal
from mojax.types import Box, Discrete, InputError, Key, ObservationShape, PyTree, Shape

Activation = Literal["tanh", "relu", "silu", "elu"]
Network = nn.Module
Features = Float[Array, "*batch features"]

_INITIAL_DEVIATION = 1.0
_OBSERVATION_LIMIT = 10.0  # in standard deviations


class MLP(nn.Module):
    """The default network: fully connected layers, each followed by the activation."""

    hidden_sizes: tuple[int, ...]
    activation: Activation

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.hidden_sizes:
            x = nn.Dense(size, kernel_init=nn.initializers.lecun_uniform())(x)
            x = getattr(nn, self.activation)(x)
        return x


@dataclasses.dataclass(frozen=True)
class Actor:
    """Everything but the numbers that it takes to turn observations into actions.

    The numbers are a `policy`: a dict with the network's `parameters` and the `moments` that
    standardise its input.
    """

    observation_shape: ObservationShape
    action_space: Box | Discrete
    network: Network

    @property
    def feature_count(self) -> int:
        return sum(math.prod(shape) for shape in self._shapes().values())

    def init(self, key: Key) -> PyTree:
        """Returns a policy that acts at random about the middle of the action space."""
        size = self.action_space.size
        parameters = _init(key, self.network, self.feature_count, size)
        if isinstance(self.action_space, Box):
            parameters["log_deviation"] = jnp.full(size, math.log(_INITIAL_DEVIATION), "float32")
        return {"parameters": parameters, "moments": Moments.empty(self.feature_count)}

    def features(self, observation: PyTree) -> Features:
        """Flattens observations, with any leading axes, to float vectors."""
        shapes = self._shapes()
        parts = observation if isinstance(observation, Mapping) else {"": observation}
        found = {name: jnp.shape(part) for name, part in parts.items()}
        if found.keys() != shapes.keys() or any(
            found[name][len(found[name]) - len(shape) :] != shape for name, shape in shapes.items()
        ):
            expected, got = shapes.get("", shapes), found.get("", found)
            raise InputError(f"expected observations of shape {expected}, got {got}")
        flat = []
        for name, shape in shapes.items():
            batch = found[name][: len(found[name]) - len(shape)]
            flat.append(jnp.asarray(parts[name], "float32").reshape(*batch, math.prod(shape)))
        return jnp.concatenate(flat, axis=-1)

    def inputs(self, policy: PyTree, features: Features) -> Features:
        """Standardises features for the networks."""
        return policy["moments"].standardize(features).clip(-_OBSERVATION_LIMIT, _OBSERVATION_LIMIT)

    def distribution(self, parameters: PyTree, inputs: Features) -> Distribution:
        outputs = _apply(self.network, parameters, inputs)
        if isinstance(self.action_space, Discrete):
            return Categorical(jax.nn.log_softmax(outputs))
        return Gaussian(outputs, jnp.broadcast_to(parameters["log_deviation"], outputs.shape))

    def noise(self, key: Key, batch: Shape) -> Array:
        """Draws what `Distribution.sample` needs."""
        family = Categorical if isinstance(self.action_space, Discrete) else Gaussian
        return family.noise(key, (*batch, self.action_space.size))

    def action(self, sample: Array) -> Array:
        """Brings a distribution's sample into the task's own range and shape."""
        space = self.action_space
        if isinstance(space, Discrete):
            return sample.astype("int32")
        low, high = np.array([space.low, space.high], "float32")
        action = ((high + low) / 2 + (high - low) / 2 * sample).clip(low, high)
        return action.reshape(sample.shape[:-1] + space.shape)

    def act(self, policy: PyTree, features: Features) -> Array:
        """The deterministic action."""
        inputs = self.inputs(policy, features)
        return self.action(self.distribution(policy["parameters"], inputs).mode())

    def _shapes(self) -> dict[str, Shape]:
        shape = self.observation_shape
        return dict(shape) if isinstance(shape, Mapping) else {"": shape}


@dataclasses.dataclass(frozen=True)
class Critic:
    """A value for each objective, in standard units (PopArt; van Hasselt et al., 2016)."""

    network: Network

    def init(self, key: Key, features: int, objectives: int) -> PyTree:
        return _init(key, self.network, features, objectives)

    def values(self, parameters: PyTree, inputs: Features) -> Float[Array, "*batch objectives"]:
        return _apply(self.network, parameters, inputs)

    def change_units(self, parameters: PyTree, old: Moments, new: Moments) -> PyTree:
        """Rewrites the head so that the same values come out in `new` standard units."""
        kernel = parameters["kernel"] * old.deviation * reciprocal(new.deviation)
        bias = new.standardize(old.restore(parameters["bias"]))
        return parameters | {"kernel": kernel, "bias": bias}


def _init(key: Key, network: Network, inputs: int, outputs: int) -> PyTree:
    hidden, variables = network.init_with_output(key, jnp.zeros((1, inputs), "float32"))
    kernel = jnp.zeros((hidden.shape[-1], outputs), "float32")
    return {"network": variables, "kernel": kernel, "bias": jnp.zeros(outputs, "float32")}


def _apply(network: Network, parameters: PyTree, inputs: Features) -> Array:
    """Users' networks always see a matrix, whatever the leading axes."""
    hidden: PyTree = network.apply(parameters["network"], inputs.reshape(-1, inputs.shape[-1]))
    outputs = hidden @ parameters["kernel"] + parameters["bias"]
    return outputs.reshape(*inputs.shape[:-1], outputs.shape[-1])
