"""Three tasks on Gymnasium's lunar lander (by Oleg Klimov): its engines, sensors and score."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from mojax.types import Box, Discrete, Key, Spec, Task, Timestep
from mojax_envs import lander_physics, sketches
from mojax_envs.lander_physics import HEIGHT, PAD, SECONDS, WIDTH, Lander

_MAIN_POWER, _SIDE_POWER = 13.0, 0.6
_LEG_DROP = 0.6
_PARTS = "landing", "shaping", "main_fuel", "side_fuel"


class Score(NamedTuple):
    """One step's score, in MO-Gymnasium's four parts.

    Attributes:
        landing: 100 on coming to rest, and -100 on crashing or leaving the screen.
        shaping: The gain from being nearer the pad, slower, more level and on more legs.
        main_fuel, side_fuel: Minus each engine's throttle, which is 0 or from 0.5 to 1.
    """

    landing: Array
    shaping: Array
    main_fuel: Array
    side_fuel: Array

    @property
    def fuel(self) -> Array:
        """As Kim, Park and Ahn charge it: 0.3 and 0.03 at half throttle."""
        return 0.6 * self.main_fuel + 0.06 * self.side_fuel


def lunar_lander(engine_noise: bool = True) -> Task:
    """Land on the moon within 300 steps: fuel against time, as in the assimilation paper."""

    def reward(score: Score) -> list[Array]:
        return [score.landing + score.shaping + cost for cost in (score.fuel, -0.1)]

    return _task(
        Box(-1, 1, (2,)),
        reward,
        lambda score: {"fuel_penalty": score.fuel, "time_penalty": -0.1},
        engine_noise,
        objectives=("energy", "time"),
        horizon=300,
        reference_point=(-100, -100),
        members=51,
    )


def mo_lunar_lander(engine_noise: bool = True) -> Task:
    """Land with four buttons: the outcome, the approach and each engine's fuel."""
    return _port(Discrete(4), engine_noise, (-101, -1001, -101, -101))


def mo_lunar_lander_continuous(engine_noise: bool = True) -> Task:
    """Land with two throttles: the outcome, the approach and each engine's fuel."""
    return _port(Box(-1, 1, (2,)), engine_noise, (-110, -400, -100, -100))


def _port(actions: Box | Discrete, engine_noise: bool, reference_point: Sequence[int]) -> Task:
    facts = {"objectives": _PARTS, "horizon": 1000, "return_discount": 0.99}
    return _task(
        actions, list, lambda _: {}, engine_noise, reference_point=reference_point, **facts
    )


def _task(
    actions: Box | Discrete,
    reward: Callable[[Score], list[Array]],
    figures: Callable[[Score], dict[str, Any]],
    engine_noise: bool,
    **facts: Any,
) -> Task:
    @jax.jit
    def reset(key: Key) -> tuple[tuple[Lander, Array], Array]:
        lander = lander_physics.start(key)
        observation = _observe(lander)
        return (lander, _potential(observation)), observation

    @jax.jit
    def step(key: Key, state: tuple[Lander, Array], action: Array) -> tuple[Any, Timestep]:
        main, side = _throttles(actions, action)
        # One draw of 32 bits is plenty for both ways that the exhaust scatters.
        bits = jax.random.bits(key, (), "uint32")
        scatter = [engine_noise * (half / 0xFFFF * 2 - 1) / 30 for half in divmod(bits, 0x10000)]
        lander = lander_physics.advance(_fired(state[0], main, side, *scatter))
        observation = _observe(lander)
        potential, lost = _potential(observation), lander.crashed | (jnp.abs(observation[0]) >= 1)
        landing = jnp.where(lander.at_rest, 100, -100 * lost)
        score = Score(landing, potential - state[1], -main, -jnp.abs(side))
        info = {"landed": lander.at_rest, **figures(score)}
        timestep = Timestep(observation, jnp.array(reward(score), "float32"), landing != 0, info)
        return (lander, potential), timestep

    spec = Spec(observation_shape=(8,), action_space=actions, draw=sketches.lander, **facts)
    return Task(spec, reset, step)


def _throttles(actions: Box | Discrete, action: Array) -> tuple[Array, Array]:
    """The main engine's, and the side engines' with a sign. Each is off, or at least half on."""
    if isinstance(actions, Discrete):
        return jnp.float32(action == 2), jnp.float32(action == 3) - (action == 1)
    main, side = jnp.clip(jnp.asarray(action, "float32"), -1, 1)
    return jnp.where(main > 0, (main + 1) / 2, 0), jnp.where(jnp.abs(side) > 0.5, side, 0)


def _fired(lander: Lander, main: Array, side: Array, along: Array, across: Array) -> Lander:
    """Each engine pushes against its exhaust, which leaves `along` and `across` off its aim."""
    sin, cos = jnp.sin(lander.place.angle), jnp.cos(lander.place.angle)

    def exhaust(down: Array, left: Array) -> tuple[Array, Array]:
        return sin * down - cos * left, -cos * down - sin * left

    x, y = exhaust(4 / 30 + 2 * along, across)
    lander = lander.struck((-_MAIN_POWER * main * x, -_MAIN_POWER * main * y), at=(x, y))
    x, y = exhaust(along, 3 * across + jnp.sign(side) * 12 / 30)
    power, nozzle = _SIDE_POWER * jnp.abs(side), (x - sin * 17 / 30, y + cos * 14 / 30)
    return lander.struck((-power * x, -power * y), at=nozzle)


def _observe(lander: Lander) -> Array:
    (x, y), (speed_x, speed_y) = lander.origin, lander.hull_velocity
    place = x / (WIDTH / 2) - 1, (y - PAD - _LEG_DROP) / (HEIGHT / 2)
    speeds = speed_x * WIDTH / 2 * SECONDS, speed_y * HEIGHT / 2 * SECONDS
    turn = lander.place.angle, 20 * SECONDS * lander.velocity.angle
    return jnp.array([*place, *speeds, *turn, *(leg.touching for leg in lander.legs)], "float32")


def _potential(observation: Array) -> Array:
    x, y, speed_x, speed_y, angle, _, right, left = observation
    flaws = jnp.sqrt(x**2 + y**2) + jnp.sqrt(speed_x**2 + speed_y**2) + jnp.abs(angle)
    return 10 * (right + left) - 100 * flaws
