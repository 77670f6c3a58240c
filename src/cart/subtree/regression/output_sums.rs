//! The packed sums of one output. One integer holds both the weight and the weighted targets.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::cart::row_mask::{MAX_SUBTREE_ROWS, RowMask};
use crate::simd::to_float;

/// The maximum number of non-constant features. A feature with missing values uses two lanes.
pub(super) const MAX_LANES: usize = 64;
/// A packed sum has the weight in this many low bits, and the weighted targets above them.
pub(super) const WEIGHT_BITS: u32 = 8;
/// If `min_samples_leaf` exceeds 1, a packed sum has the row count from this bit up. A count of 32
/// wraps to 0, which is harmless, because that split has an empty child.
pub(super) const ROW_COUNT_SHIFT: u32 = i64::BITS - MAX_SUBTREE_ROWS.ilog2();

/// Indexed by row, then lane. A row spans an odd number of cache lines to avoid set conflicts.
pub(super) type LaneTable<T> = [[T; MAX_LANES + 8]; MAX_SUBTREE_ROWS];

/// The targets and the sums of one output.
#[repr(C, align(64))]
pub(super) struct OutputSums {
    pub sums: LaneTable<i64>,
    /// The packed weight and weighted target of each row.
    pub terms: [i64; MAX_SUBTREE_ROWS],
    pub targets: [f64; MAX_SUBTREE_ROWS],
}

impl OutputSums {
    pub const ZERO: OutputSums = OutputSums { sums: [[0; _]; _], terms: [0; _], targets: [0.0; _] };

    /// The packed sum of the terms of `rows`.
    #[inline(always)]
    pub fn sum_terms(&self, rows: RowMask) -> i64 {
        rows.fold(0, |sum, row| sum.wrapping_add(self.terms[row]))
    }

    /// The lowest and the highest target of `rows`.
    #[inline(always)]
    pub fn find_target_range(&self, rows: RowMask) -> Range<f64> {
        let mut min_target = f64::INFINITY;
        let mut max_target = f64::NEG_INFINITY;
        for target in rows.map(|row| self.targets[row]) {
            min_target = if target < min_target { target } else { min_target };
            max_target = if target > max_target { target } else { max_target };
        }
        min_target..max_target
    }
}

/// The fields of a vector of packed sums.
pub(super) struct UnpackedSums<S: Simd> {
    pub weight: S::f64s,
    target_sum: S::f64s,
}

impl<S: Simd> UnpackedSums<S> {
    #[inline(always)]
    pub fn from_packed(sums: S::i64s) -> Self {
        // Sums are non-negative, and a logical shift is cheaper than an arithmetic one.
        let target_sum = (sums & ((1 << ROW_COUNT_SHIFT) - 1)).bitcast::<S::u64s>() >> WEIGHT_BITS;
        UnpackedSums {
            weight: to_float::<S>(sums & ((1 << WEIGHT_BITS) - 1)),
            target_sum: to_float::<S>(target_sum.bitcast()),
        }
    }

    /// The numerator of the gain, if `self` holds the sums of the left child.
    #[inline(always)]
    pub fn compute_numerator(&self, node_sums: &Self) -> S::f64s {
        let difference = self.target_sum * node_sums.weight - self.weight * node_sums.target_sum;
        difference * difference
    }
}
