"""How many matmul FLOPs learning takes, and how many a machine can do in a second."""

import functools
import math
import time
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from mojax.networks import Precision, matmuls
from mojax.state import RunState
from mojax.training import Trainer

_REPEATS = 8


@functools.cache
def ceiling(devices: tuple[jax.Device, ...], precision: Precision) -> float:
    """The best FLOP/s of a large product of random matrices, with one on each device at once."""
    size = 2048 if devices[0].platform == "cpu" else 8192
    matrix = jax.random.normal(jax.random.key(0), (size, size), "float32")
    # Rounding the factors is no part of the product, so it is done beforehand.
    matrix = matrix.astype("bfloat16" if precision == "bfloat16" else "float32")
    copies, best = [jax.device_put(matrix, device) for device in devices], math.inf
    multiply = jax.jit(lambda x: jnp.matmul(x, x, preferred_element_type="float32"))
    with matmuls(precision):
        for _ in range(_REPEATS):
            start = time.perf_counter()
            jax.block_until_ready([multiply(copy) for copy in copies])
            best = min(best, time.perf_counter() - start)
    return len(devices) * 2 * size**3 / best


def generation_flops(trainer: Trainer, state: RunState) -> int:
    """The FLOPs in the matmuls of a generation's learning. Evaluation's are left out."""

    def iteration(state: RunState) -> Any:
        members = state.population.members.replace(worker=state.workers)
        member, shared = jax.tree.map(lambda x: x[0], members), state.population.shared
        return trainer.learner.step(jax.random.key(0), trainer.env, member, shared, jnp.float32(0))

    traced = jax.make_jaxpr(iteration)(state).jaxpr
    return trainer.members * trainer.iterations * _flops(dce_jaxpr(traced, True)[0])


def _flops(jaxpr: Any) -> int:
    """A scan counts at its length, a branch at its dearest, and any other loop once."""
    total = 0
    for equation in jaxpr.eqns:
        name, parameters = equation.primitive.name, equation.params
        if name == "dot_general":
            summed, _ = parameters["dimension_numbers"][0]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * equation.outvars[0].aval.size
        inner = list(map(_flops, jaxprs_in_params(parameters)))
        total += max(inner) if name == "cond" else sum(inner) * parameters.get("length", 1)
    return total
