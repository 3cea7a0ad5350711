"""The methods by name, and `make`, which fits one to a task and a budget."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from mojax import settings
from mojax.algorithms import vmpo
from mojax.algorithms.on_policy import OnPolicy
from mojax.networks import Network
from mojax.operators.assimilation import Assimilation
from mojax.operators.steering import Steering
from mojax.population import Learner, Operator
from mojax.training import Trainer
from mojax.types import Environment, InputError, Task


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


@dataclasses.dataclass(frozen=True)
class Method:
    """A line of description, and a recipe for each preset."""

    summary: str
    presets: Mapping[str, Recipe]


_DEFAULT = OnPolicy(vmpo.Scalarized())
_LITERAL = OnPolicy(vmpo.Literal())
# From Table 1 and Section 4 of Kim, Park and Ahn (2022). The batch of 256 is one minibatch.
_PUBLISHED = {"members": 51, "learning_rate": 1e-4, "discount": 0.99, "trace_decay": 0.99, "environments": 16, "rollout_length": 64, "minibatches": 4,
              "learning_rate_decay": 0.0, "archive_size": 0}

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


def make(method, env, *, preset="default", network=None, **chosen):
    recipe = METHODS[method].presets[preset]
    spec = env.spec
    trainer = Trainer(Task(spec, env.reset, env.step), recipe.learner, recipe.operators, method, preset)
    given = {"return_discount": spec.return_discount, "reference_point": spec.reference_point or (), **recipe.settings, **chosen}
    gens = given.pop("gens", 48)
    trainer = settings.override(trainer, given)
    def fit(**fitted):
        return settings.override(trainer, {k: v for k, v in fitted.items() if k not in given})
    d = len(spec.objectives)
    trainer = fit(schedule_steps=trainer.steps, members=16 if d <= 2 else 36, discount=min(trainer.return_discount, 0.995))
    each = trainer.schedule_steps // trainer.members
    generations = max(1, min(gens, each // (8 * spec.horizon)))
    trainer = fit(selection_episodes=min(64, max(1, each // generations // (12 * spec.horizon))))
    learning = each // generations - trainer.selection_episodes * spec.horizon
    return fit(iterations=max(1, learning // trainer.learner.iteration_steps), monitor_episodes=max(1, trainer.selection_episodes // 2),
       final_episodes=min(256, max(8, trainer.steps // (16 * spec.horizon * (trainer.members + trainer.archive_size)))))
