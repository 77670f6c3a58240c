//! The version, tags and flags that the reader and the writer share.

/// The format version that [`crate::format::to_bytes`] writes.
pub const FORMAT_VERSION: u64 = 1;

/// Each node starts with a tag. Tags below [`FIRST_SPLIT_TAG`] are leaves.
pub(super) const LEAF_TAG: u64 = 0;
/// A leaf in the short encoding: `f32` regression values, or a single class index.
pub(super) const SHORT_LEAF_TAG: u64 = 1;
/// A split's tag is this plus `(feature * RULE_KIND_COUNT + rule_kind) * 2 + missing_right`.
pub(super) const FIRST_SPLIT_TAG: u64 = 2;

/// The values of `rule_kind` in a split's tag.
pub(super) const RULE_THRESHOLD_F32: u64 = 0;
pub(super) const RULE_THRESHOLD_F64: u64 = 1;
pub(super) const RULE_CATEGORIES: u64 = 2;
pub(super) const RULE_KIND_COUNT: u64 = 3;

/// The bits of the flags in a tree header.
pub(super) const FLAG_SPLITS_MISSING_FRACTIONALLY: usize = 1;
pub(super) const FLAG_STORES_INTERNAL_NODES: usize = 2;
pub(super) const ALL_FLAGS: usize = FLAG_SPLITS_MISSING_FRACTIONALLY | FLAG_STORES_INTERNAL_NODES;
