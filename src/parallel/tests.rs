//! Tests of jobs.

use std::sync::{Barrier, Mutex};
use std::thread;

use super::Job;
use super::pool::PoolRegistry;
use crate::error::{Error, Result};

#[test]
fn map_preserves_task_order() {
    let squares = Job::run(3, |_| true, |job| job.map(0..100, |value| Ok(value * value)));
    assert_eq!(squares, Ok((0..100).map(|value| value * value).collect()));
}

#[test]
fn callback_cancels_infinite_loop() {
    let loop_until_cancelled = |job: &Job| -> Result<()> {
        loop {
            job.check_cancelled()?;
        }
    };
    for thread_count in [1, 2] {
        let result = Job::run(thread_count, |_| false, loop_until_cancelled);
        assert_eq!(result, Err(Error::Interrupted));
    }
}

#[test]
fn job_runs_on_calling_thread_until_workers_are_free() {
    let other_job_lease = Mutex::new(PoolRegistry::get_shared().try_lease(2).unwrap());
    let calling_thread = thread::current().id();
    let run_task = |index| {
        if index == 2 {
            other_job_lease.lock().unwrap().take();
        }
        Ok(thread::current().id() == calling_thread)
    };
    let is_on_calling_thread = Job::run(2, |_| true, |job| job.map(0..6, run_task));
    assert_eq!(is_on_calling_thread, Ok(vec![true, true, true, false, false, false]));
}

#[test]
fn thread_is_idle_only_while_tasks_are_fewer_than_threads() {
    let barrier = Barrier::new(2);
    let check_idle_threads = |job: &Job| {
        let check_while_both_run = || {
            barrier.wait();
            let has_idle_thread = job.has_idle_thread();
            barrier.wait();
            has_idle_thread
        };
        let before = job.has_idle_thread();
        let during_join = job.join(check_while_both_run, check_while_both_run);
        let during_map = job.map(0..2, |_| Ok(check_while_both_run()))?;
        Ok((before, during_join, during_map, job.has_idle_thread()))
    };
    let expected = (true, (false, false), vec![false, false], true);
    assert_eq!(Job::run(2, |_| true, check_idle_threads), Ok(expected));
}
