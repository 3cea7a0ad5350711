"""Three simulators behind one interface. None is imported until it is needed."""

import contextlib
import copy
import dataclasses
import functools
import importlib.metadata
import io
import queue
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jaxtyping import Array, Float

from mojax.errors import InputError
from mojax.types import PyTree

Physics = Literal["brax", "mujoco", "mjx"]
Rows = Float[np.ndarray, "robots numbers"]

_LEAST_SHARE = 8  # robots that make it worth waking a thread


class Reading(NamedTuple):
    """A robot's state, in MuJoCo's coordinates.

    Attributes:
        position: `qpos`.
        velocity: `qvel`.
        place: Where the torso is, forwards and sideways.
        contacts: `cfrc_ext` of every body, flattened, where a model asks for it and MuJoCo runs it.
    """

    position: Float[Array, "positions"]
    velocity: Float[Array, "velocities"]
    place: Float[Array, "2"]
    contacts: Float[Array, "forces"] | None


@dataclasses.dataclass(frozen=True)
class Model:
    """A robot's names in Brax and among Gymnasium's files, and MuJoCo's steps for each action."""

    brax_name: str
    file: str
    substeps: int
    planar: bool = True


@dataclasses.dataclass(frozen=True)
class Engine:
    """One robot in one simulator. `start` takes a position and a velocity."""

    rest: np.ndarray
    velocities: int
    motors: int
    seconds: float
    start: Callable[[Array, Array], PyTree]
    step: Callable[[PyTree, Array], PyTree]
    read: Callable[[PyTree], Reading] = lambda state: state


def engine(model: Model, physics: Physics) -> Engine:
    """Loads a robot. "mujoco" means native MuJoCo on a CPU, and MJX on an accelerator."""
    with _quiet():
        if physics == "brax":
            return _brax(model)
        compiled = mujoco_model(model)
        native = physics == "mujoco" and jax.default_backend() == "cpu"
        step = (_native_step if native else _mjx_step)(model, compiled)
    forces = 6 * (compiled.nbody - 1)

    def start(position: Array, velocity: Array) -> Reading:
        if model.planar:
            return _planar(position, velocity)
        return Reading(position, velocity, position[:2], jnp.zeros(forces, "float32"))

    seconds = compiled.opt.timestep * model.substeps
    return Engine(compiled.qpos0.astype("float32"), compiled.nv, compiled.nu, seconds, start, step)


@functools.cache
def mujoco_model(model: Model) -> Any:
    """Reads Gymnasium's file."""
    with _quiet():
        import mujoco

        folder = importlib.metadata.distribution("gymnasium").locate_file("gymnasium/envs/mujoco")
        compiled = mujoco.MjModel.from_xml_path(f"{folder}/assets/{model.file}")
    # By default MuJoCo quietly restarts a simulation that blows up.
    compiled.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
    return compiled


def _brax(model: Model) -> Engine:
    from brax import envs

    env = envs.get_environment(model.brax_name, backend="spring")

    def read(state: Any) -> Reading:
        # Brax measures these robots' slide from where they stand, and MuJoCo from the floor.
        upright = model.brax_name in ("hopper", "walker2d")
        position = state.q.at[1].set(state.x.pos[0, 2]) if upright else state.q
        return Reading(position, state.qd, state.x.pos[0, :2], None)

    sizes = env.sys.qd_size(), env.action_size, float(env.dt)
    return Engine(np.asarray(env.sys.init_q), *sizes, env.pipeline_init, env.pipeline_step, read)


def mjx_functions(model: Any, substeps: int) -> tuple[Any, Callable, Callable]:
    """Returns `mjx.Data` at rest, a function that fills in what follows from it, and a step."""
    with _quiet():
        import mujoco
        from mujoco import mjx

        if not isinstance(model, mujoco.MjModel | mjx.Model):
            raise InputError(f"expected a mujoco.MjModel or mjx.Model, got {type(model).__name__}")
        if isinstance(model, mujoco.MjModel):
            model = mjx.put_model(model, impl="jax")
        rest = mjx.make_data(model, impl="jax")

    def repeated(function: Callable, times: int, data: Any) -> Any:
        # An accelerator's default products are too coarse for the contact solver.
        with jax.default_matmul_precision("highest"), _native_friction_axes():
            data = jax.lax.fori_loop(0, times, lambda _, data: function(model, data), data)
        return mjx.rne_postconstraint(model, data)

    settle = functools.partial(repeated, mjx.forward, 1)
    return rest, settle, functools.partial(repeated, mjx.step, substeps)


def _mjx_step(model: Model, compiled: Any) -> Callable[[Reading, Array], Reading]:
    rest, _, advance = mjx_functions(compiled, model.substeps)

    def step(state: Reading, action: Array) -> Reading:
        data = advance(rest.replace(qpos=state.position, qvel=state.velocity, ctrl=action))
        if model.planar:
            return _planar(data.qpos, data.qvel)
        return Reading(data.qpos, data.qvel, data.xpos[1, :2], data._impl.cfrc_ext[1:].ravel())

    return step


def _native_friction_axes() -> contextlib.AbstractContextManager:
    """While tracing, has MJX turn a capsule's friction pyramid along the capsule, as MuJoCo does.

    MJX uses the world's axes once a capsule stands within 30° of upright. A planar robot cannot
    tell, but the ant's feet would slide differently.
    """
    from mujoco import mjtGeom
    from mujoco.mjx._src.collision_driver import _COLLISION_FUNC as colliders

    pair = mjtGeom.mjGEOM_PLANE, mjtGeom.mjGEOM_CAPSULE
    original = colliders[pair]

    @functools.wraps(original)
    def collide(model: Any, data: Any, key: Any, geoms: Array) -> tuple[Array, Array, Array]:
        distance, place, frame = original(model, data, key, geoms)
        normal, axis = frame[:, 0], data.geom_xmat[geoms[:, 1], :, 2].repeat(2, axis=0)
        along = axis - normal * (normal * axis).sum(axis=-1, keepdims=True)
        length = jnp.linalg.norm(along, axis=-1, keepdims=True)
        along = jnp.where(length > 1e-6, along / length, frame[:, 1])
        return distance, place, jnp.stack([normal, along, jnp.cross(normal, along)], axis=1)

    return mock.patch.dict(colliders, {pair: collide})


def _native_step(model: Model, compiled: Any) -> Callable[[Reading, Array], Reading]:
    """Steps on the host. It is still a pure function, as it takes and returns the whole state."""
    import mujoco
    from mujoco import rollout

    compiled = copy.copy(compiled)
    compiled.opt.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # one robot is one island
    # XLA's threads drop their Python state after each call, so they cannot keep a workspace each.
    idle: queue.SimpleQueue = queue.SimpleQueue()
    nq, nv, substeps = compiled.nq, compiled.nv, model.substeps
    whole = int(mujoco.mjtState.mjSTATE_FULLPHYSICS)  # the time, positions and velocities
    edges = np.cumsum([nq, nv, 2, 6 * (compiled.nbody - 1)])
    outputs = jax.ShapeDtypeStruct((edges[1 if model.planar else 3],), "float32")

    def roll_out(data: Any, roller: Any, starts: Rows, controls: Rows) -> Rows:
        """In one call, so that Python's lock stays free. It gives only positions and velocities."""
        states, models = np.empty((len(starts), substeps, 1 + nq + nv)), [compiled] * len(starts)
        controls = controls[:, None].repeat(substeps, axis=1)
        roller.rollout(
            models, [data], starts, controls, state=states, nstep=substeps, skip_checks=True
        )
        return states[:, -1, 1:]

    def step_each(data: Any, _: Any, starts: Rows, controls: Rows) -> Rows:
        results = np.empty((len(starts), *outputs.shape))
        for start, control, result in zip(starts, controls, results, strict=True):
            mujoco.mj_setState(compiled, data, start, whole)
            data.ctrl, data.qacc_warmstart = control, 0
            mujoco.mj_step(compiled, data, substeps)
            mujoco.mj_rnePostConstraint(compiled, data)
            parts = data.qpos, data.qvel, data.xpos[1, :2], data.cfrc_ext[1:].ravel()
            np.concatenate(parts, out=result)
        return results

    def simulate(after: Rows, starts: Rows, controls: Rows) -> None:
        try:
            data, roller = idle.get_nowait()
        except queue.Empty:
            data, roller = mujoco.MjData(compiled), rollout.Rollout(nthread=0)
        advance = roll_out if model.planar else step_each
        after[:] = advance(data, roller, starts.astype(float), controls.astype(float))
        idle.put((data, roller))

    def on_host(_: Any, *buffers: Any) -> None:
        after, *given = (np.asarray(x).reshape(-1, x.shape[-1]) for x in buffers)
        shares = max(1, min(_cores(), len(after) // _LEAST_SHARE))
        first, *others = ([x[n::shares] for x in (after, *given)] for n in range(shares))
        jobs = [_threads().submit(simulate, *share) for share in others]
        simulate(*first)
        for job in jobs:
            job.result()

    # `jax.pure_callback` copies through the device, which takes longer than three robots' steps.
    call = buffer_callback(on_host, outputs, vmap_method="broadcast_all")

    def step(state: Reading, action: Array) -> Reading:
        given = jnp.concatenate([jnp.zeros(1, "float32"), state.position, state.velocity, action])
        sound = (jnp.abs(given) < mujoco.mjMAXVAL).all()
        rest = np.concatenate([[0], compiled.qpos0, np.zeros(nv + compiled.nu)], dtype="float32")
        after = call(*jnp.split(jnp.where(sound, given, rest), [1 + nq + nv]))
        now = Reading(
            *jnp.split(jnp.where(sound, after, jnp.nan), edges[:-1].clip(max=outputs.shape[0]))
        )
        return _planar(now.position, now.velocity) if model.planar else now

    return step


def _planar(position: Array, velocity: Array) -> Reading:
    return Reading(position, velocity, jnp.append(position[0], 0), None)


_cores = functools.cache(joblib.cpu_count)


@functools.cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), "mujoco")


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Holds back the notices about Brax's upkeep, MuJoCo Warp and model files."""
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        import mujoco

        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda message: None)
        try:
            yield
        finally:
            mujoco.set_mju_user_warning(handler)
