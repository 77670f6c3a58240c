//! The process's worker threads, which all calling threads share.
//!
//! A job has a rayon pool to itself, so that `n_jobs` limits it and no other job delays it. The
//! pools together have no more threads than the machine has cores, or than one job requests.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory::try_with_capacity;

/// The address space that a thread needs to start: a 2 MiB stack, and its thread-local storage.
const THREAD_STARTUP_BYTES: usize = 3 << 20;

/// The pools of one process.
pub(super) struct PoolRegistry {
    #[cfg_attr(test, expect(dead_code, reason = "the tests do not fork"))]
    process_id: u32,
    core_count: usize,
    state: Mutex<RegistryState>,
}

#[derive(Default)]
struct RegistryState {
    idle_pools: Vec<ThreadPool>,
    leased_thread_count: usize,
}

/// The exclusive use of a pool, until it is dropped.
pub(super) struct PoolLease<'a> {
    registry: &'a PoolRegistry,
    thread_count: usize,
    /// `None` while the threads are starting.
    pool: Option<ThreadPool>,
}

impl PoolRegistry {
    fn new(core_count: usize) -> PoolRegistry {
        PoolRegistry { process_id: std::process::id(), core_count, state: Mutex::default() }
    }

    /// Returns this process's registry. One that is inherited through `fork` is leaked: its threads
    /// are gone, and may have held its lock. For the same reason, no lock guards the pointer.
    #[cfg(not(test))]
    pub fn get_shared() -> &'static PoolRegistry {
        use std::sync::atomic::{AtomicPtr, Ordering};

        static SHARED: AtomicPtr<PoolRegistry> = AtomicPtr::new(std::ptr::null_mut());
        loop {
            let current = SHARED.load(Ordering::Acquire);
            // SAFETY: the pointer is null, or comes from `Box::leak` below.
            if let Some(registry) = unsafe { current.as_ref() }
                && registry.process_id == std::process::id()
            {
                return registry;
            }
            let core_count = std::thread::available_parallelism().map_or(1, usize::from);
            let registry = Box::leak(Box::new(PoolRegistry::new(core_count)));
            _ = SHARED.compare_exchange(current, registry, Ordering::Release, Ordering::Relaxed);
        }
    }

    /// Tests run concurrently, and each must get the threads that it requests.
    #[cfg(test)]
    pub fn get_shared() -> &'static PoolRegistry {
        thread_local! {
            static REGISTRY: &'static PoolRegistry = Box::leak(Box::new(PoolRegistry::new(2)));
        }
        REGISTRY.with(|registry| *registry)
    }

    /// Leases a pool of `thread_count` threads, unless other jobs are using the cores.
    pub fn try_lease(&self, thread_count: usize) -> Result<Option<PoolLease<'_>>> {
        let thread_limit = self.core_count.max(thread_count);
        let mut state = self.lock_state();
        if state.leased_thread_count + thread_count > thread_limit {
            return Ok(None);
        }
        state.leased_thread_count += thread_count;
        let has_size = |pool: &ThreadPool| pool.current_num_threads() == thread_count;
        let idle_index = state.idle_pools.iter().position(has_size);
        let pool = idle_index.map(|index| state.idle_pools.remove(index));
        while state.count_threads() > thread_limit {
            state.idle_pools.remove(0);
        }
        drop(state);
        let mut lease = PoolLease { registry: self, thread_count, pool };
        if lease.pool.is_none() {
            lease.pool = Some(start_pool(thread_count)?);
        }
        Ok(Some(lease))
    }

    fn lock_state(&self) -> MutexGuard<'_, RegistryState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl RegistryState {
    fn count_threads(&self) -> usize {
        let idle_sizes = self.idle_pools.iter().map(ThreadPool::current_num_threads);
        self.leased_thread_count + idle_sizes.sum::<usize>()
    }
}

impl PoolLease<'_> {
    pub fn pool(&self) -> &ThreadPool {
        self.pool.as_ref().expect("`try_lease` returns only started pools")
    }
}

impl Drop for PoolLease<'_> {
    fn drop(&mut self) {
        let mut state = self.registry.lock_state();
        state.leased_thread_count -= self.thread_count;
        state.idle_pools.extend(self.pool.take());
    }
}

fn start_pool(thread_count: usize) -> Result<ThreadPool> {
    let to_error = |cause: String| Error::ThreadSpawn { thread_count, cause };
    // The C library aborts if a thread gets its stack but not its thread-local storage.
    let headroom = try_with_capacity::<u8>(thread_count.saturating_mul(THREAD_STARTUP_BYTES));
    drop(std::hint::black_box(headroom).map_err(|cause| to_error(cause.to_string()))?);
    let builder = ThreadPoolBuilder::new().num_threads(thread_count);
    let pool = builder.thread_name(|index| format!("rustforest-{index}")).build();
    let pool = pool.map_err(|cause| to_error(cause.to_string()))?;
    // For the same reason, every thread must have started before the work can exhaust memory.
    pool.broadcast(|_| ());
    Ok(pool)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leases_share_the_cores() {
        let registry = PoolRegistry::new(4);
        let first = registry.try_lease(2).unwrap();
        let second = registry.try_lease(2).unwrap();
        assert!(first.is_some() && second.is_some());
        assert!(registry.try_lease(2).unwrap().is_none());
        drop(first);
        assert!(registry.try_lease(3).unwrap().is_none());
        assert!(registry.try_lease(2).unwrap().is_some());
    }

    #[test]
    fn idle_pools_are_reused_or_replaced() {
        let registry = PoolRegistry::new(4);
        let get_thread_ids = |thread_count| {
            let lease = registry.try_lease(thread_count).unwrap().unwrap();
            lease.pool().broadcast(|_| std::thread::current().id())
        };
        assert_eq!(get_thread_ids(2), get_thread_ids(2));
        for thread_count in [3, 6, 2, 4] {
            assert_eq!(get_thread_ids(thread_count).len(), thread_count);
            assert!(registry.lock_state().count_threads() <= thread_count.max(4));
        }
    }
}
