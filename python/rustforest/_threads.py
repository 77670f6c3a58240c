"""Resolves the number of threads for a call into the engine."""

import functools
import os
from typing import Any, ClassVar

import joblib
import threadpoolctl
from joblib.parallel import (
    LokyBackend,
    MultiprocessingBackend,
    SequentialBackend,
    get_active_backend,
)

# Below this many rows times trees, a job ends before a second thread would start.
_MIN_PARALLEL_WORK = 8_000
# More threads than this per core only add overhead, and may fail to spawn.
_MAX_THREADS_PER_CORE = 8


class ThreadLimitController(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` cap the default thread count, process-wide."""

    # The limit that scikit-learn's gradient boosting follows is the one for OpenMP.
    user_api = "openmp"
    internal_api = "rustforest"
    filename_prefixes = ("_core",)
    check_symbols = ("rustforest_threadpoolctl_marker",)

    limit: ClassVar[int | None] = None

    def get_num_threads(self) -> int:
        return self.limit or _count_cores(os.getpid())

    def set_num_threads(self, num_threads: int) -> None:
        is_limiting = 0 < num_threads < _count_cores(os.getpid())
        ThreadLimitController.limit = int(num_threads) if is_limiting else None

    def get_version(self) -> None:
        return None


threadpoolctl.register(ThreadLimitController)


def resolve_thread_count(n_jobs: int | None, work: int = _MIN_PARALLEL_WORK) -> int:
    """Return the engine's thread count for `work` steps, each about one row in one tree."""
    if work < _MIN_PARALLEL_WORK and n_jobs != 0:
        return 1
    if n_jobs == 0:
        raise ValueError("n_jobs=0 has no meaning. Use None for all cores, or 1 for one.")
    backend, backend_n_jobs = get_active_backend()
    if isinstance(backend, SequentialBackend):
        return 1
    core_count = _count_cores(os.getpid())
    if n_jobs is None:
        # A cluster's n_jobs counts the cores of other machines.
        if backend_n_jobs is None or is_cluster_backend(backend):
            environment_limit = _get_environment_limit(is_nested=bool(backend.nesting_level))
            return min(
                core_count,
                environment_limit or core_count,
                ThreadLimitController.limit or core_count,
            )
        return resolve_thread_count(backend_n_jobs)
    count = int(n_jobs)
    return (
        min(count, _MAX_THREADS_PER_CORE * core_count)
        if count > 0
        else max(core_count + 1 + count, 1)
    )


def is_cluster_backend(backend: Any) -> bool:
    """Return whether a joblib backend's workers may be remote, as Dask's and Ray's are."""
    is_local = type(backend) in (LokyBackend, MultiprocessingBackend)
    return not is_local and not getattr(backend, "supports_sharedmem", False)


@functools.cache
def _count_cores(process_id: int) -> int:
    """Cached per process: reading a container's limits takes longer than a small fit."""
    return int(joblib.cpu_count())


def _get_environment_limit(is_nested: bool) -> int | None:
    """Return the limit that the caller's environment sets, as joblib does for its workers."""
    outermost_limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost_limit.isdecimal():
        return int(outermost_limit)
    return 1 if is_nested else None
