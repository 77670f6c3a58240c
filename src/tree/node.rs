//! The packed in-memory representation of a node.

use super::Split;

/// The bits of a node's flags. The last two hold its [`SplitKind`].
pub(super) const MISSING_RIGHT_BIT: u32 = 0;
pub(super) const CATEGORICAL_BIT: u32 = 1;
pub(super) const INDIRECT_PAYLOAD_BIT: u32 = 2;
pub(super) const SLOT_SHIFT: u32 = 3;

/// The interpretation of [`Node::payload`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum SplitKind {
    /// The bits of an `f32` threshold.
    ThresholdF32,
    /// A bitmask of the categories 0 to 31.
    CategoryMask,
    /// An index into the tree's `f64` thresholds.
    ThresholdF64,
    /// An offset into the tree's pool of category sets.
    CategorySet,
}

/// A split or a leaf, laid out so that a traversal step is branchless.
///
/// Feature `i` of a row is in slot `i + 1`; slot 0 holds a sentinel that goes left. A leaf reads
/// slot 0 and is its own left child, so further steps leave a row at its leaf.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[repr(C)]
pub(crate) struct Node {
    /// The operand of a split (see [`SplitKind`]), or the value index of a leaf.
    pub(super) payload: u32,
    /// `slot << 3 | kind << 1 | missing_right`.
    pub(super) slot_and_flags: u32,
    /// The index of the left child, relative to this node. The right child follows it.
    pub(super) left_offset: u32,
}

impl Node {
    pub(super) fn new_leaf(value_index: u32) -> Node {
        // Traversal compares the sentinel with this payload as an `f32`.
        assert!(!f32::from_bits(value_index).is_nan(), "leaf value index exceeds 0x7f80_0000");
        Node { payload: value_index, slot_and_flags: 0, left_offset: 0 }
    }

    pub(super) fn new_split(
        split: &Split,
        kind: SplitKind,
        payload: u32,
        left_offset: u32,
    ) -> Node {
        let slot = split.feature as u32 + 1;
        let slot_and_flags =
            slot << SLOT_SHIFT | (kind as u32) << 1 | u32::from(split.missing_right);
        Node { payload, slot_and_flags, left_offset }
    }

    #[inline(always)]
    pub fn is_leaf(&self) -> bool {
        self.left_offset == 0
    }

    /// The index of the left child, relative to this node.
    #[inline(always)]
    pub fn left_offset(&self) -> usize {
        self.left_offset as usize
    }

    /// The index of a child, relative to this node. The 32-bit sum is one add-with-carry.
    #[inline(always)]
    pub fn child_offset(&self, goes_right: bool) -> usize {
        self.left_offset.wrapping_add(goes_right.into()) as usize
    }

    /// The index of a leaf's value in the tree's value store.
    #[inline(always)]
    pub fn value_index(&self) -> u32 {
        self.payload
    }

    /// The slot of the row buffer that this node tests.
    #[inline(always)]
    pub fn slot(&self) -> usize {
        (self.slot_and_flags >> SLOT_SHIFT) as usize
    }

    #[inline(always)]
    pub fn missing_right(&self) -> bool {
        self.slot_and_flags & 1 == 1
    }

    #[inline(always)]
    pub(super) fn kind(&self) -> SplitKind {
        [
            SplitKind::ThresholdF32,
            SplitKind::CategoryMask,
            SplitKind::ThresholdF64,
            SplitKind::CategorySet,
        ][(self.slot_and_flags >> 1 & 3) as usize]
    }

    /// Whether the split is a [`SplitKind::ThresholdF32`].
    #[inline(always)]
    pub fn has_f32_threshold(&self) -> bool {
        self.slot_and_flags & 0b110 == (SplitKind::ThresholdF32 as u32) << 1
    }

    /// Whether the split's operand is stored in the tree. Such a split needs `f64` values.
    #[inline(always)]
    pub fn has_indirect_payload(&self) -> bool {
        self.slot_and_flags >> INDIRECT_PAYLOAD_BIT & 1 == 1
    }

    /// The complete routing rule for a non-missing value at a [`SplitKind::ThresholdF32`] split
    /// or at a leaf.
    #[inline(always)]
    pub fn exceeds_threshold(&self, value: f32) -> bool {
        value > f32::from_bits(self.payload)
    }

    /// Like [`Node::exceeds_threshold`], but NaN goes right. Negative infinity goes left at every
    /// node, including leaves.
    #[inline(always)]
    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation routes NaN right")]
    pub fn exceeds_threshold_or_nan(&self, value: f32) -> bool {
        !(value <= f32::from_bits(self.payload))
    }
}
