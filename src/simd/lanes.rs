//! Loads, stores and cross-lane operations.

use fearless_simd::prelude::*;

/// The maximum number of 32-bit lanes. Buffers are padded by it, so loops need no scalar tail.
pub(crate) const SIMD_PADDING: usize = 16;

/// Returns a stride for `row_count` rows plus padding. It spans an odd number of cache lines, so
/// that columns do not compete for the same cache sets.
#[inline(always)]
pub(crate) fn compute_padded_stride(row_count: usize) -> usize {
    ((row_count.div_ceil(SIMD_PADDING) + 1) | 1) * SIMD_PADDING
}

/// Loads the vector that starts at `offset`.
#[inline(always)]
pub(crate) fn load<S: Simd, V: SimdBase<S>>(simd: S, source: &[V::Element], offset: usize) -> V {
    V::from_slice(simd, &source[offset..offset + V::LEN])
}

/// Stores `vector` starting at `offset`.
#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdBase<S>>(
    vector: V,
    destination: &mut [V::Element],
    offset: usize,
) {
    vector.store_slice(&mut destination[offset..offset + V::LEN]);
}

/// Moves the lanes in `mask` to the front. The others keep some value of `values`: zeroing them
/// makes AMD's AVX-512 wait on a false dependency on the destination register.
#[inline(always)]
pub(crate) fn compress_lanes<S: Simd>(values: S::u32s, mask: S::mask32s) -> S::u32s {
    values.compress_merge(mask, values)
}

/// Returns the mask of the first `count` 32-bit lanes, or of all if there are fewer.
#[inline(always)]
pub(crate) fn mask_first_lanes<S: Simd>(simd: S, count: usize) -> S::mask32s {
    S::i32s::from_fn(simd, |lane| lane as i32).simd_lt(count as i32)
}

/// Computes inclusive prefix sums across the lanes.
#[inline(always)]
pub(crate) fn compute_prefix_sums<S: Simd>(mut sums: S::i64s) -> S::i64s {
    sums += sums.shift_elements_right::<1>(0);
    if S::i64s::LEN > 2 {
        sums += sums.shift_elements_right::<2>(0);
    }
    if S::i64s::LEN > 4 {
        sums += sums.shift_elements_right::<4>(0);
    }
    sums
}

/// Prefetches the cache line of `item`.
#[inline(always)]
pub(crate) fn prefetch<T>(item: &T) {
    cfg_select! {
        target_arch = "x86_64" => {
            use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
            // SAFETY: SSE is part of x86-64, and a prefetch has no observable effect.
            unsafe { _mm_prefetch(std::ptr::from_ref(item).cast(), _MM_HINT_T1) }
        }
        _ => _ = item,
    }
}
