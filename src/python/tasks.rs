//! Runs Python code on the engine's threads, for work that NumPy or Arrow does without the GIL.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use pyo3::prelude::*;

use super::job::run_job;
use crate::error::Error;

/// Calls `run_task` with each index below `task_count`. It raises the exception of the lowest index
/// that fails, as a loop would.
#[pyfunction]
pub(crate) fn run_tasks(
    py: Python,
    run_task: Py<PyAny>,
    task_count: usize,
    thread_count: usize,
) -> PyResult<()> {
    let first_failed_index = AtomicUsize::new(usize::MAX);
    let outcomes = run_job(py, thread_count, |job| {
        job.map(0..task_count, |index| {
            if index > first_failed_index.load(Relaxed) {
                return Ok(Ok(()));
            }
            let outcome = Python::try_attach(|py| run_task.call1(py, (index,)).map(drop));
            if let Some(Err(_)) = outcome {
                first_failed_index.fetch_min(index, Relaxed);
            }
            // The interpreter is shutting down if a thread cannot attach.
            outcome.ok_or(Error::Interrupted)
        })
    })?;
    outcomes.into_iter().collect()
}
