//! A node's weights and targets, as the fixed-point integers that split searches sum.
//!
//! Integer sums are exact and independent of order. Therefore every search gives equal rows equal
//! gains on every SIMD level, and a weight of 2 equals a repeated row. Each node has its own origin
//! and scale, so the offset and the unit of the target cost no precision.
//!
//! A *channel* is one integer that is summed for each child of a split: the weight of a class, the
//! total weight, the weighted sum of an output, or several of those in bit fields. A *layer* gives
//! each row one term of a channel.

mod channels;
mod classification;
mod load;
mod outliers;
mod regression;
mod stats;
mod survival;

pub(super) use self::channels::{CLASS_BITS, ChannelLayout, RowChannels};
pub(super) use self::stats::NodeStats;
