"""Calls to a server, several at once, that Ctrl-C can always stop."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

# Calls under way are paid for, so their answers are worth a short wait.
_GRACE_SECONDS = 2.0


def call_for_each(
    call: Callable[[str], None], prompts: Sequence[str], at_once: int, stopping: threading.Event
) -> None:
    """In order. The first fault sets `stopping`, and is raised."""
    waiting = deque(prompts)
    faults: list[Exception] = []
    finished = threading.Semaphore(0)

    def work() -> None:
        with suppress(IndexError):  # Nothing is waiting.
            while not stopping.is_set():
                prompt = waiting.popleft()
                try:
                    call(prompt)
                except Exception as fault:
                    faults.append(fault)
                    stopping.set()
        finished.release()

    running = min(at_once, len(prompts))
    try:
        # Not a pool of the standard library's, whose threads are waited for when Python exits.
        for _ in range(running):
            threading.Thread(target=work, daemon=True).start()
        while running:
            running -= finished.acquire(timeout=0.5)
    except BaseException:
        stopping.set()
        deadline = time.monotonic() + _GRACE_SECONDS
        while running and finished.acquire(timeout=max(deadline - time.monotonic(), 0)):
            running -= 1
        raise
    if faults:
        raise faults[0]
