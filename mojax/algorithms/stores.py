"""What an off-policy member keeps of its experience, and how it draws minibatches from that."""

import math
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from mojax import pareto
from mojax.algorithms.experience import Experience
from mojax.normalize import reciprocal
from mojax.population import Budget
from mojax.replay import Replay, proportional
from mojax.rollout import Transitions
from mojax.settings import setting
from mojax.sums import total
from mojax.types import Key, Shape

_CELL = 0.5  # in standard deviations
_CELLS = 32  # along each of the grid's three axes, after which it wraps round
_POOL = 4  # rows to choose from, for each that is chosen
_RARE = 1 / 2048  # a cell with less than this share of the rows is favoured no further

_LEAST_ERROR = 0.01  # added to each error, so that every row keeps a chance
_OFFERS = 4  # episodes in an iteration that may enter the diverse memory


class Recent(struct.PyTreeNode):
    """The latest rows, first in and first out."""

    balanced_replay: bool = setting(True, "replay rare states as often as common ones", static=True)

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        return {}

    def init(self, row: Experience, capacity: int, batch: Shape, horizon: int) -> Replay:
        """Returns room for `capacity` rows, which arrive `batch` = (time, environments) at once."""
        return Replay.empty(row, capacity)

    def push(self, kept: Replay, rows: Experience, seen: Transitions, discount: float) -> Replay:
        return kept.push(rows)

    def sample(
        self, key: Key, kept: Replay, shape: Shape, progress: Array
    ) -> tuple[Experience, Array]:
        """Returns rows, and their places."""
        places = balanced(key, kept, shape) if self.balanced_replay else kept.places(key, shape)
        return kept.read(places), places

    def revise(self, kept: Replay, places: Array, errors: Array | None, when: Array) -> Replay:
        """Takes note of the errors that rows had in learning, if `when`."""
        return kept


def balanced(key: Key, replay: Replay, shape: Shape) -> Int[Array, "*shape"]:
    """Draws places so that each part of the state space comes up about equally often.

    Most experience lies near the start of an episode, and a rare find far from it would be drowned.
    A pool of uniform draws is counted into the cells of a random grid, and a row's chance is one
    over its cell's count. That depends on the state alone, so the critics' targets stay unbiased.
    """
    pool_key, turn_key, shift_key, choice_key = jax.random.split(key, 4)
    places = replay.places(pool_key, (_POOL * math.prod(shape),))
    features = replay.first_leaf(places)
    count, width = features.shape
    turn = jax.random.normal(turn_key, (width, 3), "float32") / (_CELL * width**0.5)
    # A few rows tell the features' spread well enough.
    turn *= reciprocal(features[:1024].std(axis=0))[:, None]
    corners = jnp.floor(features @ turn + jax.random.uniform(shift_key, (3,), "float32"))
    cells = total(corners.astype("int32") % _CELLS * _CELLS ** jnp.arange(3))
    counts = jnp.zeros(_CELLS**3, "float32").at[cells].add(1)[cells]
    chances = 1 / jnp.maximum(counts, _RARE * count)
    return jax.random.choice(choice_key, places, shape, p=chances / chances.sum())


class Memories(struct.PyTreeNode):
    """The state of `Diverse`.

    Attributes:
        recent: The first-in, first-out memory.
        diverse: The other one: equal runs of rows, each for one episode.
        signatures: Those episodes' discounted returns.
        filled: Which runs hold one.
        priorities: Of the rows of `recent`, then of `diverse`. An unused row has none.
        highest: The priority that new rows get.
        earned, age: The discounted return and the steps of each environment's episode so far.
    """

    recent: Replay
    diverse: Replay
    signatures: Float[Array, "episodes objectives"]
    filled: Bool[Array, "episodes"]
    priorities: Float[Array, "rows"]
    highest: Float[Array, ""]
    earned: Float[Array, "envs objectives"]
    age: Int[Array, "envs"]


class Diverse(struct.PyTreeNode):
    """Diverse experience replay (Abels et al., 2019), drawn by priority (Schaul et al., 2016).

    Beside the latest rows it keeps whole episodes with unlike returns: a newcomer evicts the one
    whose return has the least crowding distance. An episode is offered when it ends, and not only
    when it leaves the latest rows. Its methods are those of `Recent`.
    """

    diverse_episodes: int = setting(
        256, "episodes kept for their unlike returns", "[1, 65536]", static=True
    )
    priority_exponent: float = setting(0.6, "how much a row's error raises its chance", "[0, 4]")
    priority_correction: float = setting(
        1.0, "how far weights undo those chances, at the end", "[0, 1]"
    )

    def fitted(self, budget: Budget) -> Mapping[str, Any]:
        """The two memories get about as many rows as each other."""
        rows = min(budget.steps, 50_000)
        return {"diverse_episodes": min(max(rows // budget.spec.horizon, 8), 512)}

    def init(self, row: Experience, capacity: int, batch: Shape, horizon: int) -> Memories:
        (time, environments), episodes = batch, self.diverse_episodes
        # An episode is copied from the latest rows, so it can only be as long as they reach back.
        rows = episodes * min(horizon, capacity // environments - time + 1)
        return Memories(
            recent=Replay.empty(row, capacity),
            diverse=Replay.empty(row, rows),
            signatures=jnp.zeros((episodes, len(row.reward)), "float32"),
            filled=jnp.zeros(episodes, bool),
            priorities=jnp.zeros(capacity + rows, "float32"),
            highest=jnp.float32(1),
            earned=jnp.zeros((environments, len(row.reward)), "float32"),
            age=jnp.zeros(environments, "int32"),
        )

    def push(
        self, kept: Memories, rows: Experience, seen: Transitions, discount: float
    ) -> Memories:
        def tally(so_far: tuple[Array, Array], step: tuple[Array, Array]) -> Any:
            (earned, age), (reward, done) = so_far, step
            earned, age = earned + discount ** age[:, None] * reward, age + 1
            return (earned * ~done[:, None], age * ~done), (earned, age)

        (earned, age), totals = jax.lax.scan(
            tally, (kept.earned, kept.age), (seen.reward, seen.done)
        )
        signatures, lengths, ended = (x.reshape(-1, *x.shape[2:]) for x in (*totals, seen.done))
        places = kept.recent.next_places(len(ended))
        priorities = kept.priorities.at[places].set(kept.highest)
        kept = kept.replace(recent=kept.recent.push(rows), priorities=priorities)

        # Only the episodes that stand out most are offered, so that the work is bounded.
        distances = pareto.crowding(
            jnp.concatenate([kept.signatures, signatures]), jnp.concatenate([kept.filled, ended])
        )
        chosen = jax.lax.top_k(distances[len(kept.filled) :], min(_OFFERS, len(ended)))[1]
        offers = tuple(x[chosen] for x in (signatures, lengths, places, ended))
        kept = jax.lax.scan(lambda kept, offer: (_offered(kept, *offer), None), kept, offers)[0]
        return kept.replace(earned=earned, age=age)

    def sample(
        self, key: Key, kept: Memories, shape: Shape, progress: Array
    ) -> tuple[Experience, Array]:
        places, edge = proportional(key, kept.priorities, shape), kept.recent.capacity
        flat = jnp.where(
            (places < edge)[..., None],
            kept.recent.matrix[jnp.minimum(places, edge - 1)],
            kept.diverse.matrix[jnp.maximum(places - edge, 0)],
        )
        rows = kept.recent.unflatten(flat)
        # Rows with large errors are a biased sample of where chance leads.
        weights = kept.priorities[places] ** -(self.priority_correction * (0.4 + 0.6 * progress))
        return rows._replace(usable=rows.usable * weights / weights.mean()), places

    def revise(self, kept: Memories, places: Array, errors: Array, when: Array) -> Memories:
        new = (jnp.nan_to_num(errors, posinf=0) + _LEAST_ERROR) ** self.priority_exponent
        new = jnp.where(when, new, kept.priorities[places])
        return kept.replace(priorities=kept.priorities.at[places].set(new), highest=new.max())


def evicted(signatures: Array, filled: Array, newcomer: Array) -> Int[Array, ""]:
    """Returns an empty row, or else the most crowded one, where the newcomer's is the last."""
    points = jnp.concatenate([signatures, newcomer[None]])
    return pareto.crowding(points, jnp.append(filled, True)).argmin()


def _offered(
    kept: Memories, signature: Array, length: Array, last: Array, ended: ArrayLike
) -> Memories:
    """Lets in the episode of `length` steps whose last row is at `last`, unless it is crowded."""
    episodes, edge = len(kept.filled), kept.recent.capacity
    slot = jnp.where(ended, evicted(kept.signatures, kept.filled, signature), episodes)
    back = jnp.arange(kept.diverse.capacity // episodes)
    rows, own = kept.recent.matrix[(last - len(kept.age) * back) % edge], slot * len(back) + back
    priorities = jnp.where(back < length, kept.highest, 0)
    # A slot past the end is the newcomer's own, and writes there are dropped.
    return kept.replace(
        diverse=kept.diverse.replace(matrix=kept.diverse.matrix.at[own].set(rows, mode="drop")),
        signatures=kept.signatures.at[slot].set(signature, mode="drop"),
        filled=kept.filled.at[slot].set(True, mode="drop"),
        priorities=kept.priorities.at[edge + own].set(priorities, mode="drop"),
    )
