"""Everything that changes during a run, its random streams, and how it lies on the devices."""

import enum
import functools

import jax
from flax import struct
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Int, UInt32

from mojax.archive import Archive
from mojax.population import Population
from mojax.sharding import MEMBERS
from mojax.types import Key, PyTree


class Stream(enum.IntEnum):
    """The independent random streams of a run."""

    INIT, GENERATIONS, SELECTION, FINAL = range(4)


class RunState(struct.PyTreeNode):
    """Everything that changes during a run.

    Attributes:
        seed: The data of the run's key. Each generation folds its own number into it, so the random
            stream does not depend on how the run is driven.
        generation: How many generations have finished.
        population: The members, without their workers.
        workers: Those, with copies at the end so that they split evenly over the devices.
        operators: Each operator's own state.
        archive: The best policies so far.
    """

    seed: UInt32[Array, "2"]
    generation: Int[Array, ""]
    population: Population
    workers: PyTree
    operators: tuple[PyTree, ...]
    archive: Archive

    def key(self, stream: Stream) -> Key:
        return stream_key(self.seed, stream)


def stream_key(seed: Array, stream: Stream) -> Key:
    return jax.random.fold_in(jax.random.wrap_key_data(seed, impl="threefry2x32"), stream)


def layout(state: RunState, mesh: Mesh) -> RunState:
    """How each array is split over `mesh`. Agents are copied whole unless they divide evenly."""
    even = state.population.parents.shape[-1] % mesh.shape[MEMBERS] == 0
    whole = jax.tree.map(lambda _: PartitionSpec(), state)
    split = jax.tree.map(lambda _: PartitionSpec(MEMBERS), state)
    population = whole.population.replace(members=(split if even else whole).population.members)
    return whole.replace(population=population, workers=split.workers)


def placed(state: RunState, mesh: Mesh) -> RunState:
    """Gives the state the same layout after every call, so that `step` compiles once."""
    if mesh.size == 1:
        return state
    shardings = jax.tree.map(functools.partial(NamedSharding, mesh), layout(state, mesh))
    return jax.lax.with_sharding_constraint(state, shardings)
