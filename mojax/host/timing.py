"""How fast a trainer runs, and in how much memory."""

import resource
import statistics
import sys
import time
from typing import Any

import jax
from jax.sharding import Mesh

from mojax import settings
from mojax.host import ceiling, config, jobs, memory
from mojax.host.programs import Programs
from mojax.sharding import population_mesh
from mojax.training import Trainer


def bench(trainer: Trainer, seconds: float = 3, mesh: Mesh | None = None) -> dict[str, Any]:
    """Trains for about `seconds`, and returns the figures of `mojax bench`.

    Rates are of the median generation after the first, so learning, evaluation and the operators
    all count. An off-policy learner learns from its first step. On a CPU, memory is the whole
    process's peak.
    """
    if "random_steps" in settings.values(trainer):
        trainer = settings.override(trainer, {"random_steps": 0})
    mesh, start = population_mesh(mesh, trainer.members), time.perf_counter()
    programs = Programs(jobs.plan(trainer, 0, None, {}), mesh)
    memory.check_state(trainer, programs.shapes, mesh)
    memory.check_programs(trainer, programs.compile(), mesh)
    compile_seconds, state = time.perf_counter() - start, jax.block_until_ready(programs.init())
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        state = jax.block_until_ready(programs.step(state)[0])
        times.append(time.perf_counter() - start)
    peak, each = _peak_bytes(mesh), statistics.median(times[1:])
    flops = ceiling.generation_flops(trainer, programs.shapes) / each
    most = ceiling.ceiling(tuple(mesh.devices.flat), trainer.precision)
    iterations = trainer.members * trainer.iterations / each
    return {
        "method": trainer.method,
        "task": trainer.env.spec.name,
        "members": trainer.members,
        "devices": mesh.size,
        "device_kind": mesh.devices.flat[0].device_kind,
        "steps_per_second": trainer.generation_steps / each,
        "learned_steps_per_second": iterations * trainer.learner.iteration_steps,
        "updates_per_second": iterations * trainer.learner.iteration_updates,
        "compile_seconds": compile_seconds,
        "run_seconds": compile_seconds + trainer.generations * each,
        "peak_bytes": peak,
        "flops_per_second": flops,
        "ceiling_flops_per_second": most,
        "ceiling_share": flops / most,
        "config": config.describe(trainer, 0),
    }


def _peak_bytes(mesh: Mesh) -> int:
    if statistics := mesh.devices.flat[0].memory_stats():
        return statistics["peak_bytes_in_use"]
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
