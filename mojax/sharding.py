"""Running one member's function for a whole population, on every device."""

import math
from collections.abc import Callable

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mojax.errors import InputError
from mojax.types import PyTree

# A CPU core is fastest when what it works on fits its cache, so it takes its members a few at a
# time: as many as have this many rows between them.
_CPU_WIDTH = 32


RUNS, MEMBERS = "runs", "members"


def population_mesh(mesh: Mesh | None = None, members: int | None = None) -> Mesh:
    """Lines up the devices of `mesh`, or else all that are present: at most one for each member."""
    if mesh is not None and mesh.axis_names == (RUNS, MEMBERS):
        return mesh
    return run_mesh(mesh, members, None)


def run_mesh(mesh: Mesh | None, members: int | None, runs: int | None) -> Mesh:
    """Like `population_mesh`, with a first axis for a batch of `runs`.

    Runs need no communication, so they are split as far as they divide the devices.
    """
    devices = jax.devices() if mesh is None else list(mesh.devices.flat)
    hosts = [[d for d in devices if d.process_index == n] for n in range(jax.process_count())]

    def shape(rows: int) -> tuple[int, int]:
        return rows, min(len(devices) // rows, members or len(devices))

    divisors = [n for n in range(len(devices), 0, -1) if (runs or 1) % n == 0]
    rows, columns = max(map(shape, divisors), key=math.prod)
    if rows * columns < sum(map(bool, hosts)):
        raise InputError(
            f"{jax.process_count()} processes need more members or seeds: there is only work for "
            f"{rows * columns} devices"
        )
    # Where there are devices to spare, every process still gets its share.
    used = sorted(devices, key=lambda d: hosts[d.process_index].index(d))[: rows * columns]
    grid = np.array([d for d in devices if d in used]).reshape(rows, columns)
    return Mesh(grid[0], (MEMBERS,)) if runs is None else Mesh(grid, (RUNS, MEMBERS))


def map_members(
    function: Callable[[PyTree, PyTree], PyTree],
    members: PyTree,
    common: PyTree,
    mesh: Mesh,
    width: int,
    *,
    trim: bool = True,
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
        trim: If not, the copies stay in the result, which can then remain split over the devices.
            Leaves of `members` may hold such copies already.
    """
    count, devices = min(map(len, jax.tree.leaves(members))), mesh.shape[MEMBERS]
    each = math.ceil(count / devices)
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
    padded, split = np.minimum(np.arange(each * devices), count - 1), PartitionSpec(MEMBERS)
    members = jax.tree.map(lambda x: x if len(x) == len(padded) else x[padded], members)
    outputs = jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, PartitionSpec()), out_specs=split, check_vma=False
    )(members, common)
    return trimmed(outputs, count) if trim else outputs


def replicated(tree: PyTree, mesh: Mesh) -> PyTree:
    """Gives every device all of `tree` at once. XLA would otherwise gather within later loops."""
    if mesh.size == 1:
        return tree
    return jax.lax.with_sharding_constraint(tree, NamedSharding(mesh, PartitionSpec()))


def brought(tree: PyTree, mesh: Mesh | None) -> tuple[PyTree, Mesh]:
    """Returns `tree` on every device of a population's mesh, and that mesh.

    Few members train on few devices. What they learned can be moved to all of them afterwards, but
    not within the same compiled program, whose devices are settled.
    """
    traced = [x for x in jax.tree.leaves(tree) if isinstance(x, jax.core.Tracer)]
    settled = max((jax.typeof(x).sharding.mesh.size for x in traced), default=0)
    mesh = population_mesh(mesh, settled or None)
    return tree if traced else jax.device_put(tree, NamedSharding(mesh, PartitionSpec())), mesh


def trimmed(tree: PyTree, members: int) -> PyTree:
    return jax.tree.map(lambda x: x[:members], tree)
