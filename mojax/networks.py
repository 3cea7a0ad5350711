"""The actor: a network of the user's choice under a linear head."""

import contextlib
import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mojax.distributions import Categorical, Gaussian, Squashed
from mojax.errors import InputError
from mojax.normalize import Moments
from mojax.sums import total, weighted
from mojax.types import Box, Discrete, Key, ObservationShape, PyTree, Shape, exactly

Activation = Literal["tanh", "relu", "silu", "elu"]
Head = Literal["plain", "squashed", "values"]
Precision = Literal["float32", "tensorfloat32", "bfloat16"]
Network = nn.Module
Features = Float[Array, "*batch features"]

_INITIAL_DEVIATION = 1.0
_LOG_DEVIATION_RANGE = -7.0, 2.0
_OBSERVATION_LIMIT = 10.0  # in standard deviations


class MLP(nn.Module):
    """The default network: fully connected layers, each followed by the activation."""

    hidden_sizes: tuple[int, ...]
    activation: Activation
    layer_norm: bool = False

    @nn.compact
    def __call__(self, x: Array) -> Array:
        for size in self.hidden_sizes:
            x = nn.Dense(size, kernel_init=nn.initializers.lecun_uniform())(x)
            x = nn.LayerNorm()(x) if self.layer_norm else x
            x = getattr(nn, self.activation)(x)
        return x


@dataclasses.dataclass(frozen=True)
class Actor:
    """Everything but the numbers that it takes to turn observations into actions.

    The numbers are a `policy`: a dict with the network's `parameters` and the `moments` that
    standardise its input.

    Attributes:
        observation_shape: As in the task's spec.
        action_space: Likewise.
        network: From inputs to hidden features.
        conditions: How many weights of a preference follow the observation in the inputs.
        head: For continuous actions, "plain" is a Gaussian that is clipped to the bounds, and
            "squashed" one that passes through tanh and has a spread for each state. For discrete
            ones, "values" gives each action a value in each objective, and acts greedily.
    """

    observation_shape: ObservationShape
    action_space: Box | Discrete
    network: Network
    conditions: int = 0
    head: Head = "plain"

    @property
    def feature_count(self) -> int:
        return sum(math.prod(shape) for shape in _named(self.observation_shape).values())

    @property
    def input_count(self) -> int:
        return self.feature_count + self.conditions

    def init(self, key: Key) -> PyTree:
        """Returns a policy that acts at random about the middle of the action space."""
        size, continuous = self.action_space.size, isinstance(self.action_space, Box)
        outputs = 2 * size if continuous and self.head == "squashed" else size
        if self.head == "values":
            outputs = (1 + size) * self.conditions
        parameters = init_head(key, self.network, self.input_count, outputs)
        if continuous and self.head == "plain":
            parameters["log_deviation"] = jnp.full(size, math.log(_INITIAL_DEVIATION), "float32")
        return {"parameters": parameters, "moments": Moments.empty(self.feature_count)}

    def features(self, observation: PyTree) -> Features:
        """Flattens observations, with any leading axes, to float vectors."""
        shapes, parts = _named(self.observation_shape), _named(observation)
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

    def inputs(self, policy: PyTree, features: Features, weights: Any = None) -> Features:
        """Standardises features for the networks, and adds `weights` if they are conditioned."""
        moments, count = policy["moments"], self.conditions
        limit = jnp.where(moments.batches > 0, _OBSERVATION_LIMIT, jnp.inf)
        inputs = moments.standardize(features).clip(-limit, limit)
        if not count:
            return inputs
        # Weights drawn uniformly from the simplex come out with a mean of 0 and a variance of 1.
        weights = (count * weights - 1) * math.sqrt((count + 1) / max(count - 1, 1))
        return jnp.concatenate([inputs, jnp.broadcast_to(weights, (*inputs.shape[:-1], count))], -1)

    def distribution(self, parameters: PyTree, inputs: Features) -> Any:
        outputs = apply_head(self.network, parameters, inputs)
        if isinstance(self.action_space, Discrete):
            return Categorical(jax.nn.log_softmax(outputs))
        if self.head == "squashed":
            (mean, spread), (low, high) = jnp.split(outputs, 2, axis=-1), _LOG_DEVIATION_RANGE
            return Squashed(mean, low + (high - low) * jax.nn.sigmoid(spread + 1))
        return Gaussian(outputs, jnp.broadcast_to(parameters["log_deviation"], outputs.shape))

    def values(
        self, parameters: PyTree, inputs: Features
    ) -> Float[Array, "*batch actions objectives"]:
        """A state's value plus each action's centred advantage (dueling; Wang et al., 2016)."""
        outputs = apply_head(self.network, parameters, inputs)
        state, advantages = jnp.split(
            outputs.reshape(*inputs.shape[:-1], -1, self.conditions), [1], -2
        )
        return state + advantages - total(advantages, -2)[..., None, :] / self.action_space.size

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

    def encode(self, sample: Array) -> Array:
        """Turns a distribution's sample into a float vector, as a critic takes it."""
        space = self.action_space
        return sample if isinstance(space, Box) else nn.one_hot(sample, space.size, dtype="float32")

    @exactly
    def act(self, policy: PyTree, features: Features, weights: Any = None) -> Array:
        """The deterministic action."""
        inputs = self.inputs(policy, features, weights)
        if self.head == "values":
            utilities = weighted(weights[..., None, :], self.values(policy["parameters"], inputs))
            return self.action(utilities.argmax(axis=-1))
        return self.action(self.distribution(policy["parameters"], inputs).mode())


def matmuls(precision: Precision) -> contextlib.AbstractContextManager:
    """Rounds the factors of every matmul that is traced within. Sums stay in float32."""
    return jax.default_matmul_precision("BF16_BF16_F32" if precision == "bfloat16" else precision)


def init_head(key: Key, network: Network, inputs: int, outputs: int) -> PyTree:
    """Returns the parameters of `network` and of a linear head on it, which starts at zero."""
    hidden, variables = network.init_with_output(key, jnp.zeros((1, inputs), "float32"))
    kernel = jnp.zeros((hidden.shape[-1], outputs), "float32")
    return {"network": variables, "kernel": kernel, "bias": jnp.zeros(outputs, "float32")}


def apply_head(network: Network, parameters: PyTree, inputs: Features) -> Array:
    """Users' networks always see a matrix, whatever the leading axes."""
    hidden: PyTree = network.apply(parameters["network"], inputs.reshape(-1, inputs.shape[-1]))
    outputs = hidden @ parameters["kernel"] + parameters["bias"]
    return outputs.reshape(*inputs.shape[:-1], outputs.shape[-1])


def _named(tree: Any, path: str = "") -> dict[str, Any]:
    """The parts of an observation or of its shape, by their paths through nested dicts."""
    if not isinstance(tree, Mapping):
        return {path.lstrip("/"): tree}
    return {k: v for name, part in tree.items() for k, v in _named(part, f"{path}/{name}").items()}
