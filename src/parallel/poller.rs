//! Calls back the caller of a job at regular intervals.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The interval between two calls of a job's `should_continue` callback.
pub(super) const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A job on the calling thread reads the clock once in this many checks, as a read costs as much as a tree traversal.
const CHECKS_PER_CLOCK_READ: u32 = 32;
/// If two clock reads are further apart than this, the next check reads the clock again.
const SLOW_CHECK_INTERVAL: Duration = Duration::from_millis(1);

/// Receives the progress of a job, and returns whether the job should continue.
type Callback = Box<dyn Fn(usize) -> bool + Send + Sync>;

/// A job's callback, and the timer for it while the job occupies the calling thread. Only that thread
/// uses it, so the countdown needs no read-modify-write instruction.
pub(super) struct Poller {
    callback: Callback,
    checks_until_clock_read: AtomicU32,
    times: Mutex<Option<PollTimes>>,
}

struct PollTimes {
    last_clock_read: Instant,
    last_poll: Instant,
}

impl Poller {
    pub fn new(callback: Callback) -> Poller {
        Poller {
            callback,
            checks_until_clock_read: AtomicU32::new(CHECKS_PER_CLOCK_READ / 4),
            times: Mutex::new(None),
        }
    }

    pub fn should_continue(&self, progress: usize) -> bool {
        (self.callback)(progress)
    }

    #[inline]
    pub fn is_poll_due(&self) -> bool {
        let remaining = self.checks_until_clock_read.load(Relaxed);
        self.checks_until_clock_read.store(remaining.wrapping_sub(1), Relaxed);
        remaining == 0 && self.has_interval_elapsed()
    }

    #[cold]
    fn has_interval_elapsed(&self) -> bool {
        let now = Instant::now();
        let mut times = self.times.lock().unwrap_or_else(PoisonError::into_inner);
        let is_first_read = times.is_none();
        let times = times.get_or_insert(PollTimes { last_clock_read: now, last_poll: now });
        let is_slow = is_first_read || now - times.last_clock_read > SLOW_CHECK_INTERVAL;
        let skipped_checks = if is_slow { 0 } else { CHECKS_PER_CLOCK_READ };
        self.checks_until_clock_read.store(skipped_checks, Relaxed);
        times.last_clock_read = now;
        let is_due = now - times.last_poll >= POLL_INTERVAL;
        if is_due {
            times.last_poll = now;
        }
        is_due
    }
}
