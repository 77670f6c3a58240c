"""Measures resident memory. It requires Linux and glibc."""

import ctypes
import gc
import re
import subprocess
import sys
from pathlib import Path

_BENCHES_DIRECTORY = Path(__file__).parent.parent


def read_status_bytes(field: str, process_id: int | str = "self") -> int:
    """Return a size from the status file of a process, such as `VmRSS` or `VmHWM`."""
    status = Path(f"/proc/{process_id}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", status)[0])


def reset_peak_memory() -> None:
    """Return free heap memory to the system, and set the peak to the current resident size."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def measure_resident_megabytes() -> float:
    gc.collect()
    return read_status_bytes("VmRSS") / 2**20


def measure_peak_megabytes(setup_code: str, measured_code: str) -> float:
    """Return the peak increase in resident memory while a new process runs `measured_code`.

    Both code strings can use this module, as `memory`.
    """
    script = f"""
import gc
from support import memory
{setup_code}
gc.collect()
memory.reset_peak_memory()
initial_bytes = memory.read_status_bytes("VmRSS")
{measured_code}
print((memory.read_status_bytes("VmHWM") - initial_bytes) / 2**20)
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=_BENCHES_DIRECTORY)
    return float(output.split()[-1])
