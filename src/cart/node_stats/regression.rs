//! Quantizes a node's regression targets to integers.

use fearless_simd::prelude::*;

use super::channels::{ChannelLayout, SUM_BITS};
use super::stats::NodeStats;
use crate::cart::context::TreeContext;
use crate::cart::criterion::TargetEncoding;
use crate::cart::params::ThresholdMode;
use crate::cart::row_mask::MAX_SUBTREE_ROWS;
use crate::simd::{to_float, to_int};

/// A row count may reduce the precision of the targets to this many bits, which is what remains
/// beside the widest packed weight.
const MIN_TARGET_BITS: u32 = 22;

impl NodeStats {
    /// Sets `origins`, `max_deviation` and `is_pure`.
    #[inline(always)]
    pub(super) fn center_targets<S: Simd>(&mut self, simd: S, encoding: TargetEncoding) {
        self.is_pure = true;
        self.max_deviation = 0.0;
        let weights = self.weights[..self.row_count.next_multiple_of(S::i64s::LEN)]
            .chunks_exact(S::i64s::LEN);
        for (output, origin) in self.origins.iter_mut().enumerate() {
            let targets = &self.targets[output * self.stride..];
            let first_target = S::f64s::splat(simd, targets[0]);
            let mut min_targets = first_target;
            let mut max_targets = first_target;
            for (weights, targets) in weights.clone().zip(targets.chunks_exact(S::f64s::LEN)) {
                let has_weight = S::i64s::from_slice(simd, weights).simd_gt(0);
                let targets = has_weight.select(S::f64s::from_slice(simd, targets), first_target);
                min_targets = min_targets.min(targets);
                max_targets = max_targets.max(targets);
            }
            let min_target = min_targets.reduce_min();
            let max_target = max_targets.reduce_max();
            *origin = if encoding == TargetEncoding::NonNegative {
                0.0
            } else {
                (min_target + max_target) * 0.5
            };
            self.max_deviation =
                self.max_deviation.max(max_target - *origin).max(*origin - min_target);
            self.is_pure &= min_target == max_target;
        }
    }

    #[inline(always)]
    pub(super) fn quantize_targets<S: Simd>(&mut self, simd: S, context: &TreeContext) {
        let has_integer_weights = context.weights.is_integer();
        let weight_bits = self.total_weight.ilog2() + 1;
        // Packing costs the targets `weight_bits` of precision. That is negligible in small nodes,
        // and in large nodes far less than the error of binning.
        let max_packed_weight_bits =
            if context.params.threshold_mode == ThresholdMode::Exact { 11 } else { 20 };
        let is_packed =
            has_integer_weights && self.output_count == 1 && weight_bits <= max_packed_weight_bits;
        let weight_field_bits = weight_bits.max(62 - SUM_BITS);
        self.layout = if is_packed {
            ChannelLayout::Packed(weight_field_bits)
        } else {
            ChannelLayout::Unpacked
        };
        let mut sum_bits = if is_packed { 62 - weight_field_bits } else { SUM_BITS };
        let count_bits = self.row_count.bit_width();
        if is_packed
            && self.count_channel.is_some()
            && context.params.threshold_mode == ThresholdMode::Binned
            && self.row_count > MAX_SUBTREE_ROWS
            && sum_bits >= count_bits + weight_bits + MIN_TARGET_BITS
        {
            self.folded_count_bits = Some(count_bits);
            sum_bits -= count_bits;
        }
        // The scale is a power of two, so scaling is exact.
        let deviation_exponent = (self.max_deviation.max(1e-280).to_bits() >> 52) + 1;
        let target_bits = u64::from(sum_bits - weight_bits);
        self.scale = f64::from_bits((2046 + target_bits - deviation_exponent) << 52);

        if !is_packed {
            self.channels.push(0);
            self.totals[0] = self.total_weight;
        }
        let weights = self.weights[..self.row_count.next_multiple_of(S::i64s::LEN)]
            .chunks_exact(S::i64s::LEN);
        let lane_count = S::f64s::LEN;
        let scale = self.scale;
        let keep_positive =
            context.criterion_properties.target_encoding == TargetEncoding::NonNegative;
        for (output, &origin) in self.origins.iter().enumerate() {
            let start = output * self.stride;
            let targets = if self.has_outliers { &self.winsorized } else { &self.targets };
            let targets = &targets[start..];
            let terms = &mut self.terms[start..];
            let zero = S::f64s::splat(simd, 0.0);
            let mut total = S::i64s::splat(simd, 0);
            let rows = weights.clone().zip(targets.chunks_exact(lane_count));
            for ((weights, targets), terms) in rows.zip(terms.chunks_exact_mut(lane_count)) {
                let weights = S::i64s::from_slice(simd, weights);
                let mut scaled = (S::f64s::from_slice(simd, targets) - origin) * scale;
                scaled = weights.simd_gt(0).select(scaled, zero);
                // Rounding before weighting makes an integer weight equal to repeated rows.
                let rounded =
                    if has_integer_weights { to_float::<S>(to_int::<S>(scaled)) } else { scaled };
                let mut term = to_int::<S>(rounded * to_float::<S>(weights));
                if keep_positive {
                    let min_term =
                        if has_integer_weights { weights } else { S::i64s::splat(simd, 1) };
                    term = scaled.simd_gt(0.0).select(term.max(min_term), term);
                }
                if is_packed {
                    term = (term << weight_field_bits) + weights;
                }
                term.store_slice(terms);
                total += term;
            }
            let channel = output + usize::from(!is_packed);
            self.channels.push(channel as u32);
            self.totals[channel] = total.reduce_sum();
        }
    }
}
