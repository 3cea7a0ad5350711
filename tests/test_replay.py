import jax
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mojax.replay import Replay


@settings(max_examples=15)
@given(st.sampled_from([6, 7]), st.sampled_from([1, 3, 6]), st.integers(1, 9))
def test_samples_are_exactly_the_latest_rows(capacity, batch, pushes):
    replay = Replay.empty({"count": 0, "pair": np.zeros((2, 1))}, capacity)
    for counts in np.arange(1, 1 + batch * pushes).reshape(pushes, batch):
        replay = replay.push(
            {"count": counts, "pair": counts[:, None, None] * np.ones((2, 1)) * -1}
        )
    rows = replay.read(replay.places(jax.random.key(0), (20, 10)))
    assert set(rows["count"].ravel().tolist()) == set(range(1, 1 + batch * pushes)[-capacity:])
    np.testing.assert_array_equal(rows["pair"][..., 1, 0], -rows["count"])
