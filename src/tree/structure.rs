//! The storage of a fitted tree, and access to its nodes.

use std::sync::OnceLock;

use super::category_set::{CategorySet, list_set_bits};
use super::node::SplitKind;
use super::{LeafValue, LeafValueStore, Node, Split, SplitRule, TreeHeader};

/// A binary tree. Only [`super::TreeWriter`] constructs one, so every index in it is valid.
#[derive(Debug, Clone)]
pub struct Tree {
    pub(super) header: TreeHeader,
    /// Siblings are adjacent and follow their parent. Sibling pairs are in the preorder of their
    /// parents.
    pub(super) nodes: Vec<Node>,
    pub(super) f64_thresholds: Vec<f64>,
    pub(super) category_sets: Vec<u32>,
    pub(super) values: LeafValueStore,
    /// The encoded node records, in preorder. An internal node's record is followed by its value
    /// index.
    pub(super) records: Vec<u8>,
    pub(super) has_only_f32_splits: bool,
    pub(super) has_only_numeric_splits: bool,
    pub(super) has_unit_probabilities: bool,
    pub(super) depth: u32,
    pub(super) left_fractions: OnceLock<Vec<f64>>,
    pub(super) max_path_feature_count: OnceLock<u32>,
}

/// Equal keys belong to equal splits, in any trees. No split has the default key.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct SplitKey {
    operand: u64,
    slot_and_flags: u32,
}

impl Tree {
    /// The metadata of the tree.
    pub fn header(&self) -> &TreeHeader {
        &self.header
    }

    /// The number of internal nodes and leaves.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The maximum number of splits on a path from the root to a leaf.
    pub fn depth(&self) -> usize {
        self.depth as usize
    }

    /// The left child of a split, or `None` for a leaf. The right child is the next node.
    #[inline]
    pub fn left_child(&self, node_index: usize) -> Option<usize> {
        (!self.nodes[node_index].is_leaf())
            .then(|| node_index + self.nodes[node_index].left_offset())
    }

    /// The feature that an internal node tests.
    #[inline]
    pub fn split_feature(&self, node_index: usize) -> usize {
        self.nodes[node_index].slot() - 1
    }

    /// Decodes the split of a node, or returns `None` for a leaf.
    #[inline(always)]
    pub fn split(&self, node_index: usize) -> Option<Split> {
        self.left_child(node_index)?;
        let node = &self.nodes[node_index];
        let rule = match node.kind() {
            SplitKind::ThresholdF32 => SplitRule::ThresholdF32(f32::from_bits(node.payload)),
            SplitKind::ThresholdF64 => {
                SplitRule::ThresholdF64(self.f64_thresholds[node.payload as usize])
            }
            SplitKind::CategoryMask | SplitKind::CategorySet => self.decode_categories(node),
        };
        let feature = self.split_feature(node_index);
        Some(Split { feature, rule, missing_right: node.missing_right() })
    }

    /// Returns the rule of the categorical split `node`.
    #[inline(never)]
    fn decode_categories(&self, node: &Node) -> SplitRule {
        let mut default_categories = Vec::new();
        let non_default_categories = if node.kind() == SplitKind::CategoryMask {
            list_set_bits(&[node.payload])
        } else {
            let set = self.category_set(node);
            if self.header.splits_missing_fractionally {
                default_categories = set.next_set().to_vec();
            }
            set.to_vec()
        };
        SplitRule::Categories { non_default_categories, default_categories }
    }

    /// Identifies the split of an internal node without decoding it, unless it has a category set.
    #[inline]
    pub(crate) fn get_split_key(&self, node_index: usize) -> Option<SplitKey> {
        let node = &self.nodes[node_index];
        let operand = match node.kind() {
            SplitKind::ThresholdF32 | SplitKind::CategoryMask => node.payload.into(),
            SplitKind::ThresholdF64 => self.f64_thresholds[node.payload as usize].to_bits(),
            SplitKind::CategorySet => return None,
        };
        Some(SplitKey { operand, slot_and_flags: node.slot_and_flags })
    }

    /// The prediction of a leaf.
    #[inline]
    pub fn leaf_value(&self, leaf: usize) -> LeafValue<'_> {
        self.values.get(self.nodes[leaf].value_index())
    }

    #[inline]
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// The index of `node`, which must belong to this tree.
    pub(crate) fn node_index(&self, node: &Node) -> usize {
        (std::ptr::from_ref(node).addr() - self.nodes.as_ptr().addr()) / size_of::<Node>()
    }

    #[inline]
    pub(crate) fn values(&self) -> &LeafValueStore {
        &self.values
    }

    /// The thresholds that the payloads of `f64` splits index.
    #[inline]
    pub(crate) fn f64_thresholds(&self) -> &[f64] {
        &self.f64_thresholds
    }

    /// Whether [`Node::exceeds_threshold`] routes every non-missing value.
    pub(crate) fn has_only_f32_splits(&self) -> bool {
        self.has_only_f32_splits
    }

    /// Whether [`Tree::exceeds_threshold`] routes every non-missing value.
    pub(crate) fn has_only_numeric_splits(&self) -> bool {
        self.has_only_numeric_splits
    }

    /// Whether every stored class probability is in `[0, 1]`. An imported tree may have others.
    pub(crate) fn has_unit_probabilities(&self) -> bool {
        self.has_unit_probabilities
    }

    #[inline]
    pub(super) fn category_set(&self, node: &Node) -> CategorySet<'_> {
        CategorySet(&self.category_sets[node.payload as usize..])
    }
}
