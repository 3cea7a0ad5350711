"""A trainer's `init`, `step` and `finish`, compiled for one job or for a batch of them."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mojax.host.jobs import Job
from mojax.sharding import RUNS
from mojax.state import RunState, layout
from mojax.training import Result, Trainer
from mojax.types import PyTree


class Programs:
    """The three stages of `jobs`, which have a leading axis if the mesh has one for runs.

    Attributes:
        shapes: Of the state, with each array's sharding. Nothing is allocated to find them.
    """

    def __init__(self, jobs: Sequence[Job], mesh: Mesh) -> None:
        self._mesh, self._batched = mesh, RUNS in mesh.axis_names
        # The stages do not read these two, so an extended run finds its programs compiled.
        inputs = [
            (job.trainer.replace(steps=0, reference_point=()), np.array([0, job.seed], "uint32"))
            for job in jobs
        ]
        stacked = jax.tree.map(lambda *x: np.array(x, _dtype(x[0])), *inputs)
        together = stacked if self._batched else jax.tree.map(lambda x: x[0], stacked)
        self._settings, self._keys = jax.device_put(together, self._sharding(PartitionSpec()))
        self._stages: dict[Callable, Any] = {}
        self.shapes = self._with_shardings(
            _staged(Trainer.init, mesh).eval_shape(self._settings, self._keys), self._sharding
        )

    def compile(self, meanwhile: Callable[[], object] = lambda: None) -> list[jax.stages.Compiled]:
        """Compiling leaves Python's lock free, so tracing and `meanwhile` overlap it."""
        arguments = {
            Trainer.step: self.shapes,
            Trainer.init: self._keys,
            Trainer.finish: self.shapes,
        }
        with ThreadPoolExecutor() as pool:
            futures = {
                stage: pool.submit(_staged(stage, self._mesh).lower(self._settings, x).compile)
                for stage, x in arguments.items()
            }
            meanwhile()
        self._stages = {stage: future.result() for stage, future in futures.items()}
        return list(self._stages.values())

    def init(self) -> RunState:
        return self._placed(self._stages[Trainer.init](self._settings, self._keys))

    def step(self, state: RunState) -> tuple[RunState, PyTree]:
        state, metrics = self._stages[Trainer.step](self._settings, state)
        return self._placed(state), jax.device_get(metrics)

    def finish(self, state: RunState) -> Result:
        return jax.block_until_ready(self._stages[Trainer.finish](self._settings, state))

    @property
    def job_shapes(self) -> RunState:
        """Like `shapes`, for one job."""
        if not self._batched:
            return self.shapes
        one = jax.eval_shape(_take, self.shapes, 0)
        return self._with_shardings(one, functools.partial(NamedSharding, self._mesh))

    def take(self, state: RunState, job: int) -> RunState:
        return _take(state, job) if self._batched else state

    def join(self, states: Sequence[RunState]) -> RunState:
        return self._placed(_stack(states) if self._batched else states[0])

    def _placed(self, state: RunState) -> RunState:
        return jax.device_put(state, jax.tree.map(lambda x: x.sharding, self.shapes))

    def _sharding(self, spec: PartitionSpec) -> NamedSharding:
        return NamedSharding(self._mesh, PartitionSpec(RUNS, *spec) if self._batched else spec)

    def _with_shardings(self, state: RunState, sharding: Callable) -> RunState:
        def describe(x: Any, spec: PartitionSpec) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding(spec))

        return jax.tree.map(describe, state, layout(state, self._mesh))


def _staged(stage: Callable, mesh: Mesh) -> Any:
    """On a CPU, LLVM's later passes would take a quarter of the compiling, and gain nothing."""
    on_cpu = mesh.devices.flat[0].platform == "cpu"
    return _jitted(stage, mesh, on_cpu and not jax.config.read("jax_disable_most_optimizations"))


@functools.cache
def _jitted(stage: Callable, mesh: Mesh, lighter: bool) -> Any:
    def function(trainer: Trainer, argument: PyTree) -> PyTree:
        return stage(trainer, argument, mesh=mesh)

    batched = jax.vmap(function, spmd_axis_name=RUNS) if RUNS in mesh.axis_names else function
    options: Any = {"compiler_options": {"xla_backend_optimization_level": 1}} if lighter else {}
    whole = NamedSharding(mesh, PartitionSpec())  # what every host must be able to read
    if stage is Trainer.step:
        return jax.jit(batched, donate_argnums=1, out_shardings=(None, whole), **options)
    return jax.jit(batched, out_shardings=whole if stage is Trainer.finish else None, **options)


def _dtype(leaf: Any) -> np.dtype:
    return np.dtype("float32") if isinstance(leaf, float) else jnp.result_type(leaf)


@jax.jit
def _take(state: RunState, job: int) -> RunState:
    return jax.tree.map(lambda x: x[job], state)


@jax.jit
def _stack(states: Sequence[RunState]) -> RunState:
    return jax.tree.map(lambda *x: jnp.stack(x), *states)
