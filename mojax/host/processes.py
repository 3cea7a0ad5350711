"""Keeping the processes of a run in step, and stopping them in good order."""

import contextlib
import json
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from mojax.errors import InputError

_MESSAGE_BYTES = 8192


def is_writer() -> bool:
    return jax.process_index() == 0


def decided_by_writer(decide: Callable[[], int]) -> int:
    """Runs `decide` in one process. All get its answer, or its `InputError`."""
    if jax.process_count() == 1:
        return decide()
    multihost_utils.sync_global_devices("before the writer changes anything")
    try:
        answer: Any = decide() if is_writer() else 0
    except InputError as error:
        answer = str(error)[: _MESSAGE_BYTES // 16]
    message = np.frombuffer(json.dumps(answer).ljust(_MESSAGE_BYTES).encode(), "uint8")
    answer = json.loads(multihost_utils.broadcast_one_to_all(message).astype("uint8").tobytes())
    if isinstance(answer, str):
        raise InputError(answer)
    return answer


def greatest(*numbers: int) -> list[int]:
    """Of each number, over all processes."""
    if jax.process_count() == 1:
        return list(numbers)
    return multihost_utils.process_allgather(np.array(numbers, "int32")).max(axis=0).tolist()


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Holds back the first SIGINT or SIGTERM until the block ends. Yields a list that holds it."""
    received: list[int] = []
    # Only the main thread can handle signals, and one that is ignored stays so.
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    handlers = {n: h for n, h in handlers.items() if in_main and h not in (signal.SIG_IGN, None)}

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def hold(number: int, frame: object) -> None:
        # A scheduler may send SIGTERM more than once, while a second Ctrl-C means now.
        if received and number == signal.SIGINT:
            restore()
            signal.raise_signal(number)
        received.append(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield received
    finally:
        restore()
    if received:
        signal.raise_signal(received[0])
