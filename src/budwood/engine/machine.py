"""Facts about this computer that need no engine."""

import contextlib
import math
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import psutil

# The engine's name for each set of instructions, and Linux's. Newer sets are left out, since an
# older kernel does not list them even where they work.
X86_FLAGS = {
    "AVX": "avx",
    "AVX2": "avx2",
    "FMA": "fma",
    "F16C": "f16c",
    "BMI2": "bmi2",
    "AVX512": "avx512f",
    "AVX512_VBMI": "avx512vbmi",
    "AVX512_VNNI": "avx512_vnni",
}


def usable_cores() -> int:
    """Physical cores, within this process's affinity and its container's quota."""
    limits = [psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if sys.platform == "linux":
        limits.append(len(os.sched_getaffinity(0)))
    with contextlib.suppress(ValueError):
        quota, period = _read("/sys/fs/cgroup/cpu.max").split()
        limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def total_memory() -> int:
    container = _read("/sys/fs/cgroup/memory.max").strip()
    installed: int = psutil.virtual_memory().total
    return min(installed, int(container)) if container.isdigit() else installed


def cpu_flags() -> set[str]:
    facts = _cpu_facts()
    return set((facts.get("flags") or facts.get("Features", "")).split())


def lacking(instructions: Iterable[str]) -> list[str]:
    """Those that this CPU is known not to have. Using one would end the process without a word."""
    flags = cpu_flags()
    known = X86_FLAGS if "sse2" in flags else {}
    return [name for name in instructions if name in known and known[name] not in flags]


def cpu_name() -> str:
    if platform.system() == "Darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()
    facts = _cpu_facts()
    return facts.get("model name") or facts.get("CPU part") or platform.machine()


def gpu_driver() -> str:
    """Metal's driver comes with the system."""
    return _read("/proc/driver/nvidia/version").partition("\n")[0] or platform.mac_ver()[0]


def gpu_kind() -> str | None:
    """The engine's back end for a GPU that this machine seems to have."""
    if platform.system() == "Darwin" and platform.machine() == "arm64":
        return "METAL"
    if _read("/proc/driver/nvidia/version") or _nvidia_smi_lists_a_gpu():
        return "CUDA"
    return "HIP" if Path("/dev/kfd").exists() else None


def _nvidia_smi_lists_a_gpu() -> bool:
    # WSL has the tool but not the driver's files.
    if not (tool := shutil.which("nvidia-smi")):
        return False
    try:
        return b"GPU" in subprocess.run([tool, "-L"], capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return False


def _cpu_facts() -> dict[str, str]:
    first_core = _read("/proc/cpuinfo").partition("\n\n")[0]
    pairs = (line.partition(":") for line in first_core.splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}


def _read(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""
