//! Fallible allocation. A failed `Vec` allocation aborts the process, so every buffer whose size
//! grows with the input is allocated through these functions or `Vec::try_reserve`.
//! [`crate::allocator`] covers the small allocations.

use bytemuck::Zeroable;

use crate::allocator::check_reserve;
use crate::error::{Error, Result};

/// Returns an empty vector with space for `capacity` elements.
pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    check_reserve()?;
    let mut vector = Vec::new();
    vector.try_reserve_exact(capacity)?;
    Ok(vector)
}

/// The fallible form of `vec![value; len]`.
pub fn try_filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut vector = try_with_capacity(len)?;
    vector.resize(len, value);
    Ok(vector)
}

/// The fallible form of `vec![0; len]`. It uses `calloc`, so untouched pages cost nothing.
pub fn try_zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    check_reserve()?;
    bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory)
}

/// The fallible form of `to_vec`.
pub fn try_to_vec<T: Clone>(items: &[T]) -> Result<Vec<T>> {
    let mut vector = try_with_capacity(items.len())?;
    vector.extend_from_slice(items);
    Ok(vector)
}

/// The fallible form of `collect`, for an iterator of known length.
pub fn try_collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut vector = try_with_capacity(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// The fallible form of `Vec::from_iter`. [`try_collect`] is faster if the length is known.
pub fn try_from_iter<T>(items: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    let mut vector = try_with_capacity(items.size_hint().0)?;
    items.try_for_each(|item| try_push(&mut vector, item))?;
    Ok(vector)
}

/// The fallible form of `Vec::reserve`, with the capacity check inlined for hot loops.
#[inline(always)]
pub fn try_reserve<T>(vector: &mut Vec<T>, additional: usize) -> Result<()> {
    #[cold]
    fn grow_vector<T>(vector: &mut Vec<T>, additional: usize) -> bool {
        check_reserve().is_ok() && vector.try_reserve(additional).is_ok()
    }
    let has_capacity = vector.capacity() - vector.len() >= additional;
    if has_capacity || grow_vector(vector, additional) { Ok(()) } else { Err(Error::OutOfMemory) }
}

/// The fallible form of `Vec::push`.
#[inline(always)]
pub fn try_push<T>(vector: &mut Vec<T>, item: T) -> Result<()> {
    try_reserve(vector, 1)?;
    vector.push(item);
    Ok(())
}

/// The fallible form of `Vec::resize`.
#[inline]
pub fn try_resize<T: Clone>(vector: &mut Vec<T>, len: usize, value: T) -> Result<()> {
    try_reserve(vector, len.saturating_sub(vector.len()))?;
    vector.resize(len, value);
    Ok(())
}

/// Like [`try_resize`], but never shortens `vector`.
#[inline(always)]
pub fn try_grow<T: Clone>(vector: &mut Vec<T>, min_len: usize, value: T) -> Result<()> {
    if vector.len() < min_len { try_resize(vector, min_len, value) } else { Ok(()) }
}
