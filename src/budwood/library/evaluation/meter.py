"""What a piece of work costs in time and energy."""

import contextlib
import ctypes
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

POWERCAP = Path("/sys/class/powercap")


@dataclass
class Cost:
    seconds: float = 0.0
    cpu_seconds: float = 0.0
    joules: float = 0.0

    def add(self, other: "Cost") -> None:
        self.seconds += other.seconds
        self.cpu_seconds += other.cpu_seconds
        self.joules += other.joules


@dataclass(frozen=True)
class _Counter:
    source: str
    read_joules: Callable[[], float]
    wraps_at: float = 0.0


class Meter:
    """Energy counters cover a whole processor or card, whatever else runs on it."""

    def __init__(self) -> None:
        self._counters = [*_rapl(), *_nvml()]
        self.energy_source = " and ".join(sorted({c.source for c in self._counters})) or None

    @contextlib.contextmanager
    def measuring(self) -> Iterator[Cost]:
        cost, before = Cost(), [counter.read_joules() for counter in self._counters]
        started, cpu_started = time.perf_counter(), _cpu_seconds()
        yield cost
        cost.seconds += time.perf_counter() - started
        cost.cpu_seconds += _cpu_seconds() - cpu_started
        for counter, start in zip(self._counters, before, strict=True):
            used = counter.read_joules() - start
            cost.joules += used if used >= 0 else used + counter.wraps_at


def _cpu_seconds() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _rapl() -> Iterator[_Counter]:
    """Whole packages only, as the other zones overlap them. Most systems let only root read it."""
    for zone in sorted(POWERCAP.glob("intel-rapl:*")):

        def read(name: str = "energy_uj", zone: Path = zone) -> float:
            return int((zone / name).read_text()) / 1e6

        with contextlib.suppress(OSError, ValueError):
            if re.match(r"package-\d", (zone / "name").read_text()) and read() >= 0:
                yield _Counter("RAPL", read, read("max_energy_range_uj"))


def _nvml() -> Iterator[_Counter]:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return
    count = ctypes.c_uint()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
        return
    for index in range(count.value):
        device = ctypes.c_void_p()

        def read(device: ctypes.c_void_p = device) -> float:
            millijoules = ctypes.c_ulonglong()
            nvml.nvmlDeviceGetTotalEnergyConsumption(device, ctypes.byref(millijoules))
            return millijoules.value / 1000

        if not nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)) and read() > 0:
            yield _Counter("NVML", read)
