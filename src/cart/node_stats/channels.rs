//! The layout of a node's integer sums.

/// Sums stay below `2^SUM_BITS`, so that they convert to `f64` exactly and cheaply.
pub(super) const SUM_BITS: u32 = 51;
/// The width of a class's field in a packed channel. A class weight leaves the top bit clear.
pub(in crate::cart) const CLASS_BITS: u32 = 16;

/// The assignment of summed quantities to channels.
#[derive(Clone, Copy, Default, PartialEq)]
pub(in crate::cart) enum ChannelLayout {
    /// One channel per class, or per four classes: see [`super::NodeStats::class_shift`].
    #[default]
    Classes,
    /// Channel 0 is the weight, and one per output follows.
    Unpacked,
    /// One output and integer weights share channel 0, with the weight in the given number of low
    /// bits. This halves the cost of filling a histogram.
    Packed(u32),
}

/// The channel that each row of a layer adds to.
#[derive(Clone, Copy)]
pub(in crate::cart) enum RowChannels<'a> {
    Constant(u32),
    /// The label of each row, and the right shift that maps a label to its channel.
    PerRow(&'a [u32], u32),
}

impl RowChannels<'_> {
    /// The channel of the row at `row_index`.
    #[inline(always)]
    pub fn row_channel(self, row_index: usize) -> u32 {
        match self {
            RowChannels::Constant(channel) => channel,
            RowChannels::PerRow(labels, shift) => labels[row_index] >> shift,
        }
    }
}
