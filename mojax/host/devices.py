"""Starting JAX for the command line. The library itself uses the devices that it finds."""

import os

import jax
import joblib
import platformdirs

from mojax.errors import InputError

_MOST_CPU_DEVICES = 64
_CACHE_BYTES = 2**30


def start(
    platform: str | None,
    distributed: bool = False,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> None:
    """Chooses the platform, makes a device of each CPU core, and joins any other hosts."""
    flags = os.environ.get("XLA_FLAGS", "")
    if jax.config.jax_num_cpu_devices < 0 and "host_platform_device_count" not in flags:  # type: ignore[attr-defined]
        jax.config.update("jax_num_cpu_devices", min(joblib.cpu_count(), _MOST_CPU_DEVICES))
    # By default XLA aborts when one core waits 40 s for another, as it may on a busy machine.
    patience = [
        f"--xla_cpu_collective_call_{kind}_timeout_seconds=86400"
        for kind in ("warn_stuck", "terminate")
    ]
    os.environ["XLA_FLAGS"] = " ".join([*patience, flags])
    _keep_compiled_programs()
    if platform == "cpu":
        jax.config.update("jax_platforms", "cpu")
    if distributed or (coordinator, processes, process_id) != (None, None, None):
        _join(distributed, coordinator, processes, process_id)
    if platform not in (None, jax.default_backend()):
        raise InputError(
            f"--platform {platform}, but JAX runs on the {jax.default_backend()}; "
            "the extras `cuda` and `tpu` install it for an accelerator"
        )


def _keep_compiled_programs() -> None:
    """Turns on JAX's persistent cache, unless the user has set it up already."""
    if jax.config.jax_compilation_cache_dir is None:  # type: ignore[attr-defined]
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("mojax"))
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def _join(detect: bool, coordinator: str | None, processes: int | None, number: int | None) -> None:
    if not detect and (not coordinator or number not in range(processes or 0)):
        raise InputError(
            "give --distributed, or all of --coordinator, --processes and a --process-id below that"
        )
    # mojax handles SIGTERM itself, and JAX's own handler would swallow it.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            number,
            cluster_detection_method=None if detect else "deactivate",
            coordinator_bind_address=coordinator,  # not every interface, as it would by default
        )
    except ValueError as error:
        raise InputError(f"cannot join the other processes: {error}") from None
