"""The methods by name. Each is a row of data: a learner, operators and settings."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from mojax import settings
from mojax.algorithms import vmpo
from mojax.algorithms.off_policy import OffPolicy
from mojax.algorithms.on_policy import OnPolicy
from mojax.algorithms.pensieve import Pensieve
from mojax.operators.assimilation import Assimilation, RegionalAssimilation
from mojax.operators.inset import Inset
from mojax.operators.sharing import CommonUnits, Sharing
from mojax.operators.steering import Steering
from mojax.population import Learner, Operator
from mojax.regions import Point
from mojax.training import Trainer
from mojax.types import Spec


def _on_policy_size(spec: Spec) -> dict[str, int]:
    members = {1: 4, 2: 16}.get(len(spec.objectives), 36)
    steps = min(max(100_000 * spec.horizon, 20_000_000), 60_000_000)
    members //= 2 if spec.long else 1
    chosen = spec.members or members
    return {"steps": steps * chosen // members, "members": chosen}


def _lone_size(spec: Spec) -> dict[str, int]:
    return {"steps": min(max(3000 * spec.horizon, 750_000), 3_000_000), "members": 1}


def _regional_size(spec: Spec) -> dict[str, int]:
    steps = min(max(6000 * spec.horizon, 750_000), 6_000_000)
    return {"steps": steps, "members": max(4, len(spec.objectives))}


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
    size: Callable[[Spec], Mapping[str, int]] = _on_policy_size

    def fields(self) -> list[dataclasses.Field]:
        """Returns the declarations of its settings, the trainer's included."""
        blank = Trainer(None, self.learner, self.operators)  # type: ignore[arg-type]
        return [field for field, _ in settings.declared(blank)]


@dataclasses.dataclass(frozen=True)
class Method:
    """A line of description, and a recipe for each preset."""

    summary: str
    presets: Mapping[str, Recipe]


_VMPO, _LITERAL_VMPO = OnPolicy(vmpo.Scalarized()), OnPolicy(vmpo.Literal())
# From Table 1 and Section 4 of Kim, Park and Ahn (2022). The batch of 256 is one minibatch.
_KIM = {
    "members": 51,
    "activation": "tanh",
    "learning_rate": 1e-4,
    "discount": 0.99,
    "trace_decay": 0.99,
    "environments": 16,
    "rollout_length": 64,
    "minibatches": 4,
    "learning_rate_decay": 0.0,
    "archive_size": 0,
}

_PENSIEVE, _FIXED_SAC = OffPolicy(Pensieve()), OffPolicy(Pensieve(), Point())
# From Hung et al. (2023), and soft actor-critic as they use it.
_HUNG = {
    "steps": 1_500_000,
    "hidden_sizes": (256, 256),
    "activation": "relu",
    "layer_norm": False,
    "normalize": False,
    "environments": 1,
    "rollout_length": 1,
    "updates": 1,
    "batch_size": 256,
    "replay_size": 1_000_000,
    "random_steps": 10_000,
    "return_steps": 1,
    "noise_persistence": 1.0,
    "aimless_share": 0.0,
    "balanced_replay": False,
    "discount": 0.99,
    "target_rate": 0.005,
    "learning_rate": 3e-4,
    "learning_rate_decay": 0.0,
    "dual_learning_rate": 3e-4,
    "snapshots": 4,
    "snapshot_interval": 1000,
    "snapshot_start": 20_000,
    "other_preferences": 4,
    "snapshot_margin": 0.0,
    "mixed_batches": False,
    "actor_share": 1.0,
    "initial_temperature": 1.0,
    "initial_entropy": -1.0,
    "final_entropy": -1.0,
    "archive_size": 0,
}
_NO_PENSIEVE = {"snapshots": 0, "other_preferences": 0}
_GRID = _NO_PENSIEVE | {"members": 19}

METHODS = {
    "pensieve-population": Method(
        "conditioned members that share their critics, with assimilation",
        {
            "default": Recipe(
                _PENSIEVE,
                (CommonUnits(), RegionalAssimilation(sections=8), Sharing(), Steering()),
                _NO_PENSIEVE | {"snapshot_margin": 0.5},
                _regional_size,
            )
        },
    ),
    "assimilation": Method(
        "MO-V-MPO members; dominated ones take a non-dominated neighbour's agent",
        {
            "default": Recipe(_VMPO, (Assimilation(sections=16), Steering())),
            "paper": Recipe(_LITERAL_VMPO, (Assimilation(sections=4),), _KIM),
        },
    ),
    "mo-vmpo": Method(
        "MO-V-MPO members, one for each preference, with no transfers",
        {"default": Recipe(_VMPO, (Steering(),)), "paper": Recipe(_LITERAL_VMPO, (), _KIM)},
    ),
    "q-pensieve": Method(
        "one conditioned soft actor-critic that consults snapshots of its critics",
        {
            "default": Recipe(_PENSIEVE, size=_lone_size),
            "paper": Recipe(_PENSIEVE, (), _HUNG, _lone_size),
        },
    ),
    "mo-sac": Method(
        "one conditioned soft actor-critic",
        {
            "default": Recipe(_PENSIEVE, (), _NO_PENSIEVE, _lone_size),
            "paper": Recipe(_PENSIEVE, (), _HUNG | _NO_PENSIEVE, _lone_size),
        },
    ),
    "sac-grid": Method(
        "19 separate soft actor-critics, each on fixed weights",
        {
            "default": Recipe(_FIXED_SAC, (Inset(), CommonUnits()), _GRID, _lone_size),
            "paper": Recipe(
                _FIXED_SAC, (Inset(),), _HUNG | _GRID | {"steps": 28_500_000}, _lone_size
            ),
        },
    ),
}
