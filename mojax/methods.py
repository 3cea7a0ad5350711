"""`make`, which fits a method to a task and a budget."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax

from mojax import budget, settings
from mojax.catalogue import METHODS
from mojax.checks import check_shapes, check_start
from mojax.errors import InputError, require_known
from mojax.networks import Network
from mojax.recipes import Recipe
from mojax.training import Trainer
from mojax.types import Environment, Task


def make(
    method: str | Recipe,
    env: Environment,
    *,
    preset: str = "default",
    network: Network | None = None,
    **chosen: Any,
) -> Trainer:
    """Returns a trainer for a task, with every setting checked and resolved.

    Args:
        method: A name from `mojax list`, or a `Recipe` with your own learner or operators.
        env: The task.
        preset: "default", or "paper" for the method as published.
        network: A Flax module from [batch, features] to [batch, hidden]. The actor and the critic
            each get their own copy, under a linear head.
        **chosen: Settings, such as `steps` or `learning_rate`. Those that neither you nor the
            preset give are fitted to the task and to `steps`.
    """
    recipe = recipe_for(method, preset)
    check_shapes(env)
    if isinstance(method, str) and not METHODS[method].handles(env.spec):
        able = ", ".join(name for name, other in METHODS.items() if other.handles(env.spec))
        raise InputError(f"{method} needs {METHODS[method].needs}; for this task, use {able}")
    learner = recipe.learner
    if network is not None:
        if unused := sorted(chosen.keys() & {"hidden_sizes", "activation", "layer_norm"}):
            raise InputError(f"{unused[0]} has no effect on a network of your own")
        learner = dataclasses.replace(learner, network=network)  # type: ignore[call-arg]
    spec, name = env.spec, method if isinstance(method, str) else "custom"
    trainer = Trainer(Task(spec, env.reset, env.step), learner, recipe.operators, name, preset)
    hardware = chosen.get("hardware", "cpu" if jax.default_backend() == "cpu" else "accelerator")
    given = {
        "return_discount": spec.return_discount,
        "reference_point": spec.reference_point or (),
        **recipe.defaults(spec, hardware),
        **recipe.settings,
        **chosen,
    }
    trainer = budget.fit(settings.override(trainer, given), keep=given.keys())
    trainer.check()
    check_start(env)
    return trainer


def recipe_for(method: str | Recipe, preset: str) -> Recipe:
    """Looks up a method's preset."""
    if isinstance(method, Recipe):
        presets: Mapping[str, Recipe] = {"default": method}
    else:
        require_known("method", method, METHODS)
        presets = METHODS[method].presets
    require_known("preset", preset, presets)
    return presets[preset]
