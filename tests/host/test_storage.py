import csv
import json
import shutil
import tomllib
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
import pytest
from toys import TINY, Targets, contents, counter, rewarded

import mojax
from mojax.host.records import program_hash
from mojax.host.reference import probe
from mojax.indicators import hypervolume

NAMES = ("=1+1", "index", '$\\broken{ <b>速度</b>, "x"')


class Residual(nn.Module):
    width: int = 6

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.width)(x)
        return x + nn.relu(nn.Dense(self.width)(nn.LayerNorm()(x)))


@pytest.fixture(scope="module")
def result():
    chosen = {name: value for name, value in TINY.items() if name != "hidden_sizes"}
    trainer = mojax.make(
        "assimilation",
        Targets(NAMES),
        network=Residual(),
        reference_point=(-90, -80, -70),
        **chosen,
    )
    return mojax.train(trainer, jax.random.key(7))


@pytest.fixture(scope="module")
def saved(result, tmp_path_factory):
    mojax.save(result, path := tmp_path_factory.mktemp("run"))
    return path


def table(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_front_csv_has_the_fronts_rows_and_names_stay_text(result, saved):
    rows = table(saved / "front.csv")
    returns = [[row["'=1+1"], row["index"], row[NAMES[2]]] for row in rows]
    np.testing.assert_array_equal(np.array(returns, "float32"), result.policy.front.returns)
    assert [int(row["index_"]) for row in rows] == list(range(len(rows)))
    assert not [name for name in rows[0] if name[0] in "=+-@"]
    assert {row["episode_length"] for row in rows} == {"5.0"}


def test_evaluations_csv_points_at_the_rows_of_front_csv(saved):
    rows = [row for row in table(saved / "evaluations.csv") if row["point"] != "-1"]
    returns = [row["index"] for row in sorted(rows, key=lambda row: int(row["point"]))]
    assert returns == [row["index"] for row in table(saved / "front.csv")]


def test_hypervolume_is_stored_with_its_reference_point_and_discount(result, saved):
    summary = json.loads((saved / "summary.json").read_text())
    assert summary["hypervolume"] == hypervolume(result.policy.front.returns, [-90, -80, -70]) > 0
    expected = {"reference_point": [-90, -80, -70], "return_discount": 1, "format_version": 1}
    assert summary.items() >= (expected | {"status": "finished", "steps": TINY["steps"]}).items()
    config = tomllib.loads((saved / "config.toml").read_text())
    assert (config["seed"], config["trace_decay"]) == (
        7,
        mojax.make("mo-vmpo", Targets()).learner.trace_decay,
    )
    assert (saved / "front.png").read_bytes().startswith(b"\x89PNG")


def test_a_network_of_ones_own_is_needed_and_checked(result, saved):
    actions = mojax.load(saved, network=Residual()).act(np.ones(2), [1, 2, 3])
    np.testing.assert_allclose(actions, result.policy.act(np.ones(2), [1, 2, 3]), atol=1e-6)
    with pytest.raises(mojax.InputError, match="your Residual"):
        mojax.load(saved)
    with pytest.raises(mojax.InputError, match="do not fit the network"):
        mojax.load(saved, network=Residual(width=5))


def test_a_run_is_never_overwritten(result, saved):
    before = contents(saved)
    with pytest.raises(mojax.InputError, match="already holds"):
        mojax.save(result, saved)
    with pytest.raises(mojax.InputError, match="already holds"):
        mojax.run(result.trainer, out=saved, seeds=2)
    with pytest.raises(mojax.InputError, match="cannot write"):
        mojax.save(result, saved / "front.csv" / "below")
    assert contents(saved) == before


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("summary.json", Path.unlink, "not a run directory"),
        ("summary.json", lambda path: path.write_text("[]"), "no format_version"),
        ("summary.json", lambda path: path.write_text('{"format_version": 99}'), "upgrade"),
        ("policy.json", lambda path: path.write_text("{"), "damaged"),
        ("policy.npz", lambda path: path.write_bytes(path.read_bytes()[:999]), "damaged"),
        ("policy.npz", lambda path: np.savez(path, x=np.array([{}])), "allow_pickle=False"),
    ],
)
def test_a_damaged_run_is_named_and_nothing_is_unpickled(saved, tmp_path, name, damage, message):
    damage(shutil.copytree(saved, tmp_path / "copy") / name)
    with pytest.raises(mojax.InputError, match=message):
        mojax.load(tmp_path / "copy", network=Residual())


def test_a_run_saved_in_format_1_opens():
    policy = mojax.load(Path(__file__).parent / "format-1")
    rows = table(Path(__file__).parent / "format-1" / "front.csv")
    returns = [[row["treasure"], row["time"]] for row in rows]
    np.testing.assert_array_equal(policy.front.returns, np.array(returns, "float32"))
    # From the start, the nearest treasure is straight down, and all others are to the right.
    assert [int(policy.act([0, 0], weights)) for weights in ([0, 1], [1, 0])] == [1, 3]


@pytest.mark.parametrize(
    ("env", "discount", "point"),
    [
        # Returns are (10, -20), and the margin is a tenth.
        (counter(horizon=10), 1.0, (9, -22)),
        (counter(horizon=2), 0.5, (1.4, -3.3)),
        # It ends at (5, -10). Up to the limit, without the second end, it has (9, -18).
        (counter(horizon=10, ends_at=5), 1.0, (4.1, -20)),
    ],
)
def test_a_missing_reference_point_comes_from_the_task(env, discount, point):
    assert probe(env, discount) == pytest.approx(point, abs=0.11)


def test_the_program_hash_follows_the_reward_and_nothing_else():
    def scaled(factor, table):
        return program_hash(rewarded(Targets(), lambda reward, _: factor * reward + table[:2]))

    table = np.arange(5000, dtype="float32")
    assert scaled(2, table) == scaled(2, table.copy())
    assert len({scaled(2, table), scaled(2.001, table), scaled(2, table + 1)}) == 3
