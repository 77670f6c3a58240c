//! Computes the gain of the threshold after each bin of a histogram.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::constraints::SplitConstraints;
use super::histogram::Histogram;
use crate::cart::criterion::{ChannelView, PrefixSums, SumCriterion, dispatch_criterion};
use crate::cart::node_stats::{ChannelLayout, NodeStats};

/// The inputs of the loop over bins. They are values, so that the compiler can fold the constant ones.
struct GainInputs<'a> {
    stats: &'a NodeStats,
    constraints: SplitConstraints,
    channels: ChannelView<'a>,
    /// The offset of channel 0 in the histogram.
    channel_offset: usize,
}

impl Histogram {
    /// Computes the gains of the first `bin_count` prefix sums, and clears those sums. Returns the
    /// highest gain, which is negative infinity if no split is allowed.
    #[simd]
    pub fn compute_gains<S: Simd>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        totals: &[i64],
        constraints: &SplitConstraints,
        bin_count: usize,
    ) -> f64 {
        dispatch_criterion!(
            constraints.criterion, C,
            sum => self.compute_gains_with::<S, C>(simd, stats, totals, constraints, bin_count),
            scan => unreachable!("a ScanCriterion does not use the histogram"),
        )
    }

    #[inline(always)]
    fn compute_gains_with<S: Simd, C: SumCriterion>(
        &mut self,
        simd: S,
        stats: &NodeStats,
        totals: &[i64],
        constraints: &SplitConstraints,
        bin_count: usize,
    ) -> f64 {
        let criterion = C::new(stats, totals);
        // A classifier's weights are summed over its outputs.
        let summed_output_count = if C::IS_CLASSIFICATION { stats.output_count } else { 1 };
        let mut constraints = constraints.with_summed_outputs(summed_output_count);
        // Most nodes have one channel and no monotonic constraint. They get a specialized loop.
        if let [channel] = stats.channels[..]
            && constraints.monotonic_sign == 0
        {
            let channel = channel as usize;
            let layout = match stats.layout {
                ChannelLayout::Packed(bits) if !C::IS_CLASSIFICATION => ChannelLayout::Packed(bits),
                _ if C::IS_CLASSIFICATION => ChannelLayout::Classes,
                _ => unreachable!("a weight and a sum share a channel only if they are packed"),
            };
            let channels = ChannelView {
                layout,
                class_shift: 2,
                criterion_channels: &[0],
                count_channel: None,
                totals: &[totals[channel]],
                node_totals: &[stats.totals[channel]],
            };
            // Assigning the constant lets the compiler remove the monotonicity check.
            constraints.monotonic_sign = 0;
            let channel_offset = channel * self.stride;
            let inputs = GainInputs { stats, constraints, channels, channel_offset };
            return self.compute_bin_gains(simd, &criterion, inputs, bin_count);
        }
        let channels = ChannelView {
            layout: stats.layout,
            class_shift: stats.class_shift,
            criterion_channels: stats.criterion_channels(),
            count_channel: stats.count_channel,
            totals,
            node_totals: &stats.totals,
        };
        let inputs = GainInputs { stats, constraints, channels, channel_offset: 0 };
        self.compute_bin_gains(simd, &criterion, inputs, bin_count)
    }

    #[inline(always)]
    fn compute_bin_gains<S: Simd>(
        &mut self,
        simd: S,
        criterion: &impl SumCriterion,
        inputs: GainInputs,
        bin_count: usize,
    ) -> f64 {
        let GainInputs { stats, constraints, channels, channel_offset } = inputs;
        let negative_infinity = S::f64s::splat(simd, f64::NEG_INFINITY);
        let mut max_gains = negative_infinity;
        let lane_count = S::f64s::LEN;
        let stride = self.stride;
        let bins = &mut self.bins[channel_offset..];
        let outputs =
            self.gains[..bin_count.next_multiple_of(lane_count)].chunks_exact_mut(lane_count);
        let vectors = outputs.zip(self.penalties.chunks_exact(lane_count));
        for (index, (output, penalties)) in vectors.enumerate() {
            let mut sums =
                PrefixSums { simd, channels, bins: &mut bins[index * lane_count..], stride };
            let mut is_allowed = S::mask64s::splat(simd, true);
            if constraints.monotonic_sign != 0 {
                is_allowed =
                    constraints.mask_allowed_child_values(sums.compute_child_values(stats));
            }
            if let Some(count_channel) = channels.count_channel {
                is_allowed &= constraints.mask_allowed_row_counts(sums.take_channel(count_channel));
            }
            let (gains, weights) = criterion.compute_gains(&mut sums);
            is_allowed &= constraints.mask_allowed_weights(weights);
            let penalized_gains = gains - S::f64s::from_slice(simd, penalties);
            let gains = is_allowed.select(penalized_gains, negative_infinity);
            gains.store_slice(output);
            max_gains = max_gains.max(gains);
        }
        max_gains.reduce_max()
    }
}
