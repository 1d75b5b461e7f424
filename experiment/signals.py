"""Turns Ctrl-C and SIGTERM into a request, which the work answers at a safe moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def stop_requests(on_request: Callable[[bool], None]) -> Iterator[None]:
    """Calls `on_request(leave)`. A second Ctrl-C is an ordinary one, for work that is stuck.

    `leave` is false where a launcher already handles SIGTERM: submitit ignores it so as to
    requeue the job at a later signal, and a job that had left by then would not be requeued.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def handle(number: int, _: Any) -> None:
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, before[signal.SIGINT])
        on_request(number == signal.SIGINT or not callable(before[signal.SIGTERM]))

    for number in before:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
