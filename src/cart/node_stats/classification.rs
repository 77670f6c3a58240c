//! Sums the weights of a node's classes.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::channels::{CLASS_BITS, ChannelLayout};
use super::stats::NodeStats;
use crate::cart::rank_view::{RankRange, RankView};
use crate::cart::row_table::RowTable;
use crate::simd::{load, mask_first_lanes, store};

/// Up to this many channels, one masked sum for each is faster than scattered additions.
const MAX_MASKED_CHANNELS: u32 = 8;

impl NodeStats {
    /// Calls `visit` with each class of the node's channels, and its weight in `totals`.
    /// The weight may be zero.
    #[inline(always)]
    pub fn for_each_class(&self, totals: &[i64], mut visit: impl FnMut(u32, i64)) {
        for &channel in self.criterion_channels() {
            let total = totals[channel as usize];
            if self.class_shift == 0 {
                visit(channel, total);
                continue;
            }
            for field in 0..4 {
                visit(4 * channel + field, i64::from((total >> (CLASS_BITS * field)) as u16));
            }
        }
    }

    /// The term that each row adds to its channel in a class layer.
    #[inline(always)]
    pub(super) fn class_terms(&self, layer: usize) -> &[i64] {
        if self.class_shift == 0 { &self.weights } else { &self.terms[layer * self.stride..] }
    }

    /// Finds the channels and their totals. `label_columns` holds the dataset's labels per output.
    #[inline(always)]
    pub(super) fn count_classes<S: Simd>(
        &mut self,
        simd: S,
        label_columns: &[Vec<u32>],
        class_count: usize,
        row_table: &RowTable,
        node_range: &Range<usize>,
    ) {
        let is_packed = self.total_weight
            < (1 << (CLASS_BITS - 1)) >> self.output_count.next_power_of_two().ilog2();
        self.layout = ChannelLayout::Classes;
        self.class_shift = 2 * u32::from(is_packed);
        self.class_layer_count = if is_packed && class_count <= 4 { 1 } else { self.output_count };
        let first_labels = row_table.labels(node_range);
        let mut total = self.total_weight;
        let destinations = self.labels.chunks_exact_mut(S::u32s::LEN);
        for (labels, destination) in
            first_labels.iter_vectors(simd, 0..self.row_count).zip(destinations)
        {
            labels.store_slice(destination);
        }
        if is_packed {
            total = self.pack_class_weights::<S, false>(simd, 0, 0);
        }
        for (output, labels) in label_columns.iter().enumerate().skip(1) {
            row_table
                .row_ids_for_gather(node_range)
                .gather_values(labels, &mut self.labels[output * self.stride..]);
            match (is_packed, self.class_layer_count) {
                (false, _) => {}
                (true, 1) => total += self.pack_class_weights::<S, true>(simd, output, 0),
                (true, _) => _ = self.pack_class_weights::<S, false>(simd, output, output),
            }
        }
        self.count_sorted_layer(simd, total);
        for layer in 1..self.class_layer_count {
            self.count_unsorted_layer(simd, layer);
        }
        if self.count_channel.is_some() && self.channels.len() == 1 && self.class_layer_count == 1 {
            let count_bits = self.row_count.bit_width();
            self.folded_count_bits = (count_bits < total.leading_zeros()).then_some(count_bits);
        }
    }

    /// Whether each output has one class.
    #[inline(always)]
    pub(super) fn has_one_class(&self) -> bool {
        if self.output_count == 1 {
            return self.labels[0] == self.labels[self.row_count - 1];
        }
        let mut present_class_count = 0;
        self.for_each_class(&self.totals, |_, weight| {
            present_class_count += usize::from(weight > 0)
        });
        present_class_count == self.output_count
    }

    /// Shifts each weight into the field of its row's label in `output`, and returns their sum.
    /// They replace the terms of `layer`, or are added to them if `ADD`.
    #[inline(always)]
    fn pack_class_weights<S: Simd, const ADD: bool>(
        &mut self,
        simd: S,
        output: usize,
        layer: usize,
    ) -> i64 {
        let lane_count = S::u32s::LEN;
        let mut sum = S::i64s::splat(simd, 0);
        let labels = self.labels[output * self.stride..]
            [..self.row_count.next_multiple_of(lane_count)]
            .chunks_exact(lane_count);
        let terms = self.terms[layer * self.stride..].chunks_exact_mut(lane_count);
        for ((labels, weights), terms) in
            labels.zip(self.weights.chunks_exact(lane_count)).zip(terms)
        {
            let (low, high) =
                ((S::u32s::from_slice(simd, labels) & 3) << CLASS_BITS.ilog2()).widen();
            for (shifts, offset) in [(low, 0), (high, lane_count / 2)] {
                let packed_weights =
                    load::<S, S::i64s>(simd, weights, offset) << shifts.bitcast::<S::i64s>();
                sum += packed_weights;
                store(
                    if ADD {
                        packed_weights + load::<S, S::i64s>(simd, terms, offset)
                    } else {
                        packed_weights
                    },
                    terms,
                    offset,
                );
            }
        }
        sum.reduce_sum()
    }

    /// Sums the first layer, whose channels are contiguous and whose terms sum to
    /// `remaining_total`.
    #[inline(always)]
    fn count_sorted_layer<S: Simd>(&mut self, simd: S, mut remaining_total: i64) {
        let labels = &self.labels[..];
        let shift = self.class_shift;
        let terms = if shift == 0 { &self.weights[..] } else { &self.terms[..] };
        let last_channel = labels[self.row_count - 1] >> shift;
        let mut start = 0;
        self.run_ends.clear();
        while labels[start] >> shift != last_channel {
            let channel = labels[start] >> shift;
            let zero = S::i64s::splat(simd, 0);
            let mut sum = zero;
            let match_count = loop {
                let is_in_channel =
                    (load::<S, S::u32s>(simd, labels, start) >> shift).simd_eq(channel);
                let match_count = is_in_channel.to_bitmask().trailing_ones() as usize;
                let (low, high) = mask_first_lanes(simd, match_count).widen();
                sum += low.select(load::<S, S::i64s>(simd, terms, start), zero);
                sum += high.select(load::<S, S::i64s>(simd, terms, start + S::i64s::LEN), zero);
                if match_count < S::u32s::LEN {
                    break match_count;
                }
                start += S::u32s::LEN;
            };
            start += match_count;
            self.totals[channel as usize] = sum.reduce_sum();
            remaining_total -= self.totals[channel as usize];
            self.channels.push(channel);
            self.run_ends.push(start as u32);
        }
        self.totals[last_channel as usize] = remaining_total;
        self.channels.push(last_channel);
        self.run_ends.push(self.row_count as u32);
    }

    /// Sums a layer whose rows are in any order.
    #[inline(always)]
    fn count_unsorted_layer<S: Simd>(&mut self, simd: S, layer: usize) {
        let start = layer * self.stride;
        let shift = self.class_shift;
        let labels = RankView::from_unpacked(&self.labels[start..], self.row_count);
        let channels = RankView { shift, ..labels };
        let RankRange { low, high, .. } = channels.compute_range(simd, false);
        if high - low >= MAX_MASKED_CHANNELS {
            return self.scatter_layer(layer);
        }
        let terms = if shift == 0 { &self.weights[..] } else { &self.terms[start..] };
        let zero = S::i64s::splat(simd, 0);
        for channel in low..=high {
            let mut sums = zero;
            // The terms of the padding are zero.
            let term_vectors = terms.chunks_exact(S::u32s::LEN);
            for (channels, terms) in
                channels.iter_vectors(simd, 0..self.row_count).zip(term_vectors)
            {
                let (low_mask, high_mask) = channels.simd_eq(channel).widen();
                sums += low_mask.select(load::<S, S::i64s>(simd, terms, 0), zero);
                sums += high_mask.select(load::<S, S::i64s>(simd, terms, S::i64s::LEN), zero);
            }
            let total = sums.reduce_sum();
            // The last channel of the previous layer may be the first channel of this layer.
            if self.channels.last() == Some(&channel) {
                self.totals[channel as usize] += total;
            } else if total != 0 {
                self.totals[channel as usize] = total;
                self.channels.push(channel);
            }
        }
    }

    /// [`NodeStats::count_unsorted_layer`] for many channels.
    fn scatter_layer(&mut self, layer: usize) {
        let start = layer * self.stride;
        let shift = self.class_shift;
        let terms = if shift == 0 { &self.weights[..] } else { &self.terms[start..] };
        let channels = self.labels[start..][..self.row_count].iter().map(|label| label >> shift);
        // The last channel of the previous layer may be the first channel of this layer.
        let first_new_index = self.channels.len();
        let previous_channel = self.channels[self.channels.len() - 1];
        let previous_total = self.totals[previous_channel as usize];
        channels.clone().for_each(|channel| self.totals[channel as usize] = 0);
        self.totals[previous_channel as usize] = previous_total;
        for (channel, term) in channels.zip(terms) {
            if self.totals[channel as usize] == 0 {
                self.channels.push(channel);
            }
            self.totals[channel as usize] += term;
        }
        self.channels[first_new_index..].sort_unstable();
    }
}
