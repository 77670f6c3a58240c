//! Runs parallel tasks, with progress reporting and cancellation.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use super::poller::{POLL_INTERVAL, Poller};
use super::pool::{PoolLease, PoolRegistry};
use crate::allocator::check_reserve;
use crate::error::{Error, Result};
use crate::memory::{try_collect, try_from_iter, try_push};

/// The execution context of one call: it schedules tasks, counts progress and holds the cancellation flag.
///
/// A job never waits for another. While other jobs use the worker threads it runs on the calling
/// thread, and moves to the workers between two tasks once they are free.
pub struct Job {
    thread_count: usize,
    is_on_pool: AtomicBool,
    /// The number of running and queued tasks. It only guides scheduling.
    open_task_count: AtomicUsize,
    cancelled: AtomicBool,
    progress: AtomicUsize,
    poller: Option<Poller>,
}

impl Job {
    fn new(thread_count: usize, poller: Option<Poller>) -> Job {
        Job {
            thread_count: thread_count.max(1),
            is_on_pool: AtomicBool::new(false),
            open_task_count: AtomicUsize::new(1),
            cancelled: AtomicBool::new(false),
            progress: AtomicUsize::new(0),
            poller,
        }
    }

    /// A job that runs on the calling thread, and cannot be cancelled.
    pub fn inline() -> Job {
        Job::new(1, None)
    }

    /// Runs `work` on `thread_count` threads; one is the calling thread. Meanwhile `should_continue`
    /// is called on the calling thread with the progress so far. Once it returns `false`, the work
    /// ends with [`Error::Interrupted`].
    pub fn run<T: Send>(
        thread_count: usize,
        should_continue: impl Fn(usize) -> bool + Send + Sync + 'static,
        work: impl FnOnce(&Job) -> Result<T> + Send,
    ) -> Result<T> {
        let job = &Job::new(thread_count, Some(Poller::new(Box::new(should_continue))));
        job.run_step(|| work(job))
    }

    /// Runs `step` on the worker threads if they are free, and otherwise on this thread. A long
    /// loop that uses only a [`super::TaskScheduler`] calls it for each iteration.
    pub fn run_step<T: Send>(&self, step: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        match self.try_lease_pool()? {
            Some(lease) => self.run_on_pool(&lease, step),
            None => step(),
        }
    }

    fn try_lease_pool(&self) -> Result<Option<PoolLease<'static>>> {
        if self.thread_count == 1 || self.is_on_pool() {
            return Ok(None);
        }
        PoolRegistry::get_shared().try_lease(self.thread_count)
    }

    fn run_on_pool<T: Send>(
        &self,
        lease: &PoolLease,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        self.is_on_pool.store(true, Relaxed);
        let result = lease.pool().in_place_scope(|scope| {
            let (sender, receiver) = channel();
            scope.spawn(move |_| drop(sender.send(work())));
            loop {
                match receiver.recv_timeout(POLL_INTERVAL) {
                    Ok(result) => return result,
                    // The work panicked, and the scope is about to resume the panic.
                    Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
                    Err(RecvTimeoutError::Timeout) => self.poll(),
                }
            }
        });
        self.is_on_pool.store(false, Relaxed);
        result
    }

    /// Reports the progress, and cancels the job if the caller asks. It must run on the calling thread.
    #[cold]
    fn poll(&self) {
        if let Some(poller) = &self.poller
            && !self.cancelled.load(Relaxed)
            && !poller.should_continue(self.progress.load(Relaxed))
        {
            self.cancelled.store(true, Relaxed);
        }
    }

    #[inline]
    pub(super) fn is_on_pool(&self) -> bool {
        self.is_on_pool.load(Relaxed)
    }

    /// The maximum number of tasks that run concurrently.
    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Whether a thread has no task, so that dividing a running task would end the job sooner.
    #[inline]
    pub fn has_idle_thread(&self) -> bool {
        self.is_on_pool() && self.open_task_count.load(Relaxed) < self.thread_count
    }

    /// Fails once the job is cancelled, or memory is exhausted. Long tasks call it every few
    /// milliseconds.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        if !self.is_on_pool() && self.poller.as_ref().is_some_and(Poller::is_poll_due) {
            self.poll();
        }
        if self.cancelled.load(Relaxed) {
            return Err(Error::Interrupted);
        }
        check_reserve()
    }

    /// Runs `first` on this thread, while an idle thread runs `second`.
    pub fn join<A: Send, B: Send>(
        &self,
        first: impl FnOnce() -> A + Send,
        second: impl FnOnce() -> B + Send,
    ) -> (A, B) {
        if !self.is_on_pool() {
            return (first(), second());
        }
        let tasks = self.open_tasks(2);
        rayon::join(|| tasks.run_task(first), || tasks.run_task(second))
    }

    fn open_tasks(&self, task_count: usize) -> TaskGroup<'_> {
        self.open_task_count.fetch_add(task_count.saturating_sub(1), Relaxed);
        TaskGroup { job: self, remaining_count: AtomicUsize::new(task_count) }
    }

    /// Adds `increment` to the progress counter.
    pub fn add_progress(&self, increment: usize) {
        self.progress.fetch_add(increment, Relaxed);
    }

    /// Maps `tasks` to results in the same order. Idle threads steal tasks one at a time.
    pub fn map<I: Send, T: Send>(
        &self,
        tasks: impl IntoIterator<Item = I>,
        work: impl Fn(I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.map_with(tasks, || (), |(), task| work(task))
    }

    /// Like [`Job::map`], with scratch space that is reused from task to task.
    pub fn map_with<I: Send, Scratch: Send, T: Send>(
        &self,
        tasks: impl IntoIterator<Item = I>,
        create_scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&mut Scratch, I) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        if self.thread_count() == 1 {
            let mut scratch = create_scratch();
            let mut results = Vec::new();
            for task in tasks {
                self.check_cancelled()?;
                try_push(&mut results, work(&mut scratch, task)?)?;
            }
            return Ok(results);
        }
        let scratch_pool = Mutex::new(Vec::new());
        let lock_scratch_pool = || scratch_pool.lock().unwrap_or_else(PoisonError::into_inner);
        let run_slot = |slot: &mut TaskSlot<I, T>| -> Result<()> {
            self.check_cancelled()?;
            let reused_scratch = lock_scratch_pool().pop();
            let mut scratch = reused_scratch.unwrap_or_else(&create_scratch);
            let task = slot.task.take().expect("each task runs once");
            slot.result = Some(work(&mut scratch, task)?);
            lock_scratch_pool().push(scratch);
            Ok(())
        };
        // Rayon's own `collect` allocates infallibly.
        let slots = tasks.into_iter().map(|task| TaskSlot { task: Some(task), result: None });
        let mut slots = try_from_iter(slots)?;
        self.run_tasks(&mut slots, run_slot)?;
        try_collect(slots.into_iter().map(|slot| slot.result.expect("each task has run")))
    }

    /// Runs `tasks` on this thread until the worker threads are free, and the rest on those.
    fn run_tasks<T: Send>(
        &self,
        tasks: &mut [T],
        run_task: impl Fn(&mut T) -> Result<()> + Sync,
    ) -> Result<()> {
        let run_in_parallel = |tasks: &mut [T]| {
            let group = self.open_tasks(tasks.len());
            let tasks = tasks.par_iter_mut().with_max_len(1);
            tasks.try_for_each(|task| group.run_task(|| run_task(task)))
        };
        if self.is_on_pool() {
            return run_in_parallel(tasks);
        }
        for index in 0..tasks.len() {
            if let Some(lease) = self.try_lease_pool()? {
                return self.run_on_pool(&lease, || run_in_parallel(&mut tasks[index..]));
            }
            run_task(&mut tasks[index])?;
        }
        Ok(())
    }

    /// Like [`Job::map_with`], but holds only a few results at once. `consume` gets them in the order
    /// of the tasks, so that its sums do not depend on the thread count.
    pub fn fold_in_order<I: Send, Scratch: Send, T: Send>(
        &self,
        tasks: impl IntoIterator<Item = I>,
        create_scratch: impl Fn() -> Scratch + Sync,
        work: impl Fn(&mut Scratch, I) -> Result<T> + Sync,
        mut consume: impl FnMut(T),
    ) -> Result<()> {
        let mut tasks = tasks.into_iter().peekable();
        while tasks.peek().is_some() {
            let batch = tasks.by_ref().take(8 * self.thread_count());
            self.map_with(batch, &create_scratch, &work)?.into_iter().for_each(&mut consume);
        }
        Ok(())
    }
}

/// Tasks that replace their parent in the job's count of open tasks. The last one to end passes its
/// entry back to the parent.
struct TaskGroup<'a> {
    job: &'a Job,
    remaining_count: AtomicUsize,
}

impl TaskGroup<'_> {
    fn run_task<T>(&self, task: impl FnOnce() -> T) -> T {
        let result = task();
        if self.remaining_count.fetch_sub(1, Relaxed) > 1 {
            self.job.open_task_count.fetch_sub(1, Relaxed);
        }
        result
    }
}

struct TaskSlot<I, T> {
    task: Option<I>,
    result: Option<T>,
}
