"""Fits a forest's trees in this process, or on the workers of the active joblib backend."""

import pickle
import threading
import weakref
from collections.abc import Iterator
from itertools import cycle, pairwise
from typing import Any, Self

import joblib
import numpy as np
from joblib.parallel import get_active_backend

from .. import _core
from .._progress import ProgressCallback
from .._threads import is_cluster_backend
from .._training import TrainingData
from .._types import Array
from .fit_config import ForestConfig

# Short ranges balance the load across workers, and limit the work that is lost with a worker.
_RANGES_PER_THREAD = 4
# The number of attempts before a backend's failure is raised. It equals Dask's default.
_MAX_ATTEMPTS = 4

#: The Dask future of each live configuration and training set, by its `id` and the client's.
_futures: dict[tuple[int, str], Any] = {}
#: The threads of a worker share their data, and the first to acquire this lock ranks it.
_ranking_lock = threading.Lock()


def fit_trees_on_backend(
    config: ForestConfig,
    training: TrainingData,
    tree_indices: range,
    thread_count: int,
    progress: ProgressCallback | None = None,
) -> _core.Model:
    """Fit the trees at `tree_indices`."""
    backend, n_jobs = get_active_backend()
    is_dask = type(backend).__module__ == "joblib._dask"
    if not is_cluster_backend(backend) or (is_dask and _is_dask_worker()):
        return config.fit_trees(training, tree_indices, thread_count, progress)
    # Ranking raises any error in the data before the data is transferred.
    config.get_dataset(training, thread_count)
    if is_dask:
        results = _fit_with_dask(backend, config, training, tree_indices)
    else:
        results = _fit_with_joblib(n_jobs or -1, config, training, tree_indices)
    trees_by_start = {}
    completed_count = 0
    for indices, trees in results:
        trees_by_start[indices.start] = trees
        completed_count += len(indices)
        if progress:
            progress(completed_count)
    return _core.Model.concatenate([trees_by_start[start] for start in sorted(trees_by_start)])


def _split_range(indices: range, max_count: int) -> list[range]:
    """Split `indices` evenly. Longer ranges come first, which balances round-robin assignment."""
    range_count = min(len(indices), max_count)
    length, remainder = divmod(len(indices), range_count)
    offsets = [index * length + min(index, remainder) for index in range(range_count + 1)]
    return [indices[start:stop] for start, stop in pairwise(offsets)]


def _fit_range(config: ForestConfig, training: TrainingData, tree_indices: range) -> _core.Model:
    """Run on a worker, in the one thread that the backend assigns to a task."""
    with _ranking_lock:
        config.get_dataset(training, 1)
    return config.fit_trees(training, tree_indices, 1)


def _is_dask_worker() -> bool:
    from distributed import get_worker

    try:
        get_worker()
    except ValueError:
        return False
    return True


def _fit_with_dask(
    backend: Any, config: ForestConfig, training: TrainingData, tree_indices: range
) -> Iterator[tuple[range, _core.Model]]:
    """Use the backend's client: joblib would scatter the data, which is lost with its worker."""
    from distributed import as_completed

    client = backend.client
    options = backend.submit_kwargs
    ranges = _split_range(tree_indices, _RANGES_PER_THREAD * max(backend.effective_n_jobs(-1), 1))
    inputs = [_submit_once(client, value, options) for value in (config, training)]
    # Without a preferred worker, Dask queues all tasks on the one that has the data first.
    workers = cycle([worker for worker, count in client.nthreads().items() for _ in range(count)])
    range_by_future = {}
    try:
        for indices in ranges:
            task_options = options
            if (worker := next(workers, None)) and "workers" not in options:
                task_options = {"workers": worker, "allow_other_workers": True} | options
            future = client.submit(_fit_payloads, *inputs, indices, pure=False, **task_options)
            range_by_future[future] = indices
        for future in as_completed(range_by_future, loop=client.loop):
            yield range_by_future.pop(future), future.result()
            future.release()
    finally:
        client.cancel(list(range_by_future))


def _submit_once(client: Any, value: Any, options: dict[str, Any]) -> Any:
    """Return a future of `value` that the scheduler can recompute, and each worker fetches once."""
    import dask

    # With n_estimators="auto", each batch of trees needs the same values again.
    key = id(value), client.id
    if key not in _futures:
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1PB"}):
            _futures[key] = client.submit(_AlignedPayload(value).get_self, pure=False, **options)
        weakref.finalize(value, _futures.pop, key)
    return _futures[key]


class _AlignedPayload:
    """Keeps a value's arrays aligned for the engine. Dask leaves them at any message offset."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def get_self(self) -> Self:
        return self

    def __getstate__(self) -> tuple[bytes, list[Array]]:
        import cloudpickle

        buffers: list[pickle.PickleBuffer] = []
        header = cloudpickle.dumps(self.value, protocol=5, buffer_callback=buffers.append)
        return header, [np.asarray(buffer.raw()) for buffer in buffers]

    def __setstate__(self, state: tuple[bytes, list[Array]]) -> None:
        header, buffers = state
        aligned = [buffer.copy() if buffer.ctypes.data % 8 else buffer for buffer in buffers]
        self.value = pickle.loads(header, buffers=aligned)


def _fit_payloads(
    config: _AlignedPayload, training: _AlignedPayload, tree_indices: range
) -> _core.Model:
    return _fit_range(config.value, training.value, tree_indices)


def _fit_with_joblib(
    n_jobs: int, config: ForestConfig, training: TrainingData, tree_indices: range
) -> Iterator[tuple[range, _core.Model]]:
    """Assign one range to each worker, since every task carries a copy of the data."""
    ranges = _split_range(tree_indices, joblib.effective_n_jobs(n_jobs))
    for remaining_attempts in reversed(range(_MAX_ATTEMPTS)):
        tasks = (joblib.delayed(_try_fit_range)(config, training, indices) for indices in ranges)
        try:
            results = joblib.Parallel(n_jobs, batch_size=1)(tasks)
            break
        except Exception:
            # The tasks return their exceptions, so this one reports a lost worker.
            if not remaining_attempts:
                raise
    for indices, result in zip(ranges, results, strict=True):
        if isinstance(result, Exception):
            raise result
        yield indices, result


def _try_fit_range(
    config: ForestConfig, training: TrainingData, tree_indices: range
) -> _core.Model | Exception:
    try:
        return _fit_range(config, training, tree_indices)
    except Exception as error:
        return error
