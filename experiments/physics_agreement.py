"""How closely one step of `mujoco` and `mjx` physics follows Gymnasium's, along trained gaits.

    python experiments/physics_agreement.py OUT [--tasks hopper-2d ant-2d] [--steps 200000]

Each robot is trained briefly and saved under OUT, unless it is there already. Its fastest policy
then plays in Gymnasium, and both simulators repeat each step from Gymnasium's state.
"""

import argparse
from pathlib import Path

import gymnasium
import jax
import numpy as np

import mojax
import mojax_envs

ORIGINALS = {
    "hopper-2d": "Hopper-v5",
    "halfcheetah-2d": "HalfCheetah-v5",
    "walker-2d": "Walker2d-v5",
    "ant-2d": "Ant-v5",
}


def gait(task: str, policy: mojax.Policy, steps: int = 500) -> list[np.ndarray]:
    """Gymnasium's positions, velocities and actions, and what came of them."""
    env, act, rows = gymnasium.make(ORIGINALS[task]).unwrapped, policy.point(-1), []
    observation = env.reset(seed=0)[0]
    for _ in range(steps):
        state = env.data.qpos.astype("float32"), env.data.qvel.astype("float32")
        env.set_state(*state)
        action = np.asarray(act(observation))
        observation, _, terminated, _, info = env.step(action)
        rows.append((*state, action, observation, terminated, info["x_velocity"]))
        if terminated:
            observation = env.reset()[0]
    return [np.stack(column) for column in zip(*rows, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", default=ORIGINALS)
    parser.add_argument("--steps", type=int, default=200_000)
    flags, key = parser.parse_args(), jax.random.key(0)

    for task in flags.tasks:
        if not (path := flags.out / task).exists():
            brief = {"final_preferences": 4, "final_episodes": 2, "archive_size": 0}
            env = mojax_envs.make(task, physics="mujoco")
            trainer = mojax.make("mo-sac", env, steps=flags.steps, **brief)
            mojax.run(trainer, out=path, progress=False)
        position, velocity, action, observation, terminated, speed = gait(task, mojax.load(path))
        for physics in ("mujoco", "mjx"):
            env = mojax_envs.make(task, physics=physics)
            state = jax.vmap(env.reset)(jax.random.split(key, len(action)))[0]
            state = state._replace(position=position, velocity=velocity)
            ours = jax.jit(jax.vmap(env.step, (None, 0, 0)))(key, state, action)[1]
            errors = np.abs(ours.observation - observation).max(axis=1)
            print(
                f"{task:15}{physics:7} at {speed.mean():4.1f} m/s: error {np.median(errors):.0e} "
                f"median, {np.percentile(errors, 99):.0e} at 99%, {errors.max():.0e} worst; "
                f"{(ours.terminated != terminated).sum()} ends differ",
                flush=True,
            )


if __name__ == "__main__":
    main()
