import subprocess
import sys

SCRIPT = """
import os, sys
import jax, numpy as np

before = dict(jax.config.values), dict(os.environ)
import mojax, mojax_envs
for name in mojax.__all__:
    getattr(mojax, name)

changed = {name for name, value in before[0].items() if jax.config.values[name] != value}
assert not changed and before[1] == dict(os.environ), changed
jax.config.update("jax_num_cpu_devices", 3)  # refused if anything has started JAX
assert len(jax.devices("cpu")) == 3

parents = mojax.choose_parents([[0], [1]], [[1], [1]])
assert mojax.gather(np.array([5, 6]), parents).tolist() == [6, 6]
ring = mojax.Snapshots.empty(0.0, 2).push(3.0)
best = mojax.indexed_max(ring, lambda p, x, w: p * w, None, np.ones((1, 1)), np.ones((1, 1, 1)))
assert best.utility.tolist() == [3]
loaded = {"brax", "gymnax", "matplotlib", "mujoco", "orbax"} & set(sys.modules)
assert not loaded, loaded
"""


def test_importing_changes_no_setting_and_the_mechanisms_load_no_simulator():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
