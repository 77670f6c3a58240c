//! Absolute errors in a small node. One of the targets is always a median, so each lane evaluates
//! one target as the median, and a child's error is the minimum over the lanes.

use fearless_simd::prelude::*;

use crate::cart::criterion::traits::ScanAccumulator;
use crate::cart::node_stats::NodeStats;
use crate::cart::row_sort::SortEntry;
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::{load, store};

/// With more rows, the segment tree is faster.
pub(super) const MAX_ERROR_TABLE_ROWS: usize = 64;

/// The absolute error of a set of rows, for each target as the candidate median.
type ErrorsByMedian = [f64; MAX_ERROR_TABLE_ROWS];

#[repr(C, align(64))]
pub(super) struct ErrorTable {
    /// The weighted error of each row. The padding lanes repeat the first lane.
    row_errors: [ErrorsByMedian; MAX_ERROR_TABLE_ROWS],
    total_errors: ErrorsByMedian,
    left_errors: ErrorsByMedian,
    lane_count: usize,
    /// The number of rows that `total_errors` includes.
    loaded_row_count: usize,
}

impl Default for ErrorTable {
    fn default() -> Self {
        ErrorTable {
            row_errors: [[0.0; _]; _],
            total_errors: [0.0; _],
            left_errors: [0.0; _],
            lane_count: 0,
            loaded_row_count: 0,
        }
    }
}

impl ErrorTable {
    #[inline(always)]
    pub fn load_node(&mut self, stats: &NodeStats) {
        let targets = stats.targets(0);
        let mut medians = [stats.targets(0)[0]; MAX_ERROR_TABLE_ROWS];
        medians[..targets.len()].copy_from_slice(targets);
        self.lane_count = targets.len();
        self.loaded_row_count = 0;
        let median_chunks = &medians.as_chunks::<8>().0[..self.lane_count.div_ceil(8)];
        for ((errors, target), &weight) in
            self.row_errors.iter_mut().zip(targets).zip(stats.weights.iter())
        {
            for (errors, medians) in errors.as_chunks_mut::<8>().0.iter_mut().zip(median_chunks) {
                *errors = medians.map(|median| weight as f64 * (target - median).abs());
            }
        }
    }

    /// The first lane of each vector in use.
    #[inline(always)]
    fn vector_offsets<S: Simd>(&self) -> impl Iterator<Item = usize> + use<S> {
        (0..self.lane_count.min(MAX_ERROR_TABLE_ROWS).div_ceil(S::f64s::LEN))
            .map(|vector| vector * S::f64s::LEN)
    }
}

impl ScanAccumulator for ErrorTable {
    #[inline(always)]
    fn reset<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        entries: &[SortEntry],
        _: &Job,
    ) -> Result<()> {
        // `entries` differs between features only if rows with missing values are skipped.
        if entries.len() < stats.row_count || self.loaded_row_count < stats.row_count {
            self.left_errors = [0.0; _];
            for entry in entries {
                self.move_left(simd, stats, entry.row_index());
            }
            self.total_errors = self.left_errors;
            self.loaded_row_count = entries.len();
        }
        for offset in self.vector_offsets::<S>() {
            store(S::f64s::splat(simd, 0.0), &mut self.left_errors, offset);
        }
        Ok(())
    }

    #[inline(always)]
    fn move_left<S: Simd>(&mut self, simd: S, _: &NodeStats, row_index: usize) {
        for offset in self.vector_offsets::<S>() {
            let row_errors: S::f64s =
                load(simd, &self.row_errors[row_index % MAX_ERROR_TABLE_ROWS], offset);
            store(
                load::<S, S::f64s>(simd, &self.left_errors, offset) + row_errors,
                &mut self.left_errors,
                offset,
            );
        }
    }

    #[inline(always)]
    fn compute_total_error<S: Simd>(&self, simd: S, _: impl FnMut(f64, f64)) -> f64 {
        let [mut min_left_errors, mut min_right_errors] = [S::f64s::splat(simd, f64::INFINITY); 2];
        for offset in self.vector_offsets::<S>() {
            let errors: S::f64s = load(simd, &self.left_errors, offset);
            min_left_errors = min_left_errors.min(errors);
            min_right_errors =
                min_right_errors.min(load::<S, S::f64s>(simd, &self.total_errors, offset) - errors);
        }
        min_left_errors.reduce_min() + min_right_errors.reduce_min()
    }
}
