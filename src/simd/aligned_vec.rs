//! A cache-line-aligned buffer.

use std::ops::{Deref, DerefMut};

use bytemuck::Zeroable;

use crate::error::Result;
use crate::memory::try_zeroed;

pub(crate) const CACHE_LINE_BYTES: usize = 64;

/// A buffer that starts on a cache line, so that no aligned vector straddles two. The size of `T`
/// must equal its alignment.
///
/// Its storage comes from `calloc`, so the pages that are never written take no memory. An aligned
/// allocation would be zeroed eagerly.
#[derive(Default)]
pub(crate) struct AlignedVec<T> {
    storage: Vec<T>,
    /// `start + len` is at most `storage.len()`.
    start: usize,
    len: usize,
}

impl<T: Copy + Zeroable> AlignedVec<T> {
    /// Sets the length to 0, and keeps the storage.
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// Changes the length, as [`Vec::resize`] does.
    pub fn try_resize(&mut self, len: usize, fill: T) -> Result<()> {
        let old_len = self.len.min(len);
        if self.start + len > self.storage.len() {
            let mut grown = AlignedVec::allocate_zeroed(len.max(2 * old_len))?;
            grown[..old_len].copy_from_slice(self);
            *self = grown;
        }
        self.len = len;
        self[old_len..].fill(fill);
        Ok(())
    }

    /// Makes the length at least `min_len`, without writing any element. If the buffer grows, all
    /// its elements become zero.
    pub fn try_reserve_scratch(&mut self, min_len: usize) -> Result<()> {
        if self.len < min_len {
            // The old storage is freed first.
            *self = AlignedVec { storage: Vec::new(), start: 0, len: 0 };
            // The margin covers the differences between bootstrap samples.
            *self = AlignedVec::allocate_zeroed(min_len + min_len / 32)?;
        }
        Ok(())
    }

    fn allocate_zeroed(len: usize) -> Result<Self> {
        let storage = try_zeroed::<T>(len + CACHE_LINE_BYTES / size_of::<T>())?;
        let start = storage.as_ptr().addr().wrapping_neg() % CACHE_LINE_BYTES / size_of::<T>();
        Ok(AlignedVec { storage, start, len })
    }
}

impl<T> Deref for AlignedVec<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: every method keeps `start + len` within `storage`.
        unsafe { self.storage.get_unchecked(self.start..self.start + self.len) }
    }
}

impl<T> DerefMut for AlignedVec<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        // SAFETY: as in `deref`.
        unsafe { self.storage.get_unchecked_mut(self.start..self.start + self.len) }
    }
}
