//! The candidate splits of a node, and the tags that identify them in a score.

use crate::cart::row_mask::MAX_SUBTREE_ROWS;

/// The maximum weight of a subtree. Its square fits in 16 bits, and unequal scores differ in the
/// bits above [`TAG_MASK`].
pub(super) const MAX_WEIGHT: u32 = 127;
/// The low bits of a score are a tag that identifies its split. From the highest bit, the fields
/// are the index of the rank order (5 bits), the left weight (7) and the index of the threshold
/// (5). The tag is stored complemented, so the first split has the highest score in a tie.
pub(super) const TAG_MASK: u64 = (1 << 17) - 1;
pub(super) const TAG_ORDER_SHIFT: u32 = 12;
pub(super) const TAG_WEIGHT_SHIFT: u32 = 5;
/// The rank of missing values in a rank order that sends them right.
pub(super) const MISSING_RIGHT_RANK: u32 = i32::MAX as u32;

/// One order of a node's rows. A feature with missing values has one per missing direction.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct SubtreeRankOrder {
    pub ranks: [u32; MAX_SUBTREE_ROWS],
    /// The highest left rank of each split. Any value is a valid threshold, so padding is harmless.
    pub threshold_ranks: [u32; MAX_SUBTREE_ROWS],
    pub feature: u32,
    /// The direction of missing values. If it is right, their rank is [`MISSING_RIGHT_RANK`] and
    /// all other ranks are decremented.
    pub missing_left: Option<bool>,
    pub target_threshold: Option<f64>,
}
