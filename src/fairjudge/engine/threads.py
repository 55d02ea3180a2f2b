"""Compute on as many threads as there are free cores.

torch splits each operation evenly among its threads and waits for the last. If one of them shares
its core with another process, all run several times slower than a single thread would.
"""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
import torch
from torch import nn

# The system counts busy time in hundredths of a second, so shorter readings are noise.
_SECONDS_A_READING = 0.25
# Another process counts as holding a core from this share of it.
_BUSY_SHARE = 0.35


class FreeCores:
    """Watches how many of the cores that this process may use are left to it by others."""

    def __init__(self) -> None:
        process = psutil.Process()
        has_affinity = hasattr(process, "cpu_affinity")
        self._cores = process.cpu_affinity() if has_affinity else range(psutil.cpu_count() or 1)
        self._free = len(self._cores)
        self._read_at, self._others_then = time.monotonic(), self._seconds_used_by_others()

    def count(self) -> int:
        """At least 1. Judged by the time since the previous reading."""
        now = time.monotonic()
        if now - self._read_at >= _SECONDS_A_READING:
            others = self._seconds_used_by_others()
            busy = (others - self._others_then) / (now - self._read_at)
            self._free = max(1, int(len(self._cores) - busy + _BUSY_SHARE))
            self._read_at, self._others_then = now, others
        return self._free

    def _seconds_used_by_others(self) -> float:
        times = psutil.cpu_times(percpu=True)
        used = [times[core] for core in self._cores if core < len(times)]
        busy = sum(core.user + core.system + getattr(core, "nice", 0) for core in used)
        return float(busy - time.process_time())


@contextmanager
def on_free_cores(model: nn.Module, cores: FreeCores) -> Iterator[None]:
    """Set the number of threads before each of `model`'s layers, never above torch's own setting."""
    most = torch.get_num_threads()

    def adjust(*_: object) -> None:
        wanted = min(most, cores.count())
        if wanted != torch.get_num_threads():
            torch.set_num_threads(wanted)

    with ExitStack() as stack:
        if most > 1 and next(model.parameters()).device.type == "cpu":
            stack.callback(torch.set_num_threads, most)
            adjust()
            for layers in model.modules():
                if isinstance(layers, nn.ModuleList):
                    for layer in layers:
                        stack.enter_context(layer.register_forward_pre_hook(adjust))
        yield
