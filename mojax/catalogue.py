"""The methods by name. Each is a row of data: a learner, operators and settings."""

from mojax.algorithms import greedy, vmpo
from mojax.algorithms.capql import Concave
from mojax.algorithms.mpo import Distributional
from mojax.algorithms.off_policy import OffPolicy
from mojax.algorithms.on_policy import OnPolicy
from mojax.algorithms.pensieve import Pensieve
from mojax.algorithms.ppo import Proximal
from mojax.algorithms.stores import Diverse
from mojax.operators.assimilation import Assimilation, RegionalAssimilation
from mojax.operators.guidance import Guidance
from mojax.operators.inset import Inset
from mojax.operators.sharing import Sharing
from mojax.operators.sliding import Sliding
from mojax.operators.steering import Steering
from mojax.operators.support import LinearSupport
from mojax.operators.units import FrontUnits, RewardUnits
from mojax.recipes import (
    Method,
    Recipe,
    conditioned_size,
    lone_size,
    regional_size,
    small_population_size,
)
from mojax.regions import Point, Region
from mojax.types import Discrete

_ON_REQUEST = Assimilation(assimilate=False, sections=16)
_STEERED = FrontUnits(), Steering()
_PPO = OnPolicy(Proximal())
# Preferences that rest an actuator share a network with those that need it, so none may stray far.
_FIRM = {"overshoot_penalty": 0.1}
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

_PENSIEVE, _FIXED_SAC = OffPolicy(Pensieve()), OffPolicy(Pensieve(), region=Point())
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
        {
            "default": Recipe(
                _PENSIEVE,
                (RewardUnits(), RegionalAssimilation(sections=8), Sharing(), *_STEERED),
                _NO_PENSIEVE | {"snapshot_margin": 0.5},
                regional_size,
            )
        },
    ),
    "assimilation": Method(
        {
            "default": Recipe(_VMPO, (Assimilation(sections=16), *_STEERED)),
            "paper": Recipe(_LITERAL_VMPO, (Assimilation(sections=4),), _KIM),
        },
    ),
    "mo-vmpo": Method(
        {
            "default": Recipe(_VMPO, (_ON_REQUEST, *_STEERED)),
            "paper": Recipe(_LITERAL_VMPO, (Assimilation(assimilate=False),), _KIM),
        },
    ),
    "q-pensieve": Method(
        {
            "default": Recipe(_PENSIEVE, size=lone_size),
            "paper": Recipe(_PENSIEVE, (), _HUNG, lone_size),
        },
    ),
    "mo-sac": Method(
        {
            "default": Recipe(_PENSIEVE, (), _NO_PENSIEVE, lone_size),
            "paper": Recipe(_PENSIEVE, (), _HUNG | _NO_PENSIEVE, lone_size),
        },
    ),
    "sac-grid": Method(
        {
            "default": Recipe(_FIXED_SAC, (Inset(), _ON_REQUEST, RewardUnits()), _GRID, lone_size),
            "paper": Recipe(
                _FIXED_SAC, (Inset(), _ON_REQUEST), _HUNG | _GRID | {"steps": 28_500_000}, lone_size
            ),
        },
    ),
    "mo-ppo": Method(
        {"default": Recipe(_PPO, (_ON_REQUEST, FrontUnits()))},
    ),
    "conditioned-ppo": Method(
        {
            "default": Recipe(
                _PPO.replace(region=Region()), (FrontUnits(),), _FIRM, conditioned_size
            )
        },
    ),
    "pgmorl": Method(
        {"default": Recipe(_PPO, (_ON_REQUEST, FrontUnits(), Guidance()))},
        "two or more objectives",
        lambda spec: len(spec.objectives) > 1,
    ),
    "pfa": Method(
        {"default": Recipe(_PPO, (_ON_REQUEST, Sliding(), FrontUnits()))},
        "two objectives",
        lambda spec: len(spec.objectives) == 2,
    ),
    "cn-der": Method(
        {
            "default": Recipe(
                OffPolicy(greedy.ConditionedNetwork(), store=Diverse()), size=lone_size
            )
        },
    ),
    "envelope": Method(
        {"default": Recipe(OffPolicy(greedy.Envelope()), size=lone_size)},
        "discrete actions",
        lambda spec: isinstance(spec.action_space, Discrete),
    ),
    "mo-mpo": Method(
        {
            "default": Recipe(
                OffPolicy(Distributional(), region=Point()),
                (_ON_REQUEST, *_STEERED),
                size=small_population_size,
            )
        },
    ),
    "capql": Method(
        {"default": Recipe(OffPolicy(Concave()), size=lone_size)},
    ),
    "gpi-ls": Method(
        {
            "default": Recipe(
                OffPolicy(greedy.Improvement()), (RewardUnits(), LinearSupport()), size=lone_size
            )
        },
    ),
}
