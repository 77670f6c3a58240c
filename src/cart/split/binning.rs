//! Maps a feature's ranks within a node to histogram bins, preserving their order.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::cart::rank_view::{RankRange, RankView};
use crate::simd::{load, mask_first_lanes, store};

/// A mapping from ranks to bins. Bins start at 0, and missing values, if any, have their own first bin.
#[derive(Clone, Copy)]
pub(super) enum BinMapping {
    /// One bin per `2^shift` ranks.
    Uniform { shift: u32 },
    /// Bins of `2^shift` ranks at both ends, whose width doubles every `2^precision` bins towards
    /// the middle. The thresholds are then evenly spaced in the log-odds of going left.
    LogOdds { shift: u32, precision: u32 },
    /// One bin for the ranks up to `threshold_rank`, and one for the others.
    Binary { threshold_rank: u32 },
}

impl BinMapping {
    /// One bin per rank.
    pub const EXACT: BinMapping = BinMapping::Uniform { shift: 0 };

    #[inline(always)]
    pub fn bin_count(self, range: RankRange) -> usize {
        let non_missing_bin_count = match self {
            BinMapping::Uniform { shift } => ((range.high - range.low) >> shift) as usize + 1,
            BinMapping::LogOdds { shift, precision } => {
                let span = (range.high - range.low) >> shift;
                compute_log_odds_bin(span, span, precision) as usize + 1
            }
            BinMapping::Binary { .. } => 2,
        };
        usize::from(range.has_missing) + non_missing_bin_count
    }

    /// The highest rank that maps to `bin`.
    #[inline(always)]
    pub fn max_rank_in_bin(self, range: RankRange, bin: u32) -> u32 {
        let Some(bin) = bin.checked_sub(range.has_missing.into()) else {
            return 0;
        };
        let find_last_rank = |offset: u32, shift: u32| {
            range.low + (offset << shift | ((1 << shift) - 1)).min(range.high - range.low)
        };
        match self {
            BinMapping::Uniform { shift } => find_last_rank(bin, shift),
            BinMapping::LogOdds { shift, precision } => {
                let span = (range.high - range.low) >> shift;
                find_last_rank(find_max_offset(span, precision, bin), shift)
            }
            BinMapping::Binary { threshold_rank } if bin == 0 => threshold_rank,
            BinMapping::Binary { .. } => range.high,
        }
    }
}

/// The number of mantissa bits of an `f32`.
const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;

/// A logarithm of `distance + 2^precision`, with `precision` fractional bits: the high bits of that
/// number as a float.
#[inline(always)]
fn compute_logarithm(distance: u32, precision: u32) -> u32 {
    ((distance + (1 << precision)) as i32 as f32).to_bits() >> (MANTISSA_BITS - precision)
}

/// The bin of [`BinMapping::LogOdds`] for a shifted `offset` in `0..=span`.
#[inline(always)]
fn compute_log_odds_bin(offset: u32, span: u32, precision: u32) -> u32 {
    let log = |distance| compute_logarithm(distance, precision);
    (log(offset) - log(0)) + (log(span) - log(span - offset))
}

/// The highest offset in `0..=span` whose [`compute_log_odds_bin`] is at most `bin`.
#[inline(always)]
fn find_max_offset(span: u32, precision: u32, bin: u32) -> u32 {
    // A binary search, from the highest bit to the lowest.
    (0..span.bit_width()).rfold(0, |offset, bit| {
        let next_offset = span.min(offset | 1 << bit);
        let is_in_bin = compute_log_odds_bin(next_offset, span, precision) <= bin;
        std::hint::select_unpredictable(is_in_bin, next_offset, offset)
    })
}

/// A feature's ranks, with their mapping to the bins that start at `first_bin`.
#[derive(Clone, Copy)]
pub(super) struct BinnedRanks<'a> {
    pub ranks: RankView<'a>,
    pub rank_range: RankRange,
    pub bin_mapping: BinMapping,
    pub first_bin: u32,
}

impl BinnedRanks<'_> {
    /// Calls `write` with each vector of the bins of `rows`, and the next item of `outputs`.
    #[inline(always)]
    pub fn for_each_bin_vector<S: Simd, Output>(
        self,
        simd: S,
        rows: Range<usize>,
        outputs: impl Iterator<Item = Output>,
        mut write: impl FnMut(S::u32s, Output),
    ) {
        let range = self.rank_range;
        let low_bin = self.first_bin + u32::from(range.has_missing);
        let vectors = self.ranks.iter_vectors(simd, rows).zip(outputs);
        match self.bin_mapping {
            BinMapping::Uniform { shift } => {
                for (ranks, output) in vectors {
                    // A missing value has a negative offset, and so gets the bin before `low_bin`.
                    let offsets = (ranks - range.low).bitcast::<S::i32s>();
                    write((offsets >> shift).max(-1).bitcast::<S::u32s>() + low_bin, output);
                }
            }
            BinMapping::LogOdds { shift, precision } => {
                let span = (range.high - range.low) >> shift;
                let bias = 1 << precision;
                let biased_span = S::i32s::splat(simd, span as i32 + 2 * bias);
                let bin_offset =
                    low_bin + compute_logarithm(span, precision) - compute_logarithm(0, precision);
                let min_bin = low_bin as i32 - 1;
                for (ranks, output) in vectors {
                    let from_low = ((ranks - range.low).bitcast::<S::i32s>() >> shift) + bias;
                    let low_logs = from_low.to_float::<S::f32s>().bitcast::<S::i32s>();
                    let high_logs =
                        (biased_span - from_low).to_float::<S::f32s>().bitcast::<S::i32s>();
                    let log_odds = (low_logs >> (MANTISSA_BITS - precision))
                        - (high_logs >> (MANTISSA_BITS - precision));
                    // A missing value has a negative offset, and so gets the bin before `low_bin`.
                    write((log_odds + bin_offset as i32).max(min_bin).bitcast(), output);
                }
            }
            BinMapping::Binary { threshold_rank } => {
                let missing_bin = S::u32s::splat(simd, self.first_bin);
                let low_bin = S::u32s::splat(simd, low_bin);
                for (ranks, output) in vectors {
                    let bins = ranks.simd_le(threshold_rank).select(low_bin, low_bin + 1);
                    write(ranks.simd_lt(range.low).select(missing_bin, bins), output);
                }
            }
        }
    }

    /// Writes the bin of every row to `row_bins`.
    #[inline(always)]
    pub fn write_bins<S: Simd>(self, simd: S, row_bins: &mut [u32]) {
        self.for_each_bin_vector(
            simd,
            0..self.ranks.len,
            row_bins.chunks_exact_mut(S::u32s::LEN),
            #[inline(always)]
            |bins, output| bins.store_slice(output),
        );
    }
}

/// The highest of `ranks` whose entry in `row_bins` is at most `max_bin`.
#[inline(always)]
pub(super) fn find_max_rank_up_to_bin<S: Simd>(
    simd: S,
    ranks: RankView,
    row_bins: &[u32],
    max_bin: u32,
) -> u32 {
    let zero = S::u32s::splat(simd, 0);
    let mut max_ranks = zero;
    for offset in (0..ranks.len).step_by(S::u32s::LEN) {
        let goes_left = load::<S, S::u32s>(simd, row_bins, offset).simd_le(max_bin)
            & mask_first_lanes(simd, ranks.len - offset);
        max_ranks = max_ranks.max(goes_left.select(ranks.load_vector(simd, offset), zero));
    }
    max_ranks.reduce_max()
}

/// For each of the first `row_count` of `row_bins`, writes the number of smaller ones to `counts`.
/// This is a branchless enumeration sort, the fastest sort for few rows.
#[inline(always)]
pub(super) fn count_smaller_bins<S: Simd>(
    simd: S,
    row_bins: &[u32],
    row_count: usize,
    counts: &mut [u32],
) {
    for offset in (0..row_count).step_by(S::u32s::LEN) {
        let bins = load::<S, S::u32s>(simd, row_bins, offset).bitcast::<S::i32s>();
        let mut smaller_counts = S::i32s::splat(simd, 0);
        for &other_bin in &row_bins[..row_count] {
            smaller_counts =
                bins.simd_gt(other_bin as i32).select(smaller_counts + 1, smaller_counts);
        }
        store(smaller_counts.bitcast::<S::u32s>(), counts, offset);
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::{SIMD_PADDING, detect_simd_levels};

    #[test]
    fn bins_are_monotonic_and_max_rank_in_bin_inverts_them() {
        let cases = [
            (9, BinMapping::EXACT),
            (700, BinMapping::Uniform { shift: 4 }),
            (700, BinMapping::LogOdds { shift: 0, precision: 2 }),
            (4100, BinMapping::LogOdds { shift: 3, precision: 4 }),
            (517, BinMapping::LogOdds { shift: 2, precision: 3 }),
        ];
        for (high, bin_mapping) in cases {
            let rank_range = RankRange { low: 5, high, has_missing: true };
            let mut words = Vec::from_iter([0].into_iter().chain(5..=high));
            let row_count = words.len();
            words.resize(row_count + SIMD_PADDING, 0);
            let ranks = RankView::from_unpacked(&words, row_count);
            let binned_ranks = BinnedRanks { ranks, rank_range, bin_mapping, first_bin: 0 };
            for (_, simd_level) in detect_simd_levels() {
                let mut bins = words.clone();
                dispatch!(simd_level, simd => binned_ranks.write_bins(simd, &mut bins));
                bins.truncate(row_count);
                assert!(bins.is_sorted() && bins[..2] == [0, 1]);
                let max_bin = bins[row_count - 1];
                assert_eq!(max_bin as usize + 1, bin_mapping.bin_count(rank_range));
                for bin in 0..=max_bin {
                    let last_row = bins.partition_point(|&other_bin| other_bin <= bin) - 1;
                    assert_eq!(bin_mapping.max_rank_in_bin(rank_range, bin), ranks.get(last_row));
                }
            }
        }
    }
}
