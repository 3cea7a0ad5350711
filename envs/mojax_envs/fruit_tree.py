"""Fruit Tree Navigation (Yang et al., NeurIPS 2019), with MO-Gymnasium's rules."""

import importlib.resources
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.types import Discrete, Key, Spec, Task, Timestep

_DISCOUNT = 0.99


def fruit_tree(depth: Literal[5, 6, 7] = 6) -> Task:
    """Go left or right down a tree to one fruit: six nutrients, and no fruit is best in all."""
    with importlib.resources.files("mojax_envs").joinpath("fruits.csv").open() as file:
        table = np.loadtxt(file, delimiter=",")
    fruits = table[table[:, 0] == depth, 1:]

    def reset(key: Key) -> tuple[Array, Array]:
        return jnp.zeros(2, "int32"), jnp.zeros(2, "int32")

    def step(key: Key, node: Array, action: Array) -> tuple[Array, Timestep]:
        node = jnp.array([node[0] + 1, 2 * node[1] + action], "int32")
        leaf = node[0] == depth
        return node, Timestep(node, leaf * jnp.asarray(fruits, "float32")[node[1]], leaf)

    spec = Spec(
        objectives=("protein", "carbs", "fats", "vitamins", "minerals", "water"),
        observation_shape=(2,),
        action_space=Discrete(2),
        horizon=depth,
        reference_point=(0,) * 6,
        return_discount=_DISCOUNT,
        exact_front=lambda: fruits * _DISCOUNT ** (depth - 1),
    )
    return Task(spec, reset, step)
