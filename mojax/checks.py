"""Finding what is wrong with an environment before training starts."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from mojax.errors import InputError
from mojax.types import Box, Discrete, Key, PyTree, Spec, Task, Timestep, exactly, shape_of

_TRIALS = 4  # training contains a rare failure, so only one that comes every time is refused


def check_env(env: Any) -> None:
    """Raises `InputError` if an environment disagrees with its spec, or starts non-finite."""
    check_shapes(env)
    check_start(env)


def check_start(env: Any) -> None:
    """The part of `check_env` that compiles and runs a first step."""
    keys = jax.random.split(jax.random.key(0, impl="threefry2x32"), _TRIALS)
    if isinstance(keys, jax.core.Tracer):  # under `jit`, nothing can be run
        return
    trials = [first_step(Task(env.spec, env.reset, env.step), key) for key in keys]
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trials)):
        return
    faults = [_non_finite(env.spec, observation, step) for observation, (_, step) in trials]
    if all(faults):
        raise InputError(f"the environment's first step is not finite: {faults[0]}")


@functools.partial(
    jax.jit, static_argnums=0, compiler_options={"xla_backend_optimization_level": 0}
)
@exactly
def first_step(env: Task, key: Key) -> tuple[PyTree, tuple[PyTree, Timestep]]:
    """Returns a first observation, and what `step` then makes of a random action."""
    (reset_key, action_key, step_key), space = jax.random.split(key, 3), env.spec.action_space
    if isinstance(space, Discrete):
        action = jax.random.randint(action_key, (), 0, space.size, "int32")
    else:
        bounds = jnp.array([space.low, space.high], "float32").reshape(2, *space.shape)
        action = jax.random.uniform(action_key, space.shape, "float32", *bounds)
    state, observation = env.reset(reset_key)
    return observation, env.step(step_key, state, action)


@exactly
def check_shapes(env: Any) -> None:
    """The part of `check_env` that only traces, and so costs no compiling."""
    spec = getattr(env, "spec", None)
    if not (isinstance(spec, Spec) and hasattr(env, "reset") and hasattr(env, "step")):
        raise InputError(
            f"an environment needs a mojax.Spec as spec, reset and step, got {type(env).__name__}; "
            "see make, from_gymnax, from_brax and from_mjx in mojax_envs"
        )
    space = spec.action_space
    if not isinstance(space, Box | Discrete):
        raise InputError(f"action_space must be mojax.Box or mojax.Discrete, got {space!r}")

    def states() -> PyTree:
        key = jax.random.key(0)
        state, observation = _pair("reset", "(state, observation)", env.reset(key))
        action = jnp.int32(0) if isinstance(space, Discrete) else jnp.zeros(space.shape, "float32")
        after, step = _pair("step", "(state, Timestep)", env.step(key, state, action))
        if not isinstance(step, Timestep):
            raise InputError(f"step must return (state, Timestep), got {type(step).__name__} last")
        _check_observation("reset", observation, spec)
        _check_timestep(step, spec)
        return state, after

    _check_state(*jax.eval_shape(states))


def _non_finite(spec: Spec, observation: PyTree, step: Timestep) -> str:
    parts = {
        "reset's observation": observation,
        "step's observation": step.observation,
        **{f"the reward {name!r}": x for name, x in zip(spec.objectives, step.reward, strict=True)},
    }
    for name, part in parts.items():
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(part)):
            return f"{name} holds NaN or infinity"
    return ""


def _pair(function: str, expected: str, outputs: Any) -> tuple[Any, Any]:
    if not isinstance(outputs, tuple) or len(outputs) != 2:
        got = f"{len(outputs)} values" if isinstance(outputs, tuple) else type(outputs).__name__
        raise InputError(f"{function} must return {expected}, got {got}")
    return outputs


def _check_observation(function: str, observation: PyTree, spec: Spec) -> None:
    if (shape := shape_of(observation)) != spec.observation_shape:
        raise InputError(
            f"{function} gives an observation of shape {shape}, "
            f"but the spec says {spec.observation_shape}"
        )


def _check_timestep(step: Timestep, spec: Spec) -> None:
    _check_observation("step", step.observation, spec)
    shape = jnp.asarray(step.reward).shape
    if shape != (len(spec.objectives),):
        got = f"the shape {shape}" if shape else "a scalar"
        raise InputError(
            f"the reward needs a number for each of the {len(spec.objectives)} objectives "
            f"{spec.objectives}, got {got}"
        )
    for name, figure in [("terminated", step.terminated), *step.info.items()]:
        if jnp.shape(figure):
            raise InputError(f"{name} must be a scalar, got the shape {jnp.shape(figure)}")


def _check_state(before: PyTree, after: PyTree) -> None:
    old_structure: Any = jax.tree.structure(before)
    if old_structure != jax.tree.structure(after):
        raise InputError(
            f"step changes the state's structure from {old_structure} "
            f"to {jax.tree.structure(after)}"
        )
    for (path, old), new in zip(
        jax.tree.leaves_with_path(before), jax.tree.leaves(after), strict=True
    ):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InputError(
                f"step changes state{jax.tree_util.keystr(path)} from {old.dtype}{list(old.shape)} "
                f"to {new.dtype}{list(new.shape)}"
            )
