//! Accumulates rows that all have the same hessian, in one word per bin instead of two.
//!
//! A word holds the gradient sum above the row count, which determines the hessian sum. That halves
//! the histogram's size in the L1 cache. The sums are exactly those of the general kernel.

use fearless_simd::prelude::*;

use super::bin_matrix::{
    BinMatrix, HISTOGRAM_STRIDE, MAX_BUNDLES_PER_MATRIX, dispatch_bundle_count,
};
use super::gradient_sum::{GradientSum, NARROW_COUNT_BITS};
use super::shard_rows::ShardRows;
use crate::simd::{load, store};

const MAX_COUNT: usize = (1 << NARROW_COUNT_BITS) - 1;
/// With fewer rows, widening the bins takes longer than the narrow additions save.
pub(super) const MIN_NARROW_ROWS: usize = 512;

type NarrowHistogram = [[i64; HISTOGRAM_STRIDE]; MAX_BUNDLES_PER_MATRIX];

/// Adds `rows` to the `histogram` of a dense `matrix`. `packed_hessian` is the second word of each row.
#[inline(always)]
pub(super) fn accumulate_narrow_rows<S: Simd>(
    simd: S,
    matrix: &BinMatrix,
    codes: &[u8],
    rows: ShardRows,
    packed_hessian: i64,
    histogram: &mut [GradientSum],
) {
    let mut words = [[0; HISTOGRAM_STRIDE]; MAX_BUNDLES_PER_MATRIX];
    for row_ids in rows.row_ids.chunks(MAX_COUNT) {
        let chunk = ShardRows { row_ids, ..rows };
        dispatch_bundle_count!(matrix.accumulated_ranges.len(), COUNT => {
            add_rows::<COUNT>(codes, chunk, &mut words)
        });
        for (range, bundle_words) in matrix.accumulated_ranges.iter().zip(&mut words) {
            // A bundle has at most 256 bins, so the last vector is within its stride.
            let bins = &mut histogram[range.start..][..HISTOGRAM_STRIDE];
            for offset in (0..range.len()).step_by(S::i64s::LEN) {
                let narrow: S::i64s = load(simd, bundle_words, offset);
                store(S::i64s::splat(simd, 0), bundle_words, offset);
                let packed = (narrow & MAX_COUNT as i64) * packed_hessian;
                let (low, high) = (narrow >> NARROW_COUNT_BITS).interleave(packed);
                let half_len = S::i64s::LEN / 2;
                add_to_bins(simd, low, &mut bins[offset..][..half_len]);
                add_to_bins(simd, high, &mut bins[offset + half_len..][..half_len]);
            }
        }
    }
}

/// Adds one pair of lanes to each of `bins`.
#[inline(always)]
fn add_to_bins<S: Simd>(simd: S, terms: S::i64s, bins: &mut [GradientSum]) {
    let sums = S::i64s::from_fn(simd, |lane| bins[lane / 2].0[lane % 2]) + terms;
    for (index, bin) in bins.iter_mut().enumerate() {
        bin.0 = [sums[2 * index], sums[2 * index + 1]];
    }
}

#[inline(never)]
fn add_rows<const BUNDLE_COUNT: usize>(codes: &[u8], rows: ShardRows, words: &mut NarrowHistogram) {
    rows.for_each_dense_row::<_, BUNDLE_COUNT>(&rows.gradients.words, codes, |term, row_codes| {
        for bundle in 0..BUNDLE_COUNT {
            let word = &mut words[bundle][row_codes.get_code(bundle)];
            *word = word.wrapping_add(term);
        }
    });
}
