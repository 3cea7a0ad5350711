"""Running one member's function for a whole population, on every device."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mojax.types import PyTree

# A CPU core is fastest when what it works on fits its cache, so it takes its members a few at a
# time: as many as have this many rows between them.
_CPU_WIDTH = 32


def population_mesh(mesh: Mesh | None = None, members: int | None = None) -> Mesh:
    """Lines up the devices of `mesh`, or else all that are present: at most one for each member."""
    devices = np.array(jax.devices()) if mesh is None else mesh.devices.ravel()
    return Mesh(devices[:members], ("members",))


def map_members(
    function: Callable[[PyTree, PyTree], PyTree],
    members: PyTree,
    common: PyTree,
    mesh: Mesh,
    width: int,
) -> PyTree:
    """Like `jax.vmap(function, (0, None))(members, common)`, with the members split over `mesh`.

    Where they do not divide evenly, copies of the last member fill the gap and are dropped from the
    result, so nothing outside this function sees them.

    Args:
        function: Takes one member's slice of `members`, and all of `common`.
        members: A pytree with a leading member axis.
        common: A pytree that every member reads.
        mesh: From `population_mesh`.
        width: How many environments or samples `function` works on at once.
    """
    count = len(jax.tree.leaves(members)[0])
    each = math.ceil(count / mesh.size)
    together = each
    if mesh.devices.flat[0].platform == "cpu":
        most = max(1, _CPU_WIDTH // width)
        together = max(n for n in range(1, most + 1) if each % n == 0)

    def on_device(members: PyTree, common: PyTree) -> PyTree:
        if together == 1:
            return jax.lax.map(lambda one: function(one, common), members)
        if together == each:
            return jax.vmap(function, (0, None))(members, common)
        # `lax.map` can batch by itself, but not a pytree that holds an empty array.
        groups = jax.tree.map(
            lambda x: x.reshape(each // together, together, *x.shape[1:]), members
        )
        outputs = jax.lax.map(lambda few: jax.vmap(function, (0, None))(few, common), groups)
        return jax.tree.map(lambda x: x.reshape(each, *x.shape[2:]), outputs)

    if mesh.size == 1:
        return on_device(members, common)
    if count < each * mesh.size:
        padded = jnp.minimum(jnp.arange(each * mesh.size), count - 1)
        members = jax.tree.map(lambda x: x[padded], members)
    split = PartitionSpec("members")
    outputs = jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, PartitionSpec()), out_specs=split, check_vma=False
    )(members, common)
    return jax.tree.map(lambda x: x[:count], outputs)


def place(tree: PyTree, mesh: Mesh, members: int | None = None) -> PyTree:
    """Pins `tree` to `mesh`: split along its first axis if `members` divide evenly, else whole."""
    if mesh.size == 1:
        return tree
    split = members is not None and members % mesh.size == 0
    spec = PartitionSpec("members") if split else PartitionSpec()
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, spec))
