//! A global allocator that survives the failure of a small allocation.
//!
//! Large buffers are allocated through [`crate::memory`]. But when many trees fill the address
//! space, the allocation that fails can be any `Arc` or short `Vec`, which would abort the process.
//! [`ReserveAllocator`] then frees an emergency reserve and retries, and [`check_reserve`] makes
//! the running jobs return [`Error::OutOfMemory`].

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicPtr};

use crate::error::{Error, Result};

/// The reserve is never written, so it takes address space but no physical memory.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 16 << 20]>();
/// A larger request fails instead, so that the reserve lasts until every thread has stopped.
const MAX_RETRIED_BYTES: usize = RESERVE_LAYOUT.size() / 8;

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());
static IS_EXHAUSTED: AtomicBool = AtomicBool::new(false);

/// The system allocator, with one retry after freeing the reserve.
pub struct ReserveAllocator;

/// Fails if a small allocation has failed since the last [`acquire_reserve`].
#[inline]
pub fn check_reserve() -> Result<()> {
    if IS_EXHAUSTED.load(Relaxed) { Err(Error::OutOfMemory) } else { Ok(()) }
}

/// Allocates the reserve, unless it is already held.
pub fn acquire_reserve() -> Result<()> {
    if RESERVE.load(Relaxed).is_null() {
        // SAFETY: the layout has a non-zero size.
        let block = unsafe { System.alloc(RESERVE_LAYOUT) };
        if block.is_null() {
            return Err(Error::OutOfMemory);
        }
        replace_reserve(block);
    }
    if IS_EXHAUSTED.load(Relaxed) {
        IS_EXHAUSTED.store(false, Relaxed);
    }
    Ok(())
}

fn replace_reserve(block: *mut u8) {
    let previous = RESERVE.swap(block, AcqRel);
    if !previous.is_null() {
        // SAFETY: `acquire_reserve` allocated it with this layout, and the swap took ownership.
        unsafe { System.dealloc(previous, RESERVE_LAYOUT) };
    }
}

#[inline(always)]
fn allocate_with_retry(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if !block.is_null() || size > MAX_RETRIED_BYTES {
        return block;
    }
    release_reserve();
    allocate()
}

#[cold]
fn release_reserve() {
    IS_EXHAUSTED.store(true, Relaxed);
    replace_reserve(null_mut());
    // Another thread may have taken the pointer without having freed it yet.
    std::thread::sleep(std::time::Duration::from_millis(1));
}

// SAFETY: every method forwards its arguments to `System`. A failed call has no effect, so it can
// be repeated.
unsafe impl GlobalAlloc for ReserveAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc`.
        allocate_with_retry(layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc_zeroed`.
        allocate_with_retry(layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: the caller upholds the contract of `GlobalAlloc::realloc`.
        allocate_with_retry(new_size, || unsafe { System.realloc(block, layout, new_size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller upholds the contract of `GlobalAlloc::dealloc`.
        unsafe { System.dealloc(block, layout) }
    }
}
