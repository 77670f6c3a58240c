//! Thread pools and cancellation.

mod job;
mod poller;
mod pool;
mod scheduler;
#[cfg(test)]
mod tests;
mod thread_team;

pub use job::Job;
pub use scheduler::TaskScheduler;
