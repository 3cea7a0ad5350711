"""Minecart (Abels et al., ICML 2019), with MO-Gymnasium's rules and its map of mines."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from mojax.types import Discrete, Key, Spec, Task, Timestep
from mojax_envs import sketches

_MINE, _LEFT, _RIGHT, _ACCELERATE, _BRAKE, _WAIT = range(6)
_MINES = np.array([[0.16, 0.84], [0.5, 0.84], [0.84, 0.84], [0.84, 0.5], [0.84, 0.16]], "float32")
_YIELDS = np.array([[0.2, 0], [0.15, 0.1], [0.2, 0.2], [0.1, 0.15], [0, 0.2]], "float32")
_YIELD_SPREAD, _CAPACITY = 0.05, 1.5
_MINE_RADIUS, _BASE_RADIUS = 0.14, 0.15
_FRAMES = 4  # for each action; the figures below are for one frame
_TURN, _ACCELERATION, _LEAST_SPEED = 10, 0.0075, 0.001
_IDLE_FUEL, _MINING_FUEL, _ACCELERATING_FUEL = 0.005, 0.05, 0.025


class Cart(NamedTuple):
    """In the unit square, whose corner at the origin is the base. `heading` is in degrees."""

    x: Array
    y: Array
    speed: Array
    heading: Array
    ores: Array
    departed: Array
    home: Array


def minecart() -> Task:
    """Drive to a mine, dig and come home: two kinds of ore against fuel."""

    def reset(key: Key) -> tuple[Cart, Array]:
        zero, no = jnp.float32(0), jnp.bool(False)
        cart = Cart(zero, zero, zero, jnp.int32(45), jnp.zeros(2, "float32"), no, no)
        return cart, _observe(cart)

    @jax.jit
    def step(key: Key, cart: Cart, action: Array) -> tuple[Cart, Timestep]:
        def frame(carry: tuple[Cart, Array], luck: Array) -> tuple[tuple[Cart, Array], None]:
            # The controls still work for one frame after the cart is home, but it stays put.
            cart, over = carry
            steered = _controlled(cart, jnp.where(over, _WAIT, action), luck)
            after = jax.tree.map(lambda a, b: jnp.where(cart.home, a, b), steered, _rolled(steered))
            return (after, cart.home), None

        luck = jax.random.normal(key, (_FRAMES, 2), "float32")
        (cart, _), _ = jax.lax.scan(frame, (cart, jnp.bool(False)), luck)
        fuel = _MINING_FUEL * (action == _MINE) + _ACCELERATING_FUEL * (action == _ACCELERATE)
        reward = jnp.append(cart.home * cart.ores, -_FRAMES * (_IDLE_FUEL + fuel))
        cart = cart._replace(ores=~cart.home * cart.ores)
        return cart, Timestep(_observe(cart), reward, cart.home)

    spec = Spec(
        objectives=("first_ore", "second_ore", "fuel"),
        observation_shape=(7,),
        action_space=Discrete(6),
        horizon=1000,
        reference_point=(-1, -1, -200),
        return_discount=0.98,
        draw=functools.partial(sketches.minecart, _MINES, _MINE_RADIUS, _BASE_RADIUS),
    )
    return Task(spec, reset, step)


def _controlled(cart: Cart, action: Array, luck: Array) -> Cart:
    turn = jnp.where(action == _RIGHT, _TURN, jnp.where(action == _LEFT, -_TURN, 0))
    speed = jnp.minimum(cart.speed + _ACCELERATION * (action == _ACCELERATE), 1)
    # The mines do not overlap, so at most one is in reach.
    near = [(cart.x - x) ** 2 + (cart.y - y) ** 2 <= _MINE_RADIUS**2 for x, y in _MINES]
    digging = (action == _MINE) & (cart.speed < _LEAST_SPEED) & jnp.stack(near).any()
    mean = sum(is_near * ores for is_near, ores in zip(near, _YIELDS, strict=True))
    dug, room = jnp.maximum(mean + _YIELD_SPREAD * luck, 0), _CAPACITY - cart.ores.sum()
    dug *= jnp.where(dug.sum() > room, jnp.maximum(room, 0) / (dug.sum() + 1e-12), 1)
    return cart._replace(
        speed=jnp.where(action == _BRAKE, 0, speed),
        heading=(cart.heading + turn).astype("int32") % 360,
        ores=cart.ores + digging * dug,
    )


def _rolled(cart: Cart) -> Cart:
    """One frame on. A wall takes the speed that goes into it, and turns the cart along it."""
    moving, angle = cart.speed >= _LEAST_SPEED, _radians(cart)
    dx, dy = moving * cart.speed * jnp.cos(angle), moving * cart.speed * jnp.sin(angle)

    def glance(across: Array, into: Array, along: Array, pace: Array) -> Array:
        pressing = jnp.int32((across == 1) & (into > 0)) - ((across == 0) & (into < 0))
        free = (along != 0) & (along != 1) & (jnp.abs(pace) > _LEAST_SPEED)
        return pressing * free * jnp.sign(pace).astype("int32")

    turn = glance(cart.x, dx, cart.y, dy) - glance(cart.y, dy, cart.x, dx)
    # A cart that retraces its way to a wall arrives exactly, whatever the rounding.
    x, y = (
        jnp.where(z < 5e-7, 0, jnp.where(z > 1 - 5e-7, 1, z)) for z in (cart.x + dx, cart.y + dy)
    )
    moved = jnp.clip(dx, -cart.x, 1 - cart.x) ** 2 + jnp.clip(dy, -cart.y, 1 - cart.y) ** 2
    speed, at_base = jnp.where(moving, jnp.sqrt(moved), cart.speed), x**2 + y**2 < _BASE_RADIUS**2
    heading = cart.heading + _TURN * turn
    return Cart(x, y, speed, heading, cart.ores, cart.departed | ~at_base, cart.departed & at_base)


def _observe(cart: Cart) -> Array:
    angle = _radians(cart)
    return jnp.stack(
        [cart.x, cart.y, cart.speed, jnp.sin(angle), jnp.cos(angle), *(cart.ores / _CAPACITY)]
    )


def _radians(cart: Cart) -> Array:
    return jnp.radians(cart.heading.astype("float32"))
