"""The host loop: compile, train a generation at a time, show progress and save."""

import contextlib
import numbers
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mojax.host import records, storage
from mojax.host.progress import Progress
from mojax.host.reference import with_reference_point
from mojax.sharding import population_mesh
from mojax.training import Metrics, Result, Trainer
from mojax.types import InputError, PyTree, TrainingError


def run(
    trainer: Trainer,
    seed: int = 0,
    out: storage.Directory | None = None,
    *,
    seeds: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Result:
    """Trains as `mojax.train` does, shows progress and writes a run directory.

    On SIGINT or SIGTERM it ends the generation, saves the front so far and then passes the signal
    on. A second signal is passed on at once.

    Args:
        trainer: From `mojax.make`.
        seed: Gives the same run as `jax.random.key(seed)` does in `mojax.train`.
        out: Where to save. A directory that already holds a run is refused.
        seeds: Trains this many seeds from `seed` on, in one program. The result then has a leading
            axis, and each is saved in `out/seed-N`.
        mesh: The devices to split the population over. By default, all that are present.
        progress: Whether to report on stderr.
    """
    started, mesh = time.perf_counter(), population_mesh(mesh, trainer.members)
    numbered = _seed_numbers(seed, seeds)
    batch = () if seeds is None else (seeds,)
    paths = [] if out is None else storage.reserve(Path(out), numbered if batch else None)
    total = trainer.generations * trainer.generation_steps

    with Progress(total, progress) as shown, contextlib.ExitStack() as stack:
        shown.say(_introduction(trainer, total, mesh))
        trainer = with_reference_point(trainer)
        key_data = np.array([divmod(number, 2**32) for number in numbered], "uint32")
        state, step, finish = _compile(trainer, key_data.reshape(*batch, 2), mesh)
        compiled = time.perf_counter()

        writers = [
            storage.RunWriter(path, trainer, number, mesh.devices.flat)
            for path, number in zip(paths, numbered, strict=False)
        ]
        signals = stack.enter_context(_deferred_signals())
        stack.enter_context(_marking_failure(writers))
        history: list[Metrics] = []
        while len(history) < trainer.generations and not (signals and history):
            state, metrics = step(state)
            metrics = jax.device_get(metrics)
            trained = time.perf_counter()
            history.append(metrics | {"seconds": np.full(batch, trained - started, "float32")})
            lines = [
                records.generation(trainer, one) for one in storage.unbatch(history[-1], batch)
            ]
            for writer, line in zip(writers, lines, strict=False):
                writer.log(line)
            volume = float(np.mean([line["hypervolume"] for line in lines]))
            shown.update(lines[0]["steps"], trained - compiled, volume)

        stacked = jax.tree.map(lambda *rows: np.stack(rows, axis=len(batch)), *history)
        result = jax.block_until_ready(finish(state)).replace(metrics=stacked)
        seconds = {
            "compile_seconds": compiled - started,
            "train_seconds": trained - compiled,
            "final_seconds": time.perf_counter() - trained,
        }
        runs = storage.unbatch(result, batch)
        for writer, one in zip(writers, runs, strict=False):
            writer.finish(one, **seconds)
        for number, one in zip(numbered, runs, strict=True):
            shown.say(_conclusion(number, one))
        if out is not None:
            shown.say(f"saved in {out}")
    if not np.asarray(result.valid).any(axis=-1).all():
        raise TrainingError(
            "there is no front: every policy met a non-finite observation, reward or action"
        )
    return result


def _seed_numbers(seed: int, seeds: int | None) -> list[int]:
    count = 1 if seeds is None else seeds
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or not 1 <= count <= 4096:
        raise InputError(f"seeds must be a whole number from 1 to 4096, got {seeds!r}")
    # Beyond 32 bits, what `jax.random.key` makes of a seed depends on JAX's settings.
    if (
        isinstance(seed, bool)
        or not isinstance(seed, numbers.Integral)
        or not 0 <= seed <= 2**32 - count
    ):
        raise InputError(f"seed must be a whole number from 0 to {2**32 - count}, got {seed!r}")
    return list(range(seed, seed + count))


def _compile(
    trainer: Trainer, key_data: np.ndarray, mesh: Mesh
) -> tuple[PyTree, Callable, Callable]:
    """Returns the first state, and `step` and `finish` compiled for it.

    Tracing holds Python's lock and compiling does not, so each program compiles while the next is
    being traced.
    """
    whole = NamedSharding(mesh, PartitionSpec())
    settings, key_data = jax.device_put((trainer, key_data), whole)

    def lower(method: Callable, argument: PyTree, **options: Any) -> jax.stages.Lowered:
        def function(trainer: Trainer, argument: PyTree) -> PyTree:
            return method(trainer, argument, mesh=mesh)

        batched = jax.vmap(function, (None, 0)) if key_data.ndim > 1 else function
        return jax.jit(batched, **options).lower(settings, argument)

    with ThreadPoolExecutor() as pool:
        init = lower(Trainer.init, key_data).compile()
        state = init(settings, key_data)
        step = pool.submit(lower(Trainer.step, state, donate_argnums=1).compile)
        finish = pool.submit(lower(Trainer.finish, state).compile)
    return (
        jax.block_until_ready(state),
        lambda state: step.result()(settings, state),
        lambda state: finish.result()(settings, state),
    )


@contextlib.contextmanager
def _deferred_signals() -> Iterator[list[int]]:
    """Holds back the first SIGINT or SIGTERM until the block ends. Yields a list that holds it."""
    received: list[int] = []
    # Only the main thread can handle signals, and one that is ignored stays so.
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers = {n: h for n, h in handlers.items() if in_main and h not in (signal.SIG_IGN, None)}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        received.append(number)
        restore()

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])


@contextlib.contextmanager
def _marking_failure(writers: Sequence[storage.RunWriter]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        for writer in writers:
            writer.abandon()
        raise


def _introduction(trainer: Trainer, steps: int, mesh: Mesh) -> str:
    members = f"{trainer.members} members" if trainer.members > 1 else "one agent"
    devices = f"{mesh.size} x {mesh.devices.flat[0].device_kind}"
    return (
        f"{trainer.method} on {trainer.env.spec.name}: {members}, "
        f"{steps:,} steps, devices: {devices}"
    )


def _conclusion(seed: int, result: Result) -> str:
    outcome = records.outcome(result)
    line = f"seed {seed} {outcome['status']}"
    if outcome["points"]:
        line += f": {outcome['points']} points, hypervolume {outcome['hypervolume']:,.7g}"
        line += f" from {result.trainer.reference_point}"
    if failed := np.mean(result.metrics.get("failed_steps", 0)):
        line += (
            f"; {100 * failed:.2g}% of training steps were non-finite and restarted their episode"
        )
    return line
