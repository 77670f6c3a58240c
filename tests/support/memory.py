"""Bounds the memory that Python, NumPy and Rust allocate. `tracemalloc` does not see Rust's."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest


@contextmanager
def start_isolated_process():
    """Yield an executor with one new process, in which `limit_allocation` is accurate."""
    with pytest.MonkeyPatch.context() as patch:
        # glibc then unmaps each large buffer on release, so a later copy cannot reuse it unnoticed.
        patch.setenv("MALLOC_MMAP_THRESHOLD_", "65536")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
            yield executor


@contextmanager
def limit_allocation(byte_count):
    """Raise MemoryError if the process grows by more than `byte_count`. Linux only.

    RLIMIT_DATA counts private writable memory, so a shared mapping of a file is exempt.
    """
    import resource

    status = Path("/proc/self/status").read_text()
    current_size = 1024 * int(re.search(r"VmData:\s*(\d+) kB", status)[1])
    previous_limits = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (current_size + byte_count, previous_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, previous_limits)
