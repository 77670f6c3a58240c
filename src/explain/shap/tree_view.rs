//! The fields of a tree that the SHAP kernels read at every node.

use crate::error::Result;
use crate::tree::{LeafValueStore, Node, Tree};

pub(super) struct TreeView<'a> {
    pub tree: &'a Tree,
    pub nodes: &'a [Node],
    pub values: &'a LeafValueStore,
    /// For each split, the fraction of its training weight that went left.
    pub left_fractions: &'a [f64],
    pub splits_missing_fractionally: bool,
}

impl<'a> TreeView<'a> {
    pub fn new(tree: &'a Tree) -> Result<TreeView<'a>> {
        Ok(TreeView {
            tree,
            nodes: tree.nodes(),
            values: tree.values(),
            left_fractions: tree.left_fractions()?,
            splits_missing_fractionally: tree.header().splits_missing_fractionally,
        })
    }

    /// The fraction of a row with the feature value `value` that goes left at `node`.
    #[inline(always)]
    pub fn left_fraction(&self, node: usize, value: f64) -> f64 {
        if self.nodes[node].has_f32_threshold() && !value.is_nan() {
            f64::from(!self.nodes[node].exceeds_threshold(value as f32))
        } else {
            self.tree.left_fraction(node, value)
        }
    }
}
