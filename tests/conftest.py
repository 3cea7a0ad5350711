import os

import hypothesis
import jax
import pytest

# Two devices, so that every test of training also goes through sharding.
jax.config.update("jax_num_cpu_devices", 2)
# Most tests spend their time compiling.
jax.config.update("jax_disable_most_optimizations", True)
if jax.__version__.startswith("0.10."):  # its older code generator halves that again
    os.environ["XLA_FLAGS"] = "--xla_cpu_use_fusion_emitters=false"

hypothesis.settings.register_profile("mojax", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("mojax")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share compiled programs go to one worker: those of a file, and of a method."""
    for item in items:
        method = item.callspec.params.get("method", "") if hasattr(item, "callspec") else ""
        own = method if item.path.name == "test_every_method.py" else ""
        group = "results" if item.path.parent.name == "results" else item.path.stem + own
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="module", autouse=True)
def forget_programs():
    """Linux allows a process 65,530 memory mappings, and XLA crashes when they are used up."""
    yield
    jax.clear_caches()


@pytest.fixture
def optimized():
    """For a test that spends its time running."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)
