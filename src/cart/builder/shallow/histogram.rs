//! The sums of rows, by bin.

use std::ops::{Add, Sub};

use fearless_simd::f64x4;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bin_index::{BinIndex, FeatureBins, MAX_BINS};
use crate::error::Result;
use crate::memory::try_filled;

/// The maximum number of features per pass over the rows. With few, consecutive additions to the
/// same bin stall.
const MAX_FEATURES_PER_PASS: usize = 7;
/// The bins of a pass take at most this much of a 32 KiB L1 cache.
const MAX_BINS_PER_PASS: usize = (26 << 10) / size_of::<RowSums>();

/// Sums over rows. Each is an integer below `2^53`, so addition is exact in any order.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
pub(super) struct RowSums([f64; 4]);

impl RowSums {
    /// The sums of one row. It is excluded from the tree if `weight` is 0.
    #[inline(always)]
    pub fn from_row(weighted_target: f64, weight: f64) -> RowSums {
        RowSums([weighted_target, weighted_target.max(0.0), weight, weight.min(1.0)])
    }

    /// The sum of the weighted targets.
    #[inline(always)]
    pub fn target(self) -> f64 {
        self.0[0]
    }

    /// The sum of the weighted targets that are positive.
    #[inline(always)]
    pub fn positive_target(self) -> f64 {
        self.0[1]
    }

    #[inline(always)]
    pub fn weight(self) -> f64 {
        self.0[2]
    }

    #[inline(always)]
    pub fn row_count(self) -> f64 {
        self.0[3]
    }
}

impl Add for RowSums {
    type Output = RowSums;

    #[inline(always)]
    fn add(self, other: RowSums) -> RowSums {
        RowSums(std::array::from_fn(|lane| self.0[lane] + other.0[lane]))
    }
}

impl Sub for RowSums {
    type Output = RowSums;

    #[inline(always)]
    fn sub(self, other: RowSums) -> RowSums {
        RowSums(std::array::from_fn(|lane| self.0[lane] - other.0[lane]))
    }
}

/// The sums of each bin. The padding keeps the features from competing for the same cache sets.
pub(super) type FeatureHistogram = [RowSums; MAX_BINS + 10];

/// Indexed by feature.
pub(super) type Histogram = Vec<FeatureHistogram>;

pub(super) fn create_histogram(index: &BinIndex) -> Result<Histogram> {
    try_filled([RowSums::default(); _], index.features.len())
}

/// Sets `histogram` to the sums of `rows`, which are relative to `start_row`, as `row_sums` is.
#[simd]
pub(super) fn fill_histogram<S: Simd>(
    simd: S,
    histogram: &mut [FeatureHistogram],
    index: &BinIndex,
    start_row: usize,
    rows: &[u32],
    row_sums: &[RowSums],
) {
    let mut start = 0;
    while start < histogram.len() {
        let features = &index.features[start..];
        let histogram = &mut histogram[start..];
        let mut bin_count = 0;
        let pass_features = features.iter().take(MAX_FEATURES_PER_PASS).take_while(|feature| {
            bin_count += feature.bins.len();
            bin_count <= MAX_BINS_PER_PASS
        });
        let pass_size = pass_features.count();
        let rows = PassRows { start_row, rows, row_sums };
        match pass_size {
            1 => fill_features::<S, 1>(simd, histogram, features, rows),
            2 => fill_features::<S, 2>(simd, histogram, features, rows),
            3 => fill_features::<S, 3>(simd, histogram, features, rows),
            4 => fill_features::<S, 4>(simd, histogram, features, rows),
            5 => fill_features::<S, 5>(simd, histogram, features, rows),
            6 => fill_features::<S, 6>(simd, histogram, features, rows),
            _ => fill_features::<S, MAX_FEATURES_PER_PASS>(simd, histogram, features, rows),
        }
        start += pass_size;
    }
}

/// The row arguments of [`fill_histogram`].
struct PassRows<'a> {
    start_row: usize,
    rows: &'a [u32],
    row_sums: &'a [RowSums],
}

#[inline(always)]
fn fill_features<S: Simd, const FEATURE_COUNT: usize>(
    simd: S,
    histogram: &mut [FeatureHistogram],
    features: &[FeatureBins],
    PassRows { start_row, rows, row_sums }: PassRows,
) {
    let histogram = &mut histogram[..FEATURE_COUNT];
    let mut row_bins: [&[u8]; FEATURE_COUNT] = [&[]; FEATURE_COUNT];
    for slot in 0..FEATURE_COUNT {
        histogram[slot][..features[slot].bins.len()].fill(RowSums::default());
        row_bins[slot] = &features[slot].row_bins[start_row..][..row_sums.len()];
    }
    for &row in rows {
        let terms = f64x4::from_slice(simd, &row_sums[row as usize].0);
        for slot in 0..FEATURE_COUNT {
            let sums = &mut histogram[slot][usize::from(row_bins[slot][row as usize])].0;
            (f64x4::from_slice(simd, sums) + terms).store_slice(sums);
        }
    }
}
