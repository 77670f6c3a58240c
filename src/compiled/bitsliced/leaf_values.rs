//! Leaf values as dense vectors in exit order, so that adding one takes no branch.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{f64x2, f64x4};

use super::bitmap::TILE_ROWS;
use crate::error::Result;
use crate::memory::try_zeroed;
use crate::tree::{LeafValue, Tree};

/// The dense vectors may have this many elements for each stored entry of the leaves. A stored
/// probability takes the memory of two elements, and the time of more than four.
const MAX_ELEMENTS_PER_ENTRY: usize = 4;

/// One tree's vectors, whose length is the model's `width`. The padding is zero.
#[derive(Default)]
pub(super) struct DenseLeafValues(Vec<f64>);

impl DenseLeafValues {
    /// Returns the length of a leaf's vector, which is 1, 2 or a multiple of 4, unless the vectors
    /// of `trees` would be mostly zeros.
    pub fn select_width(trees: &[Arc<Tree>]) -> Option<usize> {
        let prediction_len = trees[0].header().outputs.prediction_len();
        if prediction_len <= 2 {
            return Some(prediction_len);
        }
        let width = prediction_len.next_multiple_of(4);
        let leaf_count: usize = trees.iter().map(|tree| tree.node_count().div_ceil(2)).sum();
        let extra_count: usize = trees.iter().map(|tree| tree.values().count_extra_entries()).sum();
        (leaf_count.saturating_mul(width) <= MAX_ELEMENTS_PER_ENTRY * (leaf_count + extra_count))
            .then_some(width)
    }

    /// Returns the values of the nodes `leaves`.
    pub fn try_new(tree: &Tree, leaves: &[u32], width: usize) -> Result<DenseLeafValues> {
        let mut values = try_zeroed(leaves.len() * width)?;
        for (&leaf, vector) in leaves.iter().zip(values.chunks_exact_mut(width)) {
            match tree.leaf_value(leaf as usize) {
                LeafValue::Regression(&[value]) => vector[0] = value,
                value => value.for_each_entry(|index, entry| vector[index] = entry),
            }
        }
        Ok(DenseLeafValues(values))
    }

    /// Adds the vector of exit `exit_indices[row]` to `sums`, for the first `row_count`
    /// rows. `sums` has `width` elements for each row of a whole tile.
    ///
    /// # Safety
    /// `width` must be that of the vectors. All those exits must exist, also for the rows past `row_count`.
    #[inline(always)]
    pub unsafe fn add_values<S: Simd>(
        &self,
        simd: S,
        width: usize,
        exit_indices: &[u32; TILE_ROWS],
        row_count: usize,
        sums: &mut [f64],
    ) {
        let values = self.0.as_slice();
        let exit_indices = &exit_indices[..row_count.next_multiple_of(8)];
        match width {
            1 => {
                for (indices, sums) in
                    exit_indices.as_chunks::<4>().0.iter().zip(sums.as_chunks_mut().0)
                {
                    // SAFETY: the exit exists. A volatile read prevents a hardware gather.
                    let read_lane = |lane: usize| unsafe {
                        *values.get_unchecked((&raw const indices[lane]).read_volatile() as usize)
                    };
                    let leaf_values = [read_lane(0), read_lane(1), read_lane(2), read_lane(3)];
                    (f64x4::load_array(simd, leaf_values) + f64x4::load_array_ref(simd, sums))
                        .store_array(sums);
                }
            }
            // SAFETY: the exits exist.
            2 => unsafe { add_vectors::<S, f64x2<S>>(simd, values, 2, exit_indices, sums) },
            // SAFETY: the exits exist.
            4 => unsafe { add_vectors::<S, f64x4<S>>(simd, values, 4, exit_indices, sums) },
            // SAFETY: the exits exist.
            _ => unsafe { add_vectors::<S, f64x4<S>>(simd, values, width, exit_indices, sums) },
        }
    }
}

/// # Safety
/// `values` must have `width` elements for each of `exit_indices`.
#[inline(always)]
unsafe fn add_vectors<S: Simd, V: SimdFloat<S, Element = f64>>(
    simd: S,
    values: &[f64],
    width: usize,
    exit_indices: &[u32],
    sums: &mut [f64],
) {
    for (&exit_index, sums) in exit_indices.iter().zip(sums.chunks_exact_mut(width)) {
        let start = exit_index as usize * width;
        // SAFETY: the caller guarantees the range.
        let vector = unsafe { values.get_unchecked(start..start + width) };
        for (values, sums) in vector.chunks_exact(V::LEN).zip(sums.chunks_exact_mut(V::LEN)) {
            (V::from_slice(simd, values) + V::from_slice(simd, sums)).store_slice(sums);
        }
    }
}
