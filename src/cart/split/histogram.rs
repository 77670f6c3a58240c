//! Accumulates rows into bins, which [`super::histogram_gain`] then reads.
//!
//! The bins of several features are contiguous, so one pass evaluates them all, even if each has
//! few bins. Between uses every bin is zero.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::binning::BinnedRanks;
use crate::cart::node_stats::{ChannelLayout, NodeStats, RowChannels};
use crate::cart::rank_view::RankView;
use crate::error::Result;
use crate::simd::{AlignedVec, SIMD_PADDING, compute_prefix_sums, load, mask_first_lanes, store};

/// One array of bins per channel, `stride` apart.
#[derive(Default)]
pub(super) struct Histogram {
    pub bins: AlignedVec<i64>,
    pub stride: usize,
    /// The gain of each threshold in the last evaluation.
    pub gains: AlignedVec<f64>,
    /// The amount that is subtracted from the gain of each threshold.
    pub penalties: AlignedVec<f64>,
    /// For [`TILE_ROWS`] rows: their channel offsets, then their indices into `bins` for each
    /// feature of the pass.
    index_tiles: AlignedVec<u32>,
    /// For [`TILE_ROWS`] rows, their terms with a count of 1: see [`NodeStats::folded_count_bits`].
    folded_terms: AlignedVec<i64>,
}

/// The number of rows whose bins are computed at a time, so that those stay in the L1 cache.
const TILE_ROWS: usize = 256;
/// The maximum number of features that are added in one pass.
pub(super) const MAX_FEATURES_PER_PASS: usize = 4;

/// Adds each row's term to the bin at its index in every tile.
///
/// # Safety
/// The first `terms.len()` indices of each tile must be below `bins.len()`.
#[inline(always)]
unsafe fn scatter_add<const N: usize>(
    bins: &mut [i64],
    tiles: [&[u32; TILE_ROWS]; N],
    terms: &[i64],
) {
    for (row, &term) in (0..TILE_ROWS).zip(terms) {
        for tile in tiles {
            // SAFETY: the caller guarantees that the index is below `bins.len()`.
            *unsafe { bins.get_unchecked_mut(tile[row] as usize) } += term;
        }
    }
}

impl Histogram {
    /// Allocates `channel_count` channels, each for at least 256 bins in both missing directions.
    pub fn reserve(&mut self, channel_count: usize) -> Result<()> {
        // An odd number of cache lines, so that channels do not compete for the same cache sets.
        self.stride = if channel_count <= 64 { 8 * 265 } else { 8 * 67 };
        self.bins.try_resize(channel_count * self.stride, 0)?;
        self.index_tiles.try_resize((1 + MAX_FEATURES_PER_PASS) * TILE_ROWS, 0)?;
        self.folded_terms.try_resize(TILE_ROWS, 0)?;
        self.gains.try_resize(self.stride, 0.0)?;
        self.penalties.try_resize(self.stride, 0.0)?;
        Ok(())
    }

    /// The number of bins per channel.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.stride - SIMD_PADDING
    }

    #[inline(always)]
    pub fn bin_mut(&mut self, channel: u32, bin: usize) -> &mut i64 {
        &mut self.bins[channel as usize * self.stride + bin]
    }

    #[inline(always)]
    pub fn channel_mut(&mut self, channel: u32) -> &mut [i64] {
        &mut self.bins[channel as usize * self.stride..]
    }

    /// Adds every row to its bin for each of up to [`MAX_FEATURES_PER_PASS`] features. With a
    /// single feature, consecutive additions to the same bin would stall. [`Histogram::unfold_counts`]
    /// must follow the last pass.
    #[inline(always)]
    pub fn add_rows<S: Simd>(&mut self, simd: S, stats: &NodeStats, inputs: &[BinnedRanks]) {
        let stride = self.stride as u32;
        let bins = &mut self.bins[..];
        let (channel_offsets, tiles) =
            self.index_tiles.as_chunks_mut::<TILE_ROWS>().0.split_at_mut(1);
        let channel_offsets = &mut channel_offsets[0];
        let tiles = &mut tiles[..inputs.len()];
        let max_index = S::u32s::splat(simd, bins.len() as u32 - 1);
        let folded_terms = &mut self.folded_terms;
        stats.for_each_folded_layer(
            #[inline(always)]
            |channels, terms| {
                if let RowChannels::Constant(channel) = channels {
                    let row_count = stats.row_count.min(TILE_ROWS).next_multiple_of(S::u32s::LEN);
                    for offsets in channel_offsets[..row_count].chunks_exact_mut(S::u32s::LEN) {
                        S::u32s::splat(simd, channel * stride).store_slice(offsets);
                    }
                }
                for start in (0..stats.row_count).step_by(TILE_ROWS) {
                    let rows = start..stats.row_count.min(start + TILE_ROWS);
                    if let RowChannels::PerRow(labels, shift) = channels {
                        let labels =
                            RankView { shift, ..RankView::from_unpacked(labels, rows.end) };
                        let outputs = channel_offsets.chunks_exact_mut(S::u32s::LEN);
                        for (channels, offsets) in
                            labels.iter_vectors(simd, rows.clone()).zip(outputs)
                        {
                            (channels * stride).store_slice(offsets);
                        }
                    }
                    for (input, tile) in inputs.iter().zip(&mut *tiles) {
                        let outputs = tile
                            .chunks_exact_mut(S::u32s::LEN)
                            .zip(channel_offsets.chunks_exact(S::u32s::LEN));
                        input.for_each_bin_vector(
                            simd,
                            rows.clone(),
                            outputs,
                            #[inline(always)]
                            |row_bins, (output, channel_offsets)| {
                                (row_bins + S::u32s::from_slice(simd, channel_offsets))
                                    .min(max_index)
                                    .store_slice(output);
                            },
                        );
                    }
                    let mut terms = &terms[rows];
                    if let Some(count_bits) = stats.folded_count_bits {
                        for (folded_term, term) in folded_terms.iter_mut().zip(terms) {
                            *folded_term = term << count_bits | 1;
                        }
                        terms = &folded_terms[..terms.len()];
                    }
                    // SAFETY: the loop above wrote an index of at most `max_index` for each of
                    // these rows.
                    unsafe {
                        match &*tiles {
                            [tile0] => scatter_add(bins, [tile0], terms),
                            [tile0, tile1] => scatter_add(bins, [tile0, tile1], terms),
                            [tile0, tile1, tile2] => {
                                scatter_add(bins, [tile0, tile1, tile2], terms)
                            }
                            [tile0, tile1, tile2, tile3] => {
                                scatter_add(bins, [tile0, tile1, tile2, tile3], terms)
                            }
                            _ => unreachable!("a pass has 1 to MAX_FEATURES_PER_PASS inputs"),
                        }
                    }
                }
            },
        );
    }

    /// Moves the sums that [`Histogram::add_rows`] has folded into the count channel to their own
    /// channel, for the first `bin_count` bins.
    #[inline(always)]
    pub fn unfold_counts<S: Simd>(&mut self, simd: S, stats: &NodeStats, bin_count: usize) {
        let Some(count_bits) = stats.folded_count_bits else { return };
        let lane_count = S::i64s::LEN;
        let (sums, counts) = self.bins.split_at_mut(stats.channels[1] as usize * self.stride);
        let sums = sums[stats.channels[0] as usize * self.stride..].chunks_exact_mut(lane_count);
        let counts = counts[..bin_count.next_multiple_of(lane_count)].chunks_exact_mut(lane_count);
        for (sums, counts) in sums.zip(counts) {
            let folded_sums = S::i64s::from_slice(simd, counts);
            (S::i64s::from_slice(simd, sums) + (folded_sums >> count_bits)).store_slice(sums);
            (folded_sums & ((1 << count_bits) - 1)).store_slice(counts);
        }
    }

    /// Whether [`Histogram::add_binary_feature`] supports this node and is faster than `add_rows`.
    #[inline(always)]
    pub fn prefers_masked_sum(stats: &NodeStats) -> bool {
        stats.has_contiguous_channels()
            && (stats.layout != ChannelLayout::Classes
                || stats.row_count >= 6 * stats.channels.len())
    }

    /// Adds the rows with ranks up to `threshold_rank` to `bin`, and the others to `bin + 1`. For
    /// two bins, a masked sum is faster than scattered additions.
    #[simd]
    pub fn add_binary_feature<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        ranks: RankView,
        threshold_rank: u32,
        bin: usize,
    ) {
        let lane_count = S::u32s::LEN;
        stats.for_each_run(
            #[inline(always)]
            |channel, rows, terms| {
                let zero = S::i64s::splat(simd, 0);
                let mut low_sums = zero;
                let mut high_sums = zero;
                let terms = &terms[rows.start..][..rows.len().next_multiple_of(lane_count)];
                let mut remaining_count = rows.len();
                for (ranks, terms) in
                    ranks.iter_vectors(simd, rows).zip(terms.chunks_exact(lane_count))
                {
                    let goes_left =
                        ranks.simd_le(threshold_rank) & mask_first_lanes(simd, remaining_count);
                    let (low_mask, high_mask) = goes_left.widen();
                    low_sums += low_mask.select(load::<S, S::i64s>(simd, terms, 0), zero);
                    high_sums +=
                        high_mask.select(load::<S, S::i64s>(simd, terms, lane_count / 2), zero);
                    remaining_count = remaining_count.wrapping_sub(lane_count);
                }
                let left_sum = (low_sums + high_sums).reduce_sum();
                *self.bin_mut(channel, bin) = left_sum;
                *self.bin_mut(channel, bin + 1) = stats.totals[channel as usize] - left_sum;
            },
        );
    }

    /// Adds the rows at `row_indices` to the bins `row_bins`, and all other rows to `default_bin`
    /// if it is set.
    #[inline]
    pub fn add_entries(
        &mut self,
        stats: &NodeStats,
        row_indices: &[u32],
        row_bins: &[u32],
        default_bin: Option<u32>,
    ) {
        let stride = self.stride;
        let bins = &mut self.bins[..];
        stats.for_each_layer(|channels, terms| {
            let mut entry_index = 0;
            while let Some(&first_row) = row_indices.get(entry_index) {
                // Consecutive rows usually have the same channel.
                let channel = channels.row_channel(first_row as usize);
                let mut sum = 0;
                let bins = &mut bins[channel as usize * stride..];
                for (&row_index, &bin) in
                    row_indices[entry_index..].iter().zip(&row_bins[entry_index..])
                {
                    if channels.row_channel(row_index as usize) != channel {
                        break;
                    }
                    let term = terms[row_index as usize];
                    bins[bin as usize] += term;
                    sum += term;
                    entry_index += 1;
                }
                if let Some(default_bin) = default_bin {
                    bins[default_bin as usize] -= sum;
                }
            }
        });
        if let Some(default_bin) = default_bin {
            for &channel in &stats.channels {
                *self.bin_mut(channel, default_bin as usize) += stats.totals[channel as usize];
            }
        }
    }

    /// Copies `bin_count` bins from `start + bin_count` to `start`, moving the first to the end.
    /// That bin holds the missing values, so they are evaluated in both directions.
    #[inline(always)]
    pub fn mirror_missing_bin<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        start: usize,
        bin_count: usize,
    ) {
        for &channel in &stats.channels {
            let bins = &mut self.bins[channel as usize * self.stride + start..];
            let missing_sum = bins[bin_count];
            let mut offset = 0;
            while offset + S::i64s::LEN <= bin_count {
                store(load::<S, S::i64s>(simd, bins, bin_count + 1 + offset), bins, offset);
                offset += S::i64s::LEN;
            }
            let is_valid =
                S::i64s::from_fn(simd, |lane| lane as i64).simd_lt((bin_count - offset) as i64);
            let original: S::i64s = load(simd, bins, offset);
            let shifted: S::i64s = load(simd, bins, bin_count + 1 + offset);
            store(is_valid.select(shifted, original), bins, offset);
            bins[bin_count - 1] = missing_sum;
        }
    }

    /// Converts the first `bin_count` bins to prefix sums, which restart at each of `run_ends`.
    #[simd]
    pub fn compute_prefix_sums<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        totals: &[i64],
        run_ends: &[u32],
        bin_count: usize,
    ) {
        for &channel in &stats.channels {
            let bins = &mut self.bins[channel as usize * self.stride..];
            let total = totals[channel as usize];
            run_ends.iter().for_each(|&end| bins[end as usize - 1] -= total);
        }
        for &channel in &stats.channels {
            let bins = &mut self.bins[channel as usize * self.stride..];
            let mut carry = S::i64s::splat(simd, 0);
            for bins in
                bins[..bin_count.next_multiple_of(S::i64s::LEN)].chunks_exact_mut(S::i64s::LEN)
            {
                let sums = compute_prefix_sums::<S>(S::i64s::from_slice(simd, bins));
                (sums + carry).store_slice(bins);
                carry += S::i64s::splat(simd, sums[S::i64s::LEN - 1]);
            }
        }
    }

    /// The first bin whose gain in the last evaluation is at least `min_gain`. One must exist.
    #[inline(always)]
    pub fn find_first_bin_with_gain<S: Simd>(&self, simd: S, min_gain: f64) -> usize {
        let mut offset = 0;
        loop {
            let matching_lanes =
                load::<S, S::f64s>(simd, &self.gains, offset).simd_ge(min_gain).to_bitmask();
            if matching_lanes != 0 {
                return offset + matching_lanes.trailing_zeros() as usize;
            }
            offset += S::f64s::LEN;
        }
    }
}
