"""The methods by name, and `make`, which fits one to a task and a budget."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from mojax import budget, settings
from mojax.algorithms import vmpo
from mojax.algorithms.on_policy import OnPolicy
from mojax.checks import check_env
from mojax.networks import Network
from mojax.operators.assimilation import Assimilation
from mojax.operators.steering import Steering
from mojax.population import Learner, Operator
from mojax.training import Trainer
from mojax.types import Environment, InputError, Task, require_known


@dataclasses.dataclass(frozen=True)
class Recipe:
    """One preset of a method.

    Attributes:
        learner: Trains each member.
        operators: Applied in order before each generation.
        settings: Values that `make` takes as given, instead of fitting them to the task.
    """

    learner: Learner
    operators: tuple[Operator, ...] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def fields(self) -> list[dataclasses.Field]:
        """Returns the declarations of its settings, the trainer's included."""
        blank = Trainer(None, self.learner, self.operators)  # type: ignore[arg-type]
        return [field for field, _ in settings.declared(blank)]


@dataclasses.dataclass(frozen=True)
class Method:
    """A line of description, and a recipe for each preset."""

    summary: str
    presets: Mapping[str, Recipe]


_DEFAULT = OnPolicy(vmpo.Scalarized())
_LITERAL = OnPolicy(vmpo.Literal())
# From Table 1 and Section 4 of Kim, Park and Ahn (2022). The batch of 256 is one minibatch.
_PUBLISHED = {
    "members": 51,
    "learning_rate": 1e-4,
    "discount": 0.99,
    "trace_decay": 0.99,
    "environments": 16,
    "rollout_length": 64,
    "minibatches": 4,
    "learning_rate_decay": 0.0,
    "archive_size": 0,
}

METHODS = {
    "assimilation": Method(
        "MO-V-MPO members; dominated ones take a non-dominated neighbour's agent",
        {
            "default": Recipe(_DEFAULT, (Assimilation(sections=16), Steering())),
            "paper": Recipe(_LITERAL, (Assimilation(sections=4),), _PUBLISHED),
        },
    ),
    "mo-vmpo": Method(
        "MO-V-MPO members, one for each preference, with no transfers",
        {"default": Recipe(_DEFAULT, (Steering(),)), "paper": Recipe(_LITERAL, (), _PUBLISHED)},
    ),
}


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
    check_env(env)
    learner = recipe.learner
    if network is not None:
        if unused := sorted(chosen.keys() & {"hidden_sizes", "activation"}):
            raise InputError(f"{unused[0]} has no effect on a network of your own")
        learner = dataclasses.replace(learner, network=network)  # type: ignore[type-var]
    spec, name = env.spec, method if isinstance(method, str) else "custom"
    trainer = Trainer(Task(spec, env.reset, env.step), learner, recipe.operators, name, preset)
    given = {
        "return_discount": spec.return_discount,
        "reference_point": spec.reference_point or (),
        **recipe.settings,
        **chosen,
    }
    trainer = budget.fit(settings.override(trainer, given), keep=given.keys())
    trainer.check()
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
