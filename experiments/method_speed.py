"""Every method's speed on a small and on a large task, with 2 and with 6 objectives.

    python experiments/method_speed.py [--methods envelope] [--sizes small] [--objectives 6]

The tasks cost next to nothing, so the time is the method's own. Settings are the defaults.
Run it with nothing else on the machine.
"""

import argparse
import itertools

import jax
import jax.numpy as jnp
import joblib
import numpy as np

import mojax

# Observed numbers, actions or their components, and the horizon.
SIZES = {"small": (4, 2, 100), "large": (128, 16, 1000)}


def drift(size: str, objectives: int, discrete: bool) -> mojax.Task:
    """Actions push a point about, and each objective wants it somewhere else."""
    width, actions, horizon = SIZES[size]
    random = np.random.default_rng(0)
    pushes, goals = (
        random.normal(size=(n, width)).astype("float32") for n in (actions, objectives)
    )

    def reset(key: jax.Array) -> tuple[jax.Array, jax.Array]:
        state = jax.random.uniform(key, (width,))
        return state, state

    def step(
        key: jax.Array, state: jax.Array, action: jax.Array
    ) -> tuple[jax.Array, mojax.Timestep]:
        state = 0.9 * state + 0.1 * (jnp.asarray(pushes)[action] if discrete else action @ pushes)
        return state, mojax.Timestep(state, goals @ state / width, False)

    spec = mojax.Spec(
        objectives=tuple("abcdef"[:objectives]),
        observation_shape=(width,),
        action_space=mojax.Discrete(actions) if discrete else mojax.Box(-1, 1, (actions,)),
        horizon=horizon,
    )
    return mojax.Task(spec, reset, step)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--methods", nargs="+", default=mojax.METHODS)
    parser.add_argument("--sizes", nargs="+", default=SIZES)
    parser.add_argument("--objectives", nargs="+", type=int, default=[2, 6])
    flags = parser.parse_args()
    jax.config.update("jax_num_cpu_devices", joblib.cpu_count())
    for method, size, objectives in itertools.product(flags.methods, flags.sizes, flags.objectives):
        env = drift(size, objectives, discrete=method == "envelope")
        if mojax.METHODS[method].handles(env.spec):
            row = mojax.bench(mojax.make(method, env), seconds=0.3)
            print(
                "{method:20} {0:6} {1} {steps_per_second:10,.0f} steps/s "
                "{updates_per_second:7,.0f} updates/s {ceiling_share:4.0%} of the ceiling, "
                "compile {compile_seconds:3.0f} s, "
                "whole run {run_seconds:4.0f} s".format(size, objectives, **row),
                flush=True,
            )
            jax.clear_caches()  # dozens of programs would use up the process's memory mappings


if __name__ == "__main__":
    main()
