"""How closely each port follows MO-Gymnasium's original, under policies trained here.

    python experiments/agreement.py OUT [--tasks minecart-v0 mo-hopper-v5] [--steps 3e6] [--mjx]

Each task is trained and saved under OUT, unless it is there already. Then:

- A task without chance repeats the original's actions from the original's start.
- A robot repeats each step from the original's state, since contacts make any rounding grow.
- Any other task plays the same policies in both, and their mean returns are compared.
"""

import argparse
from pathlib import Path

import gymnasium
import jax
import mo_gymnasium
import numpy as np

import mojax
import mojax_envs

KEY = jax.random.key(0)
ORIGINALS = {name: name for name in mojax_envs.TASKS if name[-3:-1] == "-v"}
ORIGINALS["lunar-lander"] = "mo-lunar-lander-continuous-v3"
CHANCE = "resource", "minecart", "mo-lunar", "lunar"


def episode(original: gymnasium.Env, act: object, seed: int, limit: int) -> list[np.ndarray]:
    """The observations before and after each step, the actions, the rewards and the ends."""
    observation, rows = original.reset(seed=seed)[0], []
    while len(rows) < limit and not (rows and rows[-1][-1]):
        action = np.asarray(act(observation))
        after, reward, terminated, *_ = original.step(action if action.ndim else int(action))
        rows.append((observation, after, action, reward, terminated))
        observation = after
    return [np.stack(column) for column in zip(*rows, strict=True)]


def step_for_step(env: mojax.Task, original: gymnasium.Env, policy: mojax.Policy) -> str:
    step, errors = jax.jit(env.step), []
    for point in range(len(policy.front.returns)):
        before, *rest = episode(original, policy.point(point), point, env.spec.horizon)
        state = before[0]  # these tasks observe their whole state
        for after, action, reward, terminated in zip(*rest, strict=True):
            state, ours = step(KEY, state, action)
            errors.append(np.abs(np.hstack(ours[:3]) - [*after, *reward, terminated]).max())
    return f"{len(errors)} steps, worst error {max(errors):.0e}"


def step_by_step(env: mojax.Task, original: gymnasium.Env, policy: mojax.Policy) -> str:
    robot, blank, states = original.unwrapped, env.reset(KEY)[0], []
    fastest = policy.point(-1)

    def act(observation: np.ndarray) -> np.ndarray:
        position, velocity = robot.data.qpos.astype("float32"), robot.data.qvel.astype("float32")
        robot.set_state(position, velocity)
        place = np.float32([position[0], 0] if blank.contacts is None else position[:2])
        states.append(blank._replace(position=position, velocity=velocity, place=place))
        return fastest(observation)

    _, after, action, reward, terminated = episode(robot, act, 0, env.spec.horizon)
    state = jax.tree.map(lambda *parts: np.stack(parts), *states)
    ours = jax.jit(jax.vmap(env.step, (None, 0, 0)))(KEY, state, action)[1]
    errors = np.abs(ours.observation - after).max(), np.abs(ours.reward - reward).max()
    return (
        f"{len(after)} steps at a mean reward of {reward[:, 0].mean():.1f}, worst error "
        f"{errors[0]:.0e} observed and {errors[1]:.0e} earned; "
        f"{(ours.terminated != terminated).sum()} ends differ"
    )


def in_distribution(env: mojax.Task, original: gymnasium.Env, policy: mojax.Policy) -> str:
    spec, scores, lines = env.spec, mojax.evaluate(KEY, policy, env, 2000), [""]
    for point in sorted({0, len(scores.valid) // 2, len(scores.valid) - 1}):
        act = policy.point(point)
        rewards = [episode(original, act, seed, spec.horizon)[3] for seed in range(200)]
        totals = np.array([spec.return_discount ** np.arange(len(r)) @ r for r in rewards])
        if spec.name == "lunar-lander":
            theirs = (totals[:, 0] > 0).mean(), (totals[:, 2:] @ [0.6, 0.06]).mean()
            ours = scores.info["landed"][point], scores.info["fuel_penalty"][point]
            lines.append(
                "landed {:.3f} on fuel {:.1f}; in Box2D {:.3f} on {:.1f}".format(*ours, *theirs)
            )
            continue
        error = np.hypot(totals.std(axis=0) / len(totals) ** 0.5, scores.standard_errors[point])
        gap = np.abs(totals.mean(axis=0) - scores.returns[point]) / (error + 1e-5)
        lines.append(
            f"{np.asarray(scores.returns[point])} against {totals.mean(axis=0)}: "
            f"{gap.max():.1f} standard errors at most"
        )
    return "\n    ".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", default=ORIGINALS)
    parser.add_argument("--method", default="assimilation")
    parser.add_argument("--steps", type=float, default=3e6)
    parser.add_argument("--mjx", action="store_true", help="also try the robots in MJX")
    flags = parser.parse_args()
    np.set_printoptions(precision=2, suppress=True)
    gymnasium.logger.min_level = gymnasium.logger.ERROR

    for task in flags.tasks:
        envs = [mojax_envs.make(task)]
        if not (path := flags.out / task).exists():
            brief = {"members": 2, "final_episodes": 2, "archive_size": 4}
            trainer = mojax.make(flags.method, envs[0], steps=flags.steps, **brief)
            mojax.run(trainer, out=path, progress=False)
        compare = in_distribution if task.startswith(CHANCE) else step_for_step
        if task.endswith("-v5"):
            compare = step_by_step
            envs += [mojax_envs.make(task, physics="mjx")] if flags.mjx else []
        for env in envs:
            verdict = compare(env, mo_gymnasium.make(ORIGINALS[task]), mojax.load(path))
            print(task, *env.spec.options.values(), verdict, flush=True)


if __name__ == "__main__":
    main()
