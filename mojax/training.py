"""The training loop: a pure function from settings and a key to a Pareto front."""

import functools
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.sharding import Mesh
from jaxtyping import Array, Bool, Float, Int, UInt32

from mojax import pareto, preferences
from mojax.archive import Archive
from mojax.errors import InputError
from mojax.evaluation import Evaluations, Evaluator, final_front
from mojax.networks import Precision, matmuls
from mojax.policy import Policy
from mojax.population import Context, Learner, Member, Operator, Population
from mojax.settings import setting
from mojax.sharding import map_members, population_mesh, trimmed
from mojax.state import RunState, Stream, placed, stream_key
from mojax.types import Key, PyTree, Task

Hardware = Literal["cpu", "accelerator"]
Metrics = dict[str, Array]
_NEGLIGIBLE = 0.01  # selection and monitoring leave out rewards that are discounted below this
_jit = functools.partial(jax.jit, static_argnames="mesh")


class Result(struct.PyTreeNode):
    """A finished run.

    Attributes:
        policy: The front, ready to act.
        evaluations: Every policy that was considered for it.
        metrics: What `Trainer.step` returned, stacked over generations.
        trainer: The settings.
        seed: The data of the run's key.
        generation: How many generations were run.
    """

    policy: Policy
    evaluations: Evaluations
    metrics: Metrics
    trainer: "Trainer"
    seed: UInt32[Array, "2"]
    generation: Int[Array, ""]

    @property
    def returns(self) -> Float[Array, "capacity objectives"]:
        """The front's returns, then rows of zeros."""
        return jnp.asarray(self.policy.rows.returns)

    @property
    def valid(self) -> Bool[Array, "capacity"]:
        """Which rows of `returns` are the front."""
        return self.policy.valid


class Trainer(struct.PyTreeNode):
    """A method and a task, as a pytree of settings. `mojax.make` builds one.

    A generation applies the operators, trains every member for `iterations`, evaluates them and
    updates the archive. `init`, `step` and `finish` are compiled. They split the population over
    the devices of `mesh`, by default all that are present.
    """

    env: Task = struct.field(pytree_node=False)
    learner: Learner
    operators: tuple[Operator, ...] = ()
    method: str = struct.field(pytree_node=False, default="custom")
    preset: str = struct.field(pytree_node=False, default="default")
    steps: int = setting(0, "environment steps over the whole population", "[1, inf)", static=True)
    schedule_steps: int = setting(
        0, "steps that decays and transfers are laid out over", "[1, inf)", static=True
    )
    members: int = setting(16, "size of the population", "[1, 4096]", static=True)
    iterations: int = setting(0, "learner iterations per generation", "[1, inf)", static=True)
    archive_size: int = setting(64, "earlier policies kept for the front", "[0, 4096]", static=True)
    selection_episodes: int = setting(
        0, "episodes per policy and generation that guide training", "[1, inf)", static=True
    )
    monitor_episodes: int = setting(
        0, "episodes per policy and generation for the curves", "[1, inf)", static=True
    )
    final_episodes: int = setting(
        0,
        "episodes per policy to choose the front, and again to report it",
        "[2, inf)",
        static=True,
    )
    return_discount: float = setting(1.0, "discount of reported returns", "(0, 1]", static=True)
    reference_point: tuple[float, ...] = setting(
        (), "where hypervolume is measured from", static=True
    )
    hardware: Hardware = setting("cpu", "what the defaults are sized for", static=True)
    precision: Precision = setting("float32", "of the matmuls that learn", static=True)

    @property
    def generation_steps(self) -> int:
        """The steps that one generation costs. Selection episodes count at their full horizon."""
        episodes = self.selection_episodes * self.learner.region.selection_preferences
        selection = episodes * self.env.spec.horizon
        return self.members * (self.iterations * self.learner.iteration_steps + selection)

    @property
    def generations(self) -> int:
        """How many whole generations fit in `steps`."""
        return self.steps // self.generation_steps

    def exact_front(self) -> np.ndarray | None:
        """Returns the true front, if the task knows it at this `return_discount`."""
        spec = self.env.spec
        known = self.return_discount == spec.return_discount
        return spec.exact_front() if known and spec.exact_front else None

    def check(self) -> None:
        """Refuses settings that do not go together."""
        objectives = self.env.spec.objectives
        if len(self.reference_point) not in (0, len(objectives)):
            raise InputError(
                f"reference_point needs a number for each of {objectives}, "
                f"got {self.reference_point}"
            )
        if not self.generations:
            raise InputError(
                f"steps must be at least {self.generation_steps:,}, one generation of "
                f"{self.members} members, got {self.steps:,}; raise steps or lower members"
            )
        self.learner.check()

    @_jit
    def init(self, key: Key, mesh: Mesh | None = None) -> RunState:
        """Returns the state of a run that has not trained yet."""
        mesh, seed = population_mesh(mesh, self.members), jax.random.key_data(key)[-2:]
        aims = jnp.asarray(
            preferences.spread(self.members, len(self.env.spec.objectives)), "float32"
        )
        agent, workers = map_members(
            lambda own, learner: learner.init(own[0], self.env, own[1]),
            (jax.random.split(stream_key(seed, Stream.INIT), self.members), aims),
            self.learner,
            mesh,
            self.learner.width,
            trim=False,
        )
        index, generation = jnp.arange(self.members, dtype="int32"), jnp.int32(0)
        members = Member(
            trimmed(agent, self.members), None, preference=aims, weights=aims, index=index
        )
        probes = self._probes(members, generation)
        population = Population(members, probes, jnp.full_like(probes, jnp.nan), index, shared={})
        states = []
        for operator in self.operators:
            state, population = operator.init(population)
            states.append(state)
        archive = self._rows(population, generation).empty(self.archive_size)
        state = RunState(seed, generation, population, workers, tuple(states), archive)
        return placed(state, mesh)

    @_jit
    def step(self, state: RunState, mesh: Mesh | None = None) -> tuple[RunState, Metrics]:
        """Runs one generation, and returns the new state and the generation's metrics."""
        mesh, generation = population_mesh(mesh, self.members), state.generation + 1
        key = jax.random.fold_in(state.key(Stream.GENERATIONS), state.generation)
        operate_key, learn_key = jax.random.split(key)
        operators, population = self._operate(operate_key, state)
        members, workers, metrics = self._learn(
            learn_key, state.replace(population=population), mesh
        )

        # The same episodes serve every generation, so that old and new returns can be compared.
        probes = population.shared.get("probes", self._probes(members, generation))
        rows = self._unscored(members, probes, generation)
        selected, monitored = self._evaluator(mesh, _NEGLIGIBLE).score(
            state.key(Stream.SELECTION), rows, (self.selection_episodes, self.monitor_episodes)
        )
        returns = jnp.where(selected.valid[:, None], selected.returns, jnp.nan)
        population = population.replace(
            members=members, probes=probes, probe_returns=returns.reshape(probes.shape)
        )
        rows = self._rows(population, generation).replace(monitored=monitored.returns)
        candidates = rows.join(state.archive)

        shown = candidates.best(self.archive_size or len(returns))
        archive = shown if self.archive_size else state.archive
        metrics |= {
            "generation": generation,
            "returns": jnp.nan_to_num(population.returns),
            "evaluated": jnp.isfinite(population.returns).all(axis=-1),
            "parents": population.parents,
            "weights": members.weights,
            "front": shown.monitored,
            "front_valid": shown.valid,
        }
        state = RunState(state.seed, generation, population, workers, operators, archive)
        return placed(state, mesh), metrics

    @_jit
    def finish(
        self, state: RunState, metrics: Metrics | None = None, mesh: Mesh | None = None
    ) -> Result:
        """Chooses and scores the front from the members and the archive, and keeps `metrics`."""
        older = state.archive.valid & (state.archive.generation < state.generation)
        members = state.population.members
        sweeps = jax.vmap(self.learner.region.sweep)(self._centres(members))
        rows = self._unscored(members, sweeps, state.generation)
        policy, evaluations = final_front(
            state.key(Stream.FINAL),
            self._evaluator(population_mesh(mesh, self.members)),
            rows.join(state.archive.replace(valid=older)),
            self.final_episodes,
        )
        return Result(policy, evaluations, metrics or {}, self, state.seed, state.generation)

    @property
    def _schedule(self) -> int:
        return max(1, self.schedule_steps // self.generation_steps)

    def _operate(self, key: Key, state: RunState) -> tuple[tuple[PyTree, ...], Population]:
        population = state.population.replace(parents=state.population.members.index)
        known = self._rows(population, state.generation).join(state.archive)
        context = Context(
            state.generation,
            self._schedule,
            known.returns,
            pareto.front(known.returns, known.valid),
            known.preference,
        )
        states = []
        for index, (operator, own) in enumerate(zip(self.operators, state.operators, strict=True)):
            own, population = operator.step(
                jax.random.fold_in(key, index), own, population, context
            )
            states.append(own)
        return tuple(states), population

    def _learn(self, key: Key, state: RunState, mesh: Mesh) -> tuple[Member, PyTree, Metrics]:
        fractions = jnp.arange(self.iterations, dtype="float32") / self.iterations
        progress = jnp.minimum((state.generation + fractions) / self._schedule, 1)

        def learn(own: tuple[Member, Key], common: Any) -> tuple[Member, Metrics]:
            (member, keys), (learner, shared, progress) = own, common

            def iterate(member: Member, now: tuple[Key, Array]) -> tuple[Member, Metrics]:
                with matmuls(self.precision):
                    return learner.step(now[0], self.env, member, shared, now[1])

            after, metrics = jax.lax.scan(iterate, member, (keys, progress))
            agent, repaired = _repaired(member.agent, after.agent)
            metrics = jax.tree.map(lambda x: x.mean(axis=0), metrics) | {"repaired": repaired}
            return after.replace(agent=agent), metrics

        members = state.population.members.replace(worker=state.workers)
        own = members, jax.random.split(key, (self.members, self.iterations))
        common = self.learner, state.population.shared, progress
        members, metrics = map_members(learn, own, common, mesh, self.learner.width, trim=False)
        bare, metrics = trimmed((members.replace(worker=None), metrics), self.members)
        return bare, members.worker, metrics

    def _centres(self, members: Member) -> Array:
        return members.weights if self.learner.region.conditioned else members.preference

    def _probes(self, members: Member, generation: Array) -> Array:
        return jax.vmap(self.learner.region.probes, (0, None))(self._centres(members), generation)

    def _unscored(self, members: Member, asked: Array, generation: Array) -> Archive:
        return Archive.of(self.learner.policy(members.agent), asked, generation)

    def _rows(self, population: Population, generation: Array) -> Archive:
        """The members at their probes, in the archive's form."""
        rows = self._unscored(population.members, population.probes, generation)
        returns = population.probe_returns.reshape(rows.returns.shape)
        valid, returns = jnp.isfinite(returns).all(axis=-1), jnp.nan_to_num(returns)
        return rows.replace(returns=returns, monitored=returns, valid=valid)

    def _evaluator(self, mesh: Mesh, negligible: float = 0.0) -> Evaluator:
        actor = self.learner.actor(self.env.spec)
        return Evaluator(self.env, actor, self.return_discount, mesh, negligible)


@_jit
def train(trainer: Trainer, key: Key, mesh: Mesh | None = None) -> Result:
    """Trains a population and returns its Pareto front, as one pure, compiled program.

    Args:
        trainer: From `mojax.make`. Its floating-point settings can be mapped over with `jax.vmap`.
        key: The run's only source of randomness.
        mesh: The devices to split the population over. By default, all that are present.
    """
    state = trainer.init(key, mesh)
    state, metrics = jax.lax.scan(
        lambda state, _: trainer.step(state, mesh), state, length=trainer.generations
    )
    return trainer.finish(state, metrics, mesh)


def _repaired(before: PyTree, after: PyTree) -> tuple[PyTree, Bool[Array, ""]]:
    """Sets an agent back if any of its numbers has gone non-finite, and says whether it did."""
    pairs = zip(jax.tree.leaves(before), jax.tree.leaves(after), strict=True)
    floats = [(old, new) for old, new in pairs if jnp.issubdtype(old.dtype, jnp.floating)]
    broken = jnp.array(
        [(jnp.isfinite(old) & ~jnp.isfinite(new)).any() for old, new in floats]
    ).any()
    return jax.tree.map(functools.partial(jnp.where, broken), before, after), broken
