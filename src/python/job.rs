//! Runs core jobs without the GIL, with signal handling and progress reports.

use std::cell::Cell;

use pyo3::prelude::*;

use crate::allocator::acquire_reserve;
use crate::error::Result;
use crate::parallel::Job;

thread_local! {
    /// The exception that a signal handler or a progress callback raised during this thread's job.
    static POLL_EXCEPTION: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs `task` without the GIL. If `thread_count` is 1, it runs on the calling thread.
pub(crate) fn run_job<T: Send>(
    py: Python,
    thread_count: usize,
    task: impl FnOnce(&Job) -> Result<T> + Send,
) -> PyResult<T> {
    run_job_with_progress(py, thread_count, None, task)
}

/// Like [`run_job`], and calls `progress` periodically with the number of completed work units.
pub(crate) fn run_job_with_progress<T: Send>(
    py: Python,
    thread_count: usize,
    progress: Option<Py<PyAny>>,
    task: impl FnOnce(&Job) -> Result<T> + Send,
) -> PyResult<T> {
    acquire_reserve()?;
    let should_continue = move |completed_count| poll_python(progress.as_ref(), completed_count);
    let result = py.detach(|| Job::run(thread_count, should_continue, task));
    if result.is_err() {
        // The job's buffers are free again. If this fails, the next call reports it.
        _ = acquire_reserve();
    }
    POLL_EXCEPTION.take().map_or(result.map_err(PyErr::from), Err)
}

/// Runs pending signal handlers and `progress`, and returns whether none raised an exception.
fn poll_python(progress: Option<&Py<PyAny>>, completed_count: usize) -> bool {
    let report_progress = |py: Python| {
        py.check_signals()?;
        progress.map_or(Ok(()), |progress| progress.call1(py, (completed_count,)).map(drop))
    };
    // An interpreter that is shutting down has no signals to deliver.
    let exception = Python::try_attach(report_progress).and_then(PyResult::err);
    let should_continue = exception.is_none();
    POLL_EXCEPTION.set(exception);
    should_continue
}
