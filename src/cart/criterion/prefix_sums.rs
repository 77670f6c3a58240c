//! Reads the channel sums on both sides of a vector of thresholds.

use fearless_simd::prelude::*;

use crate::cart::node_stats::{CLASS_BITS, ChannelLayout, NodeStats};
use crate::simd::{load, store, to_float};

/// One quantity for the left and the right child of each threshold.
#[derive(Clone, Copy)]
pub(in crate::cart) struct LeftRight<S: Simd> {
    pub left: S::f64s,
    pub right: S::f64s,
}

/// The fields of [`NodeStats`] that gains depend on. Passing them by value enables constant
/// folding.
#[derive(Clone, Copy)]
pub(in crate::cart) struct ChannelView<'a> {
    pub layout: ChannelLayout,
    pub class_shift: u32,
    pub criterion_channels: &'a [u32],
    pub count_channel: Option<u32>,
    /// The sum of each channel over the rows that are being split.
    pub totals: &'a [i64],
    /// The sum of each channel over all rows of the node, including skipped missing values.
    pub node_totals: &'a [i64],
}

/// The channel sums to the left of a vector of thresholds. Reading a channel resets it to zero.
pub(in crate::cart) struct PrefixSums<'a, S: Simd> {
    pub simd: S,
    pub channels: ChannelView<'a>,
    /// The sums of channel `c` start at `c * stride`.
    pub bins: &'a mut [i64],
    pub stride: usize,
}

impl<S: Simd> PrefixSums<'_, S> {
    #[inline(always)]
    pub fn splat(&self, x: f64) -> S::f64s {
        S::f64s::splat(self.simd, x)
    }

    #[inline(always)]
    pub(super) fn take_left_sums(&mut self, channel: u32) -> S::i64s {
        let offset = channel as usize * self.stride;
        let left = load(self.simd, self.bins, offset);
        store(S::i64s::splat(self.simd, 0), self.bins, offset);
        left
    }

    #[inline(always)]
    fn to_left_right(&self, left: S::i64s, total: i64) -> LeftRight<S> {
        let left = to_float::<S>(left);
        LeftRight { left, right: self.splat(total as f64) - left }
    }

    /// Reads one channel.
    #[inline(always)]
    pub fn take_channel(&mut self, channel: u32) -> LeftRight<S> {
        let left = self.take_left_sums(channel);
        self.to_left_right(left, self.channels.totals[channel as usize])
    }

    /// Calls `visit` with each class's weights, and returns their sum over the classes of all
    /// outputs.
    #[inline(always)]
    pub(super) fn for_each_class(&mut self, mut visit: impl FnMut(LeftRight<S>)) -> LeftRight<S> {
        let mut weights = LeftRight::<S> { left: self.splat(0.0), right: self.splat(0.0) };
        let is_packed = self.channels.class_shift > 0;
        let mask = if is_packed { (1 << CLASS_BITS) - 1 } else { -1 };
        for &channel in self.channels.criterion_channels {
            let mut left = self.take_left_sums(channel);
            let mut total = self.channels.totals[channel as usize];
            // `node_totals` identifies the node's classes even if some rows are skipped.
            let mut remaining_fields = self.channels.node_totals[channel as usize];
            while remaining_fields != 0 {
                if remaining_fields & mask != 0 {
                    let class = self.to_left_right(left & mask, total & mask);
                    weights = LeftRight {
                        left: weights.left + class.left,
                        right: weights.right + class.right,
                    };
                    visit(class);
                }
                left = (left.bitcast::<S::u64s>() >> CLASS_BITS).bitcast();
                total >>= CLASS_BITS;
                remaining_fields = (remaining_fields & !mask) >> CLASS_BITS;
            }
        }
        weights
    }

    /// Calls `visit` with the weights and each output's sums, and returns the weights.
    #[inline(always)]
    pub(super) fn for_each_output(
        &mut self,
        mut visit: impl FnMut(LeftRight<S>, LeftRight<S>),
    ) -> LeftRight<S> {
        if let ChannelLayout::Packed(weight_bits) = self.channels.layout {
            let left = self.take_left_sums(0);
            let total = self.channels.totals[0];
            let weight_mask = (1 << weight_bits) - 1;
            let weights = self.to_left_right(left & weight_mask, total & weight_mask);
            visit(weights, self.to_left_right(left >> weight_bits, total >> weight_bits));
            return weights;
        }
        let weights = self.take_channel(0);
        for &output in &self.channels.criterion_channels[1..] {
            visit(weights, self.take_channel(output));
        }
        weights
    }

    /// Computes the scalar value of both children, in the target unit, without clearing the sums.
    #[inline(always)]
    pub fn compute_child_values(&mut self, stats: &NodeStats) -> LeftRight<S> {
        let zero = self.splat(0.0);
        let saved_bins =
            [0, 1].map(|channel| load::<S, S::i64s>(self.simd, self.bins, channel * self.stride));
        let mut sums = LeftRight::<S> { left: zero, right: zero };
        let (weights, origin, scale) = match stats.layout {
            ChannelLayout::Classes => {
                (self.for_each_class(|class_weights| sums = class_weights), 0.0, 1.0)
            }
            _ => (
                self.for_each_output(|_, output_sums| sums = output_sums),
                stats.origins[0],
                stats.scale,
            ),
        };
        store(saved_bins[0], self.bins, 0);
        store(saved_bins[1], self.bins, self.stride);
        let compute_value = |sum: S::f64s, weight: S::f64s| sum / weight / scale + origin;
        LeftRight {
            left: compute_value(sums.left, weights.left),
            right: compute_value(sums.right, weights.right),
        }
    }
}

/// A bound on the rounding error of the difference of two [`PrefixSums::compute_child_values`].
pub(in crate::cart) fn compute_value_tolerance(stats: &NodeStats) -> f64 {
    if stats.layout == ChannelLayout::Classes {
        return 2f64.powi(-40);
    }
    // With integer weights, each target was rounded to a step of the node's scale.
    let step = if stats.weight_step == 1.0 { 1.0 / stats.scale } else { 0.0 };
    step + stats.max_deviation * 2f64.powi(-40) + stats.origins[0].abs() * 2f64.powi(-48)
}
