import hypothesis
import jax

# Two devices, so that every test of training also goes through sharding.
jax.config.update("jax_num_cpu_devices", 2)

hypothesis.settings.register_profile("mojax", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("mojax")
