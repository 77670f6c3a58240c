//! Accumulates the gradient histogram of a feature group.

use std::ops::Range;

use fearless_simd::i64x2;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bin_matrix::{BinMatrix, BinStorage, HISTOGRAM_STRIDE, dispatch_bundle_count};
use super::binning::BinEdges;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_groups::FeatureGroup;
use super::gradient_sum::GradientSum;
use super::narrow_histogram::{MIN_NARROW_ROWS, accumulate_narrow_rows};
use super::shard_rows::ShardRows;

/// The number of rows whose gradients are gathered once for all bundles of a part of a matrix.
const GATHERED_ROWS: usize = 64;

impl BinMatrix {
    /// Adds `rows` to `histogram`.
    #[simd]
    pub fn accumulate_rows<S: Simd>(
        &self,
        simd: S,
        rows: ShardRows,
        histogram: &mut [GradientSum],
    ) {
        match &self.storage {
            BinStorage::Dense { codes } => {
                let words = &rows.gradients.words[..];
                match rows.gradients.constant_hessian {
                    Some(hessian) if rows.row_ids.len() >= MIN_NARROW_ROWS => {
                        accumulate_narrow_rows(simd, self, codes, rows, hessian, histogram);
                    }
                    Some(hessian) => {
                        dispatch_bundle_count!(self.accumulated_ranges.len(), COUNT => {
                            let widen_row = |word| GradientSum::from_narrow_row(word, hessian).0;
                            accumulate_dense_rows::<S, _, COUNT>(simd, codes, rows, words, widen_row, histogram)
                        })
                    }
                    None => dispatch_bundle_count!(self.accumulated_ranges.len(), COUNT => {
                        let sums = words.as_chunks().0;
                        accumulate_dense_rows::<S, _, COUNT>(simd, codes, rows, sums, |sum| sum, histogram)
                    }),
                }
            }
            BinStorage::Sparse { row_offsets, bins } => {
                let offsets = &row_offsets[rows.row_offset..];
                for &row_id in rows.row_ids {
                    let row_id = row_id as usize;
                    let gradient = i64x2::load_array(simd, rows.gradients.get_row_sum(row_id).0);
                    for &bin in &bins[offsets[row_id]..offsets[row_id + 1]] {
                        add_to_bin(simd, &mut histogram[bin as usize], gradient);
                    }
                }
            }
        }
    }
}

impl FeatureGroup {
    /// Adds `rows` to `histogram`.
    #[inline(always)]
    pub fn accumulate_rows<S: Simd>(
        &self,
        simd: S,
        rows: ShardRows,
        histogram: &mut [GradientSum],
    ) {
        if self.accumulated_ranges.len() == self.matrix.accumulated_ranges.len() {
            return self.matrix.accumulate_rows(simd, rows, histogram);
        }
        // A part of a matrix accumulates only small nodes, whose gradients stay in the L1 cache.
        let histograms = histogram.as_chunks_mut::<HISTOGRAM_STRIDE>().0;
        let mut sums = [GradientSum::default(); GATHERED_ROWS];
        for row_ids in rows.row_ids.chunks(GATHERED_ROWS) {
            for (sum, &row_id) in sums.iter_mut().zip(row_ids) {
                *sum = rows.gradients.get_row_sum(row_id as usize);
            }
            for (codes, bins) in self.bundle_codes.iter().zip(&mut *histograms) {
                let codes = &codes[rows.row_offset..];
                for (sum, &row_id) in sums.iter().zip(row_ids) {
                    let bin = &mut bins[usize::from(codes[row_id as usize])];
                    add_to_bin(simd, bin, i64x2::load_array_ref(simd, &sum.0));
                }
            }
        }
    }

    /// Adds the group's part of `source`, a histogram of its matrix, to `destination`.
    #[inline(always)]
    pub fn merge_histogram(&self, source: &[GradientSum], destination: &mut [GradientSum]) {
        let source = &source[self.first_bundle * HISTOGRAM_STRIDE..];
        for range in &self.accumulated_ranges {
            for (sum, &term) in destination[range.clone()].iter_mut().zip(&source[range.clone()]) {
                *sum += term;
            }
        }
    }

    /// Converts the `histogram` of rows whose sum is `total` to `cumulative`.
    #[inline(always)]
    pub fn compute_cumulative_histogram<S: Simd>(
        &self,
        simd: S,
        histogram: &mut [GradientSum],
        total: GradientSum,
        cumulative: &mut CumulativeHistogram,
    ) {
        if !self.bundle_bin_map.is_empty() {
            let unbundled_start = self.accumulated_ranges.len() * HISTOGRAM_STRIDE;
            histogram[unbundled_start..self.bin_count].fill(GradientSum::default());
            for &(bundle_bin, feature_bin) in &self.bundle_bin_map {
                histogram[feature_bin as usize] += histogram[bundle_bin as usize];
            }
        }
        for feature in &self.features {
            let bins = &mut histogram[feature.bin_range.clone()];
            if let Some(implicit_bin) = feature.implicit_bin {
                bins[implicit_bin] = bins.iter().fold(total, |remainder, &bin| remainder - bin);
            }
            let offset = feature.sum_range.start;
            let zero = GradientSum::default();
            match feature.edges {
                BinEdges::Categorical { .. } => cumulative.write_bins(offset, bins, |bin| bin),
                BinEdges::Numeric { has_missing: false, .. } => {
                    cumulative.write_prefix_sums(simd, offset, zero, &bins[..bins.len() - 1]);
                }
                BinEdges::Numeric { has_missing: true, .. } => {
                    let last_bin = bins.len() - 1;
                    cumulative.write_prefix_sums(simd, offset, zero, &bins[1..]);
                    cumulative.write_prefix_sums(
                        simd,
                        offset + last_bin,
                        bins[0],
                        &bins[1..last_bin],
                    );
                }
            }
        }
    }
}

/// Sets the bins in `ranges` to zero.
#[inline(always)]
pub(super) fn clear_histogram(histogram: &mut [GradientSum], ranges: &[Range<usize>]) {
    for range in ranges {
        histogram[range.clone()].fill(GradientSum::default());
    }
}

#[inline(always)]
fn add_to_bin<S: Simd>(simd: S, bin: &mut GradientSum, gradient: i64x2<S>) {
    (i64x2::load_array_ref(simd, &bin.0) + gradient).store_array(&mut bin.0);
}

#[inline(always)]
fn accumulate_dense_rows<S: Simd, Gradient: Copy, const BUNDLE_COUNT: usize>(
    simd: S,
    codes: &[u8],
    rows: ShardRows,
    gradients: &[Gradient],
    get_sum: impl Fn(Gradient) -> [i64; 2],
    histogram: &mut [GradientSum],
) {
    let histogram = &mut histogram.as_chunks_mut::<HISTOGRAM_STRIDE>().0[..BUNDLE_COUNT];
    rows.for_each_dense_row::<_, BUNDLE_COUNT>(
        gradients,
        codes,
        #[inline(always)]
        |gradient, row_codes| {
            let gradient = i64x2::load_array(simd, get_sum(gradient));
            for bundle in 0..BUNDLE_COUNT {
                add_to_bin(simd, &mut histogram[bundle][row_codes.get_code(bundle)], gradient);
            }
        },
    );
}
