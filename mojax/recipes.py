"""What a method is made of, and how large its runs are by default."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from mojax import settings
from mojax.population import Learner, Operator
from mojax.training import Hardware, Trainer
from mojax.types import Spec

Size = Callable[[Spec], Mapping[str, int]]


def population_size(spec: Spec) -> dict[str, int]:
    """For on-policy members with one preference each."""
    members = {1: 4, 2: 16}.get(len(spec.objectives), 36) // (2 if spec.long else 1)
    steps, chosen = (
        min(max(100_000 * spec.reach, 20_000_000), 60_000_000),
        spec.members or members,
    )
    return {"steps": steps * chosen // members, "members": chosen}


def conditioned_size(spec: Spec) -> dict[str, int]:
    """For one on-policy agent."""
    return {"steps": min(max(40_000 * spec.reach, 8_000_000), 30_000_000), "members": 1}


def lone_size(spec: Spec) -> dict[str, int]:
    """For one off-policy agent."""
    return {"steps": min(max(3000 * spec.reach, 750_000), 3_000_000), "members": 1}


def regional_size(spec: Spec) -> dict[str, int]:
    """For conditioned off-policy members."""
    steps = min(max(6000 * spec.reach, 750_000), 6_000_000)
    return {"steps": steps, "members": max(4, len(spec.objectives))}


def small_population_size(spec: Spec) -> dict[str, int]:
    """For off-policy members with one preference each."""
    return regional_size(spec) | {"members": {1: 2, 2: 6}.get(len(spec.objectives), 10)}


@dataclasses.dataclass(frozen=True)
class Recipe:
    """One preset of a method.

    Attributes:
        learner: Trains each member.
        operators: Applied in order before each generation.
        settings: Values that `make` takes as given, instead of fitting them to the task.
        size: Gives the default `steps` and `members` for a task.
    """

    learner: Learner
    operators: tuple[Operator, ...] = ()
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    size: Size = population_size

    def defaults(self, spec: Spec, hardware: Hardware) -> dict[str, Any]:
        """An accelerator takes a wide batch about as fast as a narrow one, so it gets more."""
        size: dict[str, Any] = {**self.size(spec), "hardware": hardware}
        if hardware == "cpu":
            return size
        free = self.learner.widening > 1 and size["members"] not in (1, spec.members)
        size["members"] *= 2 if free else 1
        return size | {"steps": size["steps"] * self.learner.widening, "precision": "tensorfloat32"}

    def fields(self) -> list[dataclasses.Field]:
        """Returns the declarations of its settings, the trainer's included."""
        blank = Trainer(None, self.learner, self.operators)  # type: ignore[arg-type]
        return [field for field, _ in settings.declared(blank)]


@dataclasses.dataclass(frozen=True)
class Method:
    """A recipe for each preset, and any need that a task must meet."""

    presets: Mapping[str, Recipe]
    needs: str = ""
    handles: Callable[[Spec], bool] = lambda spec: True
