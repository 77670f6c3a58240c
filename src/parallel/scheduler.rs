//! Short fork-join steps, such as those of one node of a boosted tree.

use std::sync::Mutex;

use super::job::Job;
use super::thread_team::ThreadTeam;
use crate::error::Result;

/// Runs tasks on a fixed number of a job's threads, in contiguous partitions. Unlike
/// [`Job::map`] it collects no results, because a step may take only a few microseconds.
pub struct TaskScheduler<'a> {
    pub(crate) job: &'a Job,
    thread_count: usize,
    team: Mutex<ThreadTeam>,
}

impl<'a> TaskScheduler<'a> {
    /// A scheduler that uses up to `max_threads` of the job's threads.
    pub fn new(job: &'a Job, max_threads: usize) -> Self {
        TaskScheduler {
            job,
            thread_count: max_threads.clamp(1, job.thread_count()),
            team: Mutex::default(),
        }
    }

    /// A scheduler that runs every task on the calling thread.
    pub fn single_threaded(job: &'a Job) -> Self {
        TaskScheduler::new(job, 1)
    }

    /// The number of threads, including the calling one.
    pub fn thread_count(&self) -> usize {
        self.thread_count
    }

    /// Calls `run_task` with each task. The threads get contiguous partitions of equal size.
    pub fn for_each_task<T: Send>(
        &self,
        mut tasks: impl ExactSizeIterator<Item = T>,
        run_task: impl Fn(T) -> Result<()> + Sync,
    ) -> Result<()> {
        let partition_count = self.thread_count.min(tasks.len());
        // A nested call finds the team locked.
        let is_parallel = partition_count > 1 && self.job.is_on_pool();
        let Some(Ok(mut team)) = is_parallel.then(|| self.team.try_lock()) else {
            return tasks.try_for_each(run_task);
        };
        let mut tasks = Vec::from_iter(tasks.map(Some));
        let mut remaining_tasks = &mut tasks[..];
        let run_task = &run_task;
        let partitions = (1..=partition_count).rev().map(|remaining_count| {
            let len = remaining_tasks.len() / remaining_count;
            let partition = remaining_tasks.split_off_mut(..len).unwrap_or_default();
            move || partition.iter_mut().filter_map(Option::take).try_for_each(run_task)
        });
        team.run_tasks(partitions).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Error;

    #[test]
    fn for_each_task_runs_every_task_once_and_propagates_errors() {
        let run_tasks = |job: &Job| {
            let scheduler = TaskScheduler::new(job, 3);
            let mut call_counts = [0; 7];
            for _ in 0..500 {
                scheduler.for_each_task(call_counts.iter_mut(), |count| {
                    *count += 1;
                    Ok(())
                })?;
            }
            assert_eq!(call_counts, [500; 7]);
            let fail_last_task = |task| if task == 6 { Err(Error::Interrupted) } else { Ok(()) };
            scheduler.for_each_task(0..7, fail_last_task)
        };
        assert_eq!(Job::run(4, |_| true, run_tasks), Err(Error::Interrupted));
    }

    #[test]
    fn for_each_task_runs_tasks_concurrently_and_can_be_nested() {
        let run_tasks = |job: &Job| {
            let scheduler = TaskScheduler::new(job, 3);
            // The barrier opens only if each task has its own thread.
            let barrier = std::sync::Barrier::new(3);
            scheduler.for_each_task(0..3, |_| {
                barrier.wait();
                scheduler.for_each_task(0..3, |_| job.map(0..4, Ok).map(drop))
            })
        };
        assert_eq!(Job::run(3, |_| true, run_tasks), Ok(()));
    }

    #[test]
    #[should_panic(expected = "task 1 panicked")]
    fn for_each_task_resumes_a_panic_on_the_calling_thread() {
        let run_task = |task| if task == 1 { panic!("task 1 panicked") } else { Ok(()) };
        _ = Job::run(2, |_| true, |job| TaskScheduler::new(job, 2).for_each_task(0..2, run_task));
    }
}
