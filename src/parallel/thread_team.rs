//! Worker threads that spin briefly between two steps, so that a step starts without a system call.
//!
//! An idle rayon thread polls for work between calls of `sched_yield`, which take over a microsecond
//! each in a virtual machine. A boosted tree has dozens of steps of about ten microseconds.
//!
//! No step depends on a worker: the caller runs every task that no worker has started.

use std::hint::spin_loop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

/// The iterations after which a waiting thread stops spinning. They take about 50 microseconds on
/// Zen 3, as long as it takes to wake a sleeping thread.
const SPIN_LIMIT: usize = 2000;

type TaskFn<'a> = dyn FnMut() + Send + 'a;

/// The channel to one worker. The alignment prevents false sharing.
#[derive(Default)]
#[repr(align(128))]
struct WorkerSlot {
    /// The worker holds the lock while it runs the task.
    task: Mutex<Option<&'static mut TaskFn<'static>>>,
    /// The flags only guide scheduling. The lock orders all accesses to the data of a task.
    has_task: AtomicBool,
    has_worker: AtomicBool,
}

/// The workers of one caller, which must be a thread of a rayon pool.
#[derive(Default)]
pub(super) struct ThreadTeam {
    slots: Vec<Arc<WorkerSlot>>,
}

impl ThreadTeam {
    /// Runs `tasks` in parallel, and returns their results in order. A task's index determines its
    /// thread, so that its data stays in one cache. The first task runs on the calling thread.
    pub fn run_tasks<T: Send>(
        &mut self,
        tasks: impl Iterator<Item = impl FnOnce() -> T + Send>,
    ) -> impl Iterator<Item = T> {
        let mut states = Vec::from_iter(tasks.map(|task| (Some(task), None)));
        let mut runners = Vec::from_iter(states.iter_mut().map(|(task, result)| {
            move || *result = task.take().map(|task| catch_unwind(AssertUnwindSafe(task)))
        }));
        if let Some((first_runner, other_runners)) = runners.split_first_mut() {
            let worker_count = other_runners.len();
            self.slots.resize_with(worker_count.max(self.slots.len()), Arc::default);
            let pending = PendingTasks(&self.slots[..worker_count]);
            for (slot, runner) in self.slots.iter().zip(other_runners) {
                // SAFETY: only the lifetimes change. `pending` is dropped before `runners`, also
                // during a panic. That removes the reference, or waits for the worker to finish.
                let task = unsafe {
                    std::mem::transmute::<&mut TaskFn, &'static mut TaskFn<'static>>(runner)
                };
                slot.submit_task(task);
            }
            first_runner();
            drop(pending);
        }
        drop(runners);
        let results = states.into_iter().filter_map(|(_, result)| result);
        results.map(|result| result.unwrap_or_else(|payload| resume_unwind(payload)))
    }
}

/// Completes the tasks of its slots when it is dropped.
struct PendingTasks<'a>(&'a [Arc<WorkerSlot>]);

impl Drop for PendingTasks<'_> {
    fn drop(&mut self) {
        self.0.iter().for_each(|slot| slot.complete_task());
    }
}

impl WorkerSlot {
    fn submit_task(self: &Arc<Self>, task: &'static mut TaskFn<'static>) {
        *self.lock_task() = Some(task);
        self.has_task.store(true, Relaxed);
        if !self.has_worker.load(Relaxed) {
            self.has_worker.store(true, Relaxed);
            let slot = Arc::clone(self);
            rayon::spawn(move || slot.run_worker());
        }
    }

    /// Runs the task, or waits for the thread that has started it.
    fn complete_task(&self) {
        let mut guard = self.lock_task();
        self.has_task.store(false, Relaxed);
        if let Some(task) = guard.take() {
            task();
        }
    }

    /// Runs tasks until none arrives within [`SPIN_LIMIT`], and then returns the thread to its pool.
    fn run_worker(&self) {
        let poll_task = |_| {
            spin_loop();
            self.has_task.load(Relaxed)
        };
        while (0..SPIN_LIMIT).any(poll_task) {
            self.complete_task();
        }
        self.has_worker.store(false, Relaxed);
    }

    /// Unlike [`Mutex::lock`], it does not sleep while a short task ends.
    fn lock_task(&self) -> MutexGuard<'_, Option<&'static mut TaskFn<'static>>> {
        for _ in 0..SPIN_LIMIT {
            if let Ok(guard) = self.task.try_lock() {
                return guard;
            }
            spin_loop();
        }
        self.task.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use rayon::ThreadPoolBuilder;

    use super::*;

    /// Runs steps of 64 tasks on a pool of `thread_count` threads, and waits until every worker has
    /// returned its thread to the pool.
    fn run_steps(thread_count: usize) {
        let pool = ThreadPoolBuilder::new().num_threads(thread_count).build().unwrap();
        let mut team = ThreadTeam::default();
        pool.install(|| {
            for step in 0..200 {
                let results = team.run_tasks((0..64).map(|index| move || step + index));
                assert!(results.eq(step..step + 64));
            }
        });
        while team.slots.iter().any(|slot| slot.has_worker.load(Relaxed)) {
            std::thread::yield_now();
        }
    }

    #[test]
    fn caller_runs_the_tasks_if_no_worker_gets_a_thread() {
        run_steps(1);
    }

    #[test]
    fn steps_complete_and_workers_stop_with_more_threads_than_cores() {
        run_steps(4 * std::thread::available_parallelism().map_or(1, usize::from));
    }
}
