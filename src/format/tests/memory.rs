//! Measures the peak heap usage of a thread.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    /// Both are relative to the start of the measurement.
    static CURRENT_BYTES: Cell<isize> = const { Cell::new(0) };
    static PEAK_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn record_allocation(size_change: isize) {
    let current_bytes = CURRENT_BYTES.get() + size_change;
    CURRENT_BYTES.set(current_bytes);
    PEAK_BYTES.set(PEAK_BYTES.get().max(current_bytes));
}

// SAFETY: every call is forwarded unchanged to `System`, and counting does not allocate.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record_allocation(layout.size() as isize);
        // SAFETY: the caller upholds the contract of `GlobalAlloc::alloc`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record_allocation(-(layout.size() as isize));
        // SAFETY: `alloc` obtained `pointer` from `System`, with this `layout`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// Returns the result of `operation`, and its peak allocation on this thread in bytes.
pub fn measure_peak_memory<T>(operation: impl FnOnce() -> T) -> (T, usize) {
    CURRENT_BYTES.set(0);
    PEAK_BYTES.set(0);
    let result = operation();
    (result, PEAK_BYTES.get() as usize)
}
