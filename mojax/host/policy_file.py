"""A policy on disk: arrays in `policy.npz`, and what they mean in `policy.json`. No pickles."""

import dataclasses
import json
import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mojax.errors import InputError
from mojax.networks import MLP, Actor, Network
from mojax.policy import Front, Policy
from mojax.types import Box, Discrete, PyTree, freeze_shape


def write(policy: Policy, directory: Path) -> None:
    """Writes the points of the front, and leaves out the unused rows."""
    actor, shape = policy.actor, policy.actor.observation_shape
    network: dict[str, Any] = {"custom": type(actor.network).__name__}
    if isinstance(actor.network, MLP):
        network = {
            name: getattr(actor.network, name)
            for name in ("hidden_sizes", "activation", "layer_norm")
        }
    description = {
        "objectives": policy.objectives,
        "observation_shape": shape,
        "action_space": dataclasses.asdict(actor.action_space),
        "network": network,
        "conditions": actor.conditions,
        "head": actor.head,
    }
    (directory / "policy.json").write_text(json.dumps(description, indent=2, default=dict) + "\n")
    policy = policy.take(range(len(policy.front.returns)))
    parts = {"policy": policy.stack, "source": policy.source, "front": policy.rows}
    arrays: Any = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(parts)}
    np.savez(directory / "policy.npz", **arrays)


def read(directory: Path, network: Network | None) -> Policy:
    """Reads a policy, and checks that its arrays fit the network."""
    try:
        description = json.loads((directory / "policy.json").read_bytes())
        with (directory / "policy.npz").open("rb") as file:
            arrays = dict(np.load(file, allow_pickle=False))
        space, layers = description["action_space"], description["network"]
        if network is None and "custom" not in layers:
            network = MLP(**layers | {"hidden_sizes": tuple(layers["hidden_sizes"])})
        shape = freeze_shape(description["observation_shape"])
        actions = Discrete(**space) if "size" in space else _box(**space)
        objectives, points = tuple(description["objectives"]), len(arrays["front/returns"])
        inputs, agents = (
            (description["conditions"], description["head"]),
            arrays["source"].max() + 1,
        )
    except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"the policy in {directory} is damaged: {error!r}") from None
    if network is None:
        raise InputError(
            f"{directory} was trained with your {layers['custom']}; pass it as network"
        )

    actor, column = Actor(shape, actions, network, *inputs), np.zeros((points, len(objectives)))
    expected = {
        "policy": jax.eval_shape(
            lambda: jax.vmap(actor.init)(jax.random.split(jax.random.key(0), int(agents)))
        ),
        "source": np.zeros(points),
        "front": Front(column, column, column),
    }
    wanted = {_name(path): x.shape for path, x in jax.tree.leaves_with_path(expected)}
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            raise InputError(
                f"the arrays in {directory} do not fit the network: {name} has the shape "
                f"{found.get(name)}, where it needs {wanted.get(name)}"
            )
    tree = jax.tree.map_with_path(lambda path, _: arrays[_name(path)], expected)
    parts = jax.device_put((tree["policy"], tree["source"], tree["front"], np.ones(points, bool)))
    return Policy(actor, objectives, *parts)


def _box(low: list[float], high: list[float], shape: list[int]) -> Box:
    return Box(np.reshape(low, shape), np.reshape(high, shape))


def _name(path: PyTree) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")
