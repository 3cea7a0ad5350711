"""The lunar lander as a rigid body on two sprung legs, sized as Gymnasium's Box2D model.

The legs have 3% of the mass, so their mass is carried by the hull and they move without inertia.
A leg gives way once the ground turns it harder than its motor can hold, and the motor then slowly
straightens it. Contact is by impulses with Coulomb friction, solved by projected Gauss-Seidel from
the last step's solution. Units are metres, seconds and radians. Vectors are pairs of scalars, which
`vmap` turns into whole rows of work.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mojax.types import Key

SECONDS = 1 / 50
WIDTH, HEIGHT = 20.0, 40 / 3
PAD = HEIGHT / 4  # its height before the ground is smoothed

_GRAVITY, _FRICTION = 10.0, 0.02**0.5
_HULL = (17 / 30, -10 / 30), (17 / 30, 0.0), (14 / 30, 17 / 30)  # the corners of its right half
_LEG_CENTRE, _LEG_HALF = (20 / 30, -18 / 30), (2 / 30, 8 / 30)  # of the right leg, unbent
# Of hull and legs together. Heights are above the legs' pivot, which is the lander's origin.
_MASS, _INERTIA, _CENTRE, _HULL_CENTRE = 4.9589, 0.9215, 0.0888, 0.1013
_LEAST_BEND, _MOST_BEND, _MOTOR_TORQUE, _MOTOR_SPEED = 0.35, 0.85, 40.0, 0.3
_LEAST_LEVER = 0.2  # a foot nearer than this to below the pivot cannot bend its leg
_SKIN, _SLOP = 0.015, 0.005  # bodies rest this far apart, and touch when this much farther
_STILL_SPEED, _STILL_SPIN, _STILL_STEPS = 0.01, 0.035, 25
_SWEEPS = 4
# Box2D's first step pulls the legs onto their joints. Measured there, it leaves this bend, this
# lift, and this spin for each m/s sideways.
_FIRST_BEND, _FIRST_LIFT, _FIRST_SPIN = 0.492, 0.006, -0.1132
_SHOVE = 1000.0  # the greatest force along each axis during that step


class Motion(NamedTuple):
    """Of the centre of mass: a place, a velocity, or a push and its moment."""

    x: Any
    y: Any
    angle: Any

    def plus(self, amount: Any, other: "Motion") -> "Motion":
        return Motion(*(mine + amount * theirs for mine, theirs in zip(self, other, strict=True)))

    def pushed(self, impulse: Any, push: "Motion") -> "Motion":
        """This velocity after an impulse along `push`."""
        return self.plus(impulse, Motion(push.x / _MASS, push.y / _MASS, push.angle / _INERTIA))

    def along(self, push: "Motion") -> Array:
        """How fast this velocity moves the point that `push` acts on, in its direction."""
        return self.x * push.x + self.y * push.y + self.angle * push.angle


class Leg(NamedTuple):
    """How far it is bent, whether it touches, and the last normal and friction impulses on it."""

    bend: Array
    touching: Array
    load: Array
    drag: Array


class Lander(NamedTuple):
    """The whole world.

    Attributes:
        ground: The ground's height at every second metre.
        legs: The right one, then the left.
        still: For how many steps it has hardly moved.
        crashed: Whether the hull has touched the ground.
    """

    ground: Float[Array, "11"]
    place: Motion
    velocity: Motion
    legs: tuple[Leg, ...]
    still: Array
    crashed: Array

    @property
    def origin(self) -> tuple[Array, Array]:
        x, y, angle = self.place
        return x + _CENTRE * jnp.sin(angle), y - _CENTRE * jnp.cos(angle)

    @property
    def hull_velocity(self) -> tuple[Array, Array]:
        x, y = _turned(self.place.angle, 0, _HULL_CENTRE - _CENTRE)
        return self.velocity.x - self.velocity.angle * y, self.velocity.y + self.velocity.angle * x

    @property
    def at_rest(self) -> Array:
        return self.still >= _STILL_STEPS

    def struck(self, impulse: tuple[Any, Any], at: tuple[Any, Any]) -> "Lander":
        """After an impulse at a point, given along the world's axes from the origin."""
        return self._replace(velocity=self.velocity.pushed(1, _push(self, impulse, at)))


def start(key: Key) -> Lander:
    """A lander that has just been shoved in at the top, over fresh hills with a flat pad."""
    draws = jax.random.uniform(key, (14,), "float32")
    hills = (draws[:12] * HEIGHT / 2).at[3:8].set(PAD)
    ground = 0.33 * (jnp.roll(hills, 1) + hills + jnp.roll(hills, -1))[:11]
    x, y = (2 * draws[12:] - 1) * _SHOVE * SECONDS / _MASS
    velocity = Motion(x, y - _GRAVITY * SECONDS, _FIRST_SPIN * x)
    place = Motion(WIDTH / 2, HEIGHT + _CENTRE + _FIRST_LIFT, 0).plus(SECONDS, velocity)
    leg = Leg(jnp.float32(_FIRST_BEND), jnp.bool(False), jnp.float32(0), jnp.float32(0))
    return Lander(ground, place, velocity, (leg, leg), jnp.int32(0), leg.touching)


def advance(lander: Lander) -> Lander:
    """One step of gravity and ground contact."""
    ground, falling = _Ground.under(lander), lander.velocity.plus(SECONDS, Motion(0, -_GRAVITY, 0))
    feet = [_Foot.of(lander, ground, *pair) for pair in zip((1, -1), lander.legs, strict=True)]
    impulses = [(foot.down * foot.leg.load, foot.down * foot.leg.drag) for foot in feet]
    velocity = falling
    for foot, (load, drag) in zip(feet, impulses, strict=True):
        velocity = velocity.pushed(load, foot.normal).pushed(drag, foot.tangent)

    def sweep(_: int, solution: Any) -> Any:
        velocity, impulses = solution[0], []
        for foot, (load, drag) in zip(feet, solution[1], strict=True):
            velocity, load, drag = foot.resolve(velocity, load, drag)
            impulses.append((load, drag))
        return velocity, impulses

    velocity, impulses = jax.lax.fori_loop(0, _SWEEPS, sweep, (velocity, impulses))
    legs = tuple(foot.moved(velocity, *pair) for foot, pair in zip(feet, impulses, strict=True))
    still = jnp.hypot(velocity.x, velocity.y) < _STILL_SPEED
    still &= jnp.abs(velocity.angle) < _STILL_SPIN
    place = lander.place.plus(SECONDS, velocity)
    steps = jnp.where(still, lander.still + 1, 0)
    return _crash(lander._replace(place=place, velocity=velocity, legs=legs, still=steps))


def _crash(lander: Lander) -> Lander:
    """Stops a hull that has run into the ground, as of the moment that it met it.

    The episode is over by then, but the speed that is left counts in its last reward.
    """
    ground, (*_, angle), before = _Ground.under(lander), lander.place, lander.velocity
    corners = [_turned(angle, side * x, y) for side in (1, -1) for x, y in _HULL]
    contacts = []
    for x, y in corners:
        up = ground.up(x)
        contacts.append((_SKIN + _SLOP - (y - ground.height(x)) * up[1], *up, x, y))
    # A peak of the ground may also meet the hull's floor, between its corners.
    (half_width, floor), (x, y) = _HULL[0], _turned(-angle, ground.x, ground.y)
    depth = jnp.where((jnp.abs(x) < half_width) & (y < 0), _SKIN + _SLOP + y - floor, -1)
    contacts.append((depth, *_turned(angle, 0, 1), ground.x, ground.y))
    depth, up_x, up_y, *at = functools.reduce(lambda a, b: _where(a[0] > b[0], a, b), contacts)

    normal, tangent = _push(lander, (up_x, up_y), at), _push(lander, (up_y, -up_x), at)
    speed = jnp.maximum(-before.along(normal), 1e-6)
    grip = _FRICTION * speed / _mobility(normal)
    after = before.pushed(
        jnp.clip(-before.along(tangent) / _mobility(tangent), -grip, grip), tangent
    )
    after = after.pushed(jnp.maximum(-after.along(normal), 0) / _mobility(normal), normal)
    late = jnp.clip(depth / speed, 0, SECONDS)

    # If that swings a second corner into the ground, the hull lies flat and can only slide.
    change = after.plus(-1, before)
    depths = [d - late * change.along(_push(lander, (ux, uy), xy)) for d, ux, uy, *xy in contacts]
    flat = functools.reduce(jnp.maximum, depths) > _SKIN
    slide, braking = before.x * up_y - before.y * up_x, _FRICTION * speed
    slide -= jnp.clip(slide, -braking, braking)
    after = _where(flat, Motion(slide * up_y, -slide * up_x, 0), after)
    after = _where(depth > 0, after, before)
    place = lander.place.plus(late, after.plus(-1, before))
    return lander._replace(place=place, velocity=after, crashed=depth > 0)


class _Ground(NamedTuple):
    """The nearest corner of the ground, seen from the lander's origin, and the slopes beside it."""

    x: Array
    y: Array
    left: Array
    right: Array

    @classmethod
    def under(cls, lander: Lander) -> "_Ground":
        x, y = lander.origin
        index = jnp.round(x / 2).astype("int32").clip(1, len(lander.ground) - 2)
        left, here, right = (lander.ground[index + shift] for shift in (-1, 0, 1))
        return cls(2 * index - x, here - y, (here - left) / 2, (right - here) / 2)

    def slope(self, x: Array) -> Array:
        return jnp.where(x < self.x, self.left, self.right)

    def up(self, x: Array) -> tuple[Array, Array]:
        y = jax.lax.rsqrt(1 + self.slope(x) ** 2)
        return -self.slope(x) * y, y

    def height(self, x: Array) -> Array:
        return self.y + self.slope(x) * (x - self.x)


class _Foot(NamedTuple):
    """A leg's corner that is nearest the ground.

    Attributes:
        gap: To the ground.
        lift, slide: How fast it moves along `normal` and `tangent` as its leg bends at 1 rad/s.
    """

    leg: Leg
    gap: Array
    normal: Motion
    tangent: Motion
    lift: Array
    slide: Array

    @classmethod
    def of(cls, lander: Lander, ground: _Ground, side: int, leg: Leg) -> "_Foot":
        angle, (across, below) = lander.place.angle + side * leg.bend, _LEG_CENTRE
        up_x, up_y = ground.up(_turned(angle, side * across, below - _LEG_HALF[1])[0])
        own_x, own_y = _turned(-angle, up_x, up_y)
        x, y = _turned(
            angle,
            side * across - jnp.copysign(_LEG_HALF[0], own_x),
            below - jnp.copysign(_LEG_HALF[1], own_y),
        )
        gap = (y - ground.height(x)) * up_y - _SKIN
        pushes = _push(lander, (up_x, up_y), (x, y)), _push(lander, (up_y, -up_x), (x, y))
        return cls(leg, gap, *pushes, side * (x * up_y - y * up_x), -side * (x * up_x + y * up_y))

    @property
    def down(self) -> Array:
        return self.gap < _SLOP

    @property
    def soft(self) -> Array:
        """Whether the leg can give way."""
        return (self.lift > _LEAST_LEVER) & (self.leg.bend < _MOST_BEND)

    @property
    def drive(self) -> Array:
        """How fast the leg bends while its motor wins."""
        return jnp.maximum(-_MOTOR_SPEED, (_LEAST_BEND - self.leg.bend) / SECONDS)

    def resolve(self, velocity: Motion, load: Array, drag: Array) -> tuple[Motion, Array, Array]:
        """Corrects this foot's impulses, given the other's."""
        # A leg that cannot bend out of the ground has to lift the lander instead.
        sunk = jnp.where(self.soft, 0, jnp.minimum(self.gap + _SLOP, 0))
        rising = velocity.along(self.normal) + self.lift * self.drive + 0.2 * sunk / SECONDS
        most = jnp.where(self.soft, (_MOTOR_TORQUE * SECONDS - self.slide * drag) / self.lift, 1e3)
        wanted = load - rising / _mobility(self.normal)
        new_load = jnp.where(self.down, jnp.maximum(jnp.minimum(wanted, most), 0), 0)
        velocity = velocity.pushed(new_load - load, self.normal)

        giving = jnp.where(self.soft, -velocity.along(self.normal) / self.lift, 0)
        bending = jnp.where(wanted > most, giving, self.drive)
        slip = velocity.along(self.tangent) + self.slide * bending
        grip = _FRICTION * new_load
        new_drag = jnp.clip(drag - slip / _mobility(self.tangent), -grip, grip)
        return velocity.pushed(new_drag - drag, self.tangent), new_load, new_drag

    def moved(self, velocity: Motion, load: Array, drag: Array) -> Leg:
        """The leg after the step, bent as far as it takes to stay out of the ground."""
        gap = self.gap + SECONDS * (velocity.along(self.normal) + self.lift * self.drive)
        sunk = jnp.maximum(-gap - _SLOP, 0)
        bend = self.leg.bend + SECONDS * self.drive + jnp.where(self.soft, sunk / self.lift, 0)
        return Leg(jnp.minimum(bend, _MOST_BEND), self.down | (sunk > _SLOP), load, drag)


def _push(lander: Lander, force: Sequence[Any], at: Sequence[Any]) -> Motion:
    x, y = _turned(lander.place.angle, 0, _CENTRE)
    return Motion(force[0], force[1], (at[0] - x) * force[1] - (at[1] - y) * force[0])


def _mobility(push: Motion) -> Array:
    """The speed along `push` that a unit impulse along it gives."""
    return Motion(0, 0, 0).pushed(1, push).along(push)


def _turned(angle: Array, x: Any, y: Any) -> tuple[Array, Array]:
    cos, sin = jnp.cos(angle), jnp.sin(angle)
    return cos * x - sin * y, sin * x + cos * y


def _where(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(functools.partial(jnp.where, condition), chosen, otherwise)
