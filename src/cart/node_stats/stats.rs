//! The statistics of one node, and their accessors.

use std::ops::Range;

use super::channels::{ChannelLayout, RowChannels};
use crate::data::RiskTable;
use crate::simd::AlignedVec;

/// The statistics of the current node. In per-row buffers, the outputs are `stride` entries apart.
#[derive(Default)]
pub(in crate::cart) struct NodeStats {
    pub row_count: usize,
    pub output_count: usize,
    pub layout: ChannelLayout,
    /// Whether all rows have the same targets. If so, there may be no channels.
    pub is_pure: bool,
    /// The rows' weights, in units of `weight_step`.
    pub weights: AlignedVec<i64>,
    pub total_weight: i64,
    pub weight_step: f64,
    /// The channels that the node's rows contribute to, ascending.
    pub channels: Vec<u32>,
    /// The sum over the node's rows, indexed by channel. Only the entries in `channels` are valid.
    pub totals: Vec<i64>,
    /// The channel that counts rows, if `min_samples_leaf` needs one. It is last in `channels`.
    pub count_channel: Option<u32>,
    /// The width of a row count, if it fits below the sum of the only other channel in one integer.
    /// One pass over the rows then fills both channels of a histogram.
    pub folded_count_bits: Option<u32>,
    /// The right shift that maps a class to its channel. It is 0, or 2 if the node's weight is
    /// small enough to pack four classes into a channel, with [`super::CLASS_BITS`] each.
    pub class_shift: u32,
    /// The number of layers that hold class weights.
    pub(super) class_layer_count: usize,
    /// The end of the row range of each channel in the first class layer.
    pub(super) run_ends: Vec<u32>,
    /// A regression channel holds `weight * (target - origin) * scale`.
    pub origins: Vec<f64>,
    pub scale: f64,
    /// The largest distance of a winsorized target from its origin.
    pub max_deviation: f64,
    /// Under absolute error, the unweighted lower median of each output.
    pub medians: Vec<f64>,
    /// Whether the targets were winsorized, which happens only under absolute error.
    pub has_outliers: bool,
    /// The risk sets of survival targets, in units of `weight_step`.
    pub risk_table: RiskTable<i64>,
    /// The Nelson-Aalen estimate at each risk set, followed by zero.
    pub(super) cumulative_hazards: Vec<f64>,
    pub(super) winsorized: AlignedVec<f64>,
    pub(super) stride: usize,
    pub(super) labels: AlignedVec<u32>,
    pub(super) targets: AlignedVec<f64>,
    pub(super) terms: AlignedVec<i64>,
    pub(super) float_weights: Vec<f64>,
    pub(super) ones: AlignedVec<i64>,
}

impl NodeStats {
    /// The channels that the criterion reads.
    #[inline(always)]
    pub fn criterion_channels(&self) -> &[u32] {
        &self.channels[..self.channels.len() - usize::from(self.count_channel.is_some())]
    }

    /// The rows' labels for one output, or their outcome codes.
    #[inline(always)]
    pub fn labels(&self, output: usize) -> &[u32] {
        &self.labels[output * self.stride..][..self.row_count]
    }

    /// The rows' targets for one output.
    #[inline(always)]
    pub fn targets(&self, output: usize) -> &[f64] {
        &self.targets[output * self.stride..][..self.row_count]
    }

    /// Calls `visit` with each layer's channels and terms, which are followed by padding.
    #[inline(always)]
    pub fn for_each_layer(&self, visit: impl FnMut(RowChannels, &[i64])) {
        self.visit_layers(false, visit);
    }

    /// Like [`NodeStats::for_each_layer`], but if `folded_count_bits` is set, the only layer has the
    /// count channel and the terms of the other channel.
    #[inline(always)]
    pub fn for_each_folded_layer(&self, visit: impl FnMut(RowChannels, &[i64])) {
        self.visit_layers(self.folded_count_bits.is_some(), visit);
    }

    #[inline(always)]
    fn visit_layers(&self, is_folded: bool, mut visit: impl FnMut(RowChannels, &[i64])) {
        let layer_count = match self.layout {
            ChannelLayout::Classes => self.class_layer_count,
            layout => self.output_count + usize::from(layout == ChannelLayout::Unpacked),
        };
        for layer in 0..layer_count + usize::from(self.count_channel.is_some() && !is_folded) {
            let (channels, terms) = match (self.layout, self.count_channel) {
                (_, Some(count_channel)) if layer == layer_count => {
                    (RowChannels::Constant(count_channel), &self.ones[..])
                }
                (ChannelLayout::Classes, _) if self.criterion_channels().len() == 1 => {
                    (RowChannels::Constant(self.channels[0]), self.class_terms(layer))
                }
                (ChannelLayout::Classes, _) => {
                    let labels = &self.labels[layer * self.stride..];
                    (RowChannels::PerRow(labels, self.class_shift), self.class_terms(layer))
                }
                (ChannelLayout::Packed(_), _) => (RowChannels::Constant(0), &self.terms[..]),
                (ChannelLayout::Unpacked, _) if layer == 0 => {
                    (RowChannels::Constant(0), &self.weights[..])
                }
                (ChannelLayout::Unpacked, _) => {
                    (RowChannels::Constant(layer as u32), &self.terms[(layer - 1) * self.stride..])
                }
            };
            visit(
                if is_folded { RowChannels::Constant(self.channels[1]) } else { channels },
                terms,
            );
        }
    }

    /// Whether the rows of each channel are contiguous. Rows are sorted only by the first output's
    /// class.
    #[inline(always)]
    pub fn has_contiguous_channels(&self) -> bool {
        self.layout != ChannelLayout::Classes || self.class_layer_count == 1
    }

    /// Calls `visit` with each channel, its rows and their terms, if
    /// [`NodeStats::has_contiguous_channels`].
    #[inline(always)]
    pub fn for_each_run(&self, mut visit: impl FnMut(u32, Range<usize>, &[i64])) {
        let mut start = 0;
        for (index, &channel) in self.channels.iter().enumerate() {
            let (row_range, terms) = match self.layout {
                _ if Some(channel) == self.count_channel => (0..self.row_count, &self.ones[..]),
                ChannelLayout::Classes => {
                    (start..self.run_ends[index] as usize, self.class_terms(0))
                }
                ChannelLayout::Packed(_) => (0..self.row_count, &self.terms[..]),
                ChannelLayout::Unpacked if index == 0 => (0..self.row_count, &self.weights[..]),
                ChannelLayout::Unpacked => {
                    (0..self.row_count, &self.terms[(index - 1) * self.stride..])
                }
            };
            start = row_range.end;
            visit(channel, row_range, terms);
        }
    }
}
