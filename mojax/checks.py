"""Finding what is wrong with an environment before anything is compiled."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from mojax.types import Box, Discrete, InputError, PyTree, Spec, Timestep, freeze_shape


def check_env(env: Any) -> None:
    """Traces one reset and one step, and raises `InputError` if they disagree with the spec."""
    spec = getattr(env, "spec", None)
    if not (isinstance(spec, Spec) and hasattr(env, "reset") and hasattr(env, "step")):
        raise InputError(
            f"an environment needs a mojax.Spec as spec, reset and step, got {type(env).__name__}; "
            "see make, from_gymnax and from_brax in mojax_envs"
        )
    space = spec.action_space
    if not isinstance(space, Box | Discrete):
        raise InputError(f"action_space must be mojax.Box or mojax.Discrete, got {space!r}")

    def first_step() -> PyTree:
        key = jax.random.key(0)
        state, observation = _pair("reset", "(state, observation)", env.reset(key))
        action = jnp.int32(0) if isinstance(space, Discrete) else jnp.zeros(space.shape, "float32")
        after, step = _pair("step", "(state, Timestep)", env.step(key, state, action))
        if not isinstance(step, Timestep):
            raise InputError(f"step must return (state, Timestep), got {type(step).__name__} last")
        _check_observation("reset", observation, spec)
        _check_timestep(step, spec)
        return state, after

    _check_state(*jax.eval_shape(first_step))


def _pair(function: str, expected: str, outputs: Any) -> tuple[Any, Any]:
    if not isinstance(outputs, tuple) or len(outputs) != 2:
        got = f"{len(outputs)} values" if isinstance(outputs, tuple) else type(outputs).__name__
        raise InputError(f"{function} must return {expected}, got {got}")
    return outputs


def _check_observation(function: str, observation: PyTree, spec: Spec) -> None:
    if isinstance(observation, Mapping):
        shape = freeze_shape({name: jnp.shape(part) for name, part in observation.items()})
    else:
        shape = jnp.shape(observation)
    if shape != spec.observation_shape:
        raise InputError(
            f"{function} gives an observation of shape {shape}, "
            f"but the spec says {spec.observation_shape}"
        )


def _check_timestep(step: Timestep, spec: Spec) -> None:
    _check_observation("step", step.observation, spec)
    shape = jnp.asarray(step.reward).shape
    if shape != (len(spec.objectives),):
        got = f"the shape {shape}" if shape else "a scalar"
        raise InputError(f"the reward needs a number for each of {spec.objectives}, got {got}")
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
