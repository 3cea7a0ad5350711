"""Environment steps per second of a training population, beside the machine's matmul ceiling.

    python experiments/throughput.py [--task pendulum] [--members 16] [--cpu-devices 2]

Steps are timed over whole generations, so learning, evaluation and assimilation are included.
Compiling is timed apart. Run it with nothing else on the machine.
"""

import argparse
import itertools
import math
import statistics
import time

import jax
import jax.numpy as jnp
import joblib

import mojax
import mojax_envs


def matmul_ceiling(size: int = 2048, repeats: int = 10) -> float:
    """The best FLOP/s of a large float32 product, with one running on each device at once."""
    matrices = [jax.device_put(jnp.ones((size, size)), device) for device in jax.devices()]
    multiply, best = jax.jit(jnp.matmul), math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        jax.block_until_ready([multiply(matrix, matrix) for matrix in matrices])
        best = min(best, time.perf_counter() - start)
    return len(matrices) * 2 * size**3 / best


def generation_flops(trainer: mojax.Trainer) -> int:
    """The matmul FLOPs that a generation's learning needs. Evaluation's are left out."""
    spec, learner = trainer.env.spec, trainer.learner
    inputs = learner.actor(spec).feature_count

    def forward(outputs: int) -> int:
        sizes = (inputs, *learner.hidden_sizes, outputs)
        return sum(2 * rows * columns for rows, columns in itertools.pairwise(sizes))

    # One pass to act or to value a step, then a forward and two backward products in each epoch.
    passes = 1 + 3 * learner.epochs
    each_step = passes * (forward(spec.action_space.size) + forward(len(spec.objectives)))
    return each_step * trainer.members * trainer.iterations * learner.iteration_steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--task", default="pendulum")
    parser.add_argument("--preset", default="default")
    parser.add_argument("--members", type=int, default=16)
    parser.add_argument("--generations", type=int, default=20)
    parser.add_argument("--cpu-devices", type=int, default=joblib.cpu_count())
    flags = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", flags.cpu_devices)

    env = mojax_envs.make(flags.task)
    trainer = mojax.make("assimilation", env, preset=flags.preset, members=flags.members)
    start = time.perf_counter()
    state = jax.block_until_ready(trainer.init(jax.random.key(0)))
    step = mojax.Trainer.step.lower(trainer, state).compile()
    compile_seconds = time.perf_counter() - start

    times = []
    for _ in range(flags.generations):
        start = time.perf_counter()
        state, _ = jax.block_until_ready(step(trainer, state))
        times.append(time.perf_counter() - start)

    learner, seconds, ceiling = trainer.learner, statistics.median(times), matmul_ceiling()
    learning_steps = trainer.members * trainer.iterations * learner.iteration_steps
    flops = generation_flops(trainer) / seconds
    print(
        f"{flags.task}, {trainer.members} members, {learner.hidden_sizes}, {learner.epochs} epochs"
    )
    print(f"devices          {jax.device_count()} x {jax.devices()[0].device_kind}")
    print(f"compile          {compile_seconds:.1f} s")
    print(f"steps/s          {trainer.generation_steps / seconds:,.0f} (median generation)")
    print(f"  learned from   {learning_steps / seconds:,.0f}")
    print(f"matmuls          {flops / 1e9:.0f} GFLOP/s, {flops / ceiling:.0%} of the ceiling")
    print(f"matmul ceiling   {ceiling / 1e9:.0f} GFLOP/s")


if __name__ == "__main__":
    main()
