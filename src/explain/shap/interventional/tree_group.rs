//! The trees of one task, with the features that they use and the kernel of each.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::bit_sets::{MASK_ROWS, MAX_SLOTS};
use crate::error::Result;
use crate::memory::{try_push, try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::tree::Tree;

/// With one mask of background rows, pruning is faster from about this many nodes. Its cost is
/// proportional to the number of masks, and roughly to the square root of the node count.
const MIN_PRUNED_NODES: usize = 512;

/// The algorithm for one tree. The module documentation compares them.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Kernel {
    DensePatterns,
    PrunedPatterns,
    RowPairs,
}

impl Kernel {
    fn select_for_tree(tree: &Tree, slot_count: usize, background_count: usize) -> Kernel {
        let mask_count = background_count.div_ceil(MASK_ROWS);
        if tree.header().splits_missing_fractionally || slot_count > MAX_SLOTS {
            Kernel::RowPairs
        } else if slot_count <= u32::BITS as usize
            && tree.node_count() / mask_count < MIN_PRUNED_NODES * mask_count
        {
            Kernel::DensePatterns
        } else {
            Kernel::PrunedPatterns
        }
    }
}

/// One tree of a [`TreeGroup`].
pub(super) struct GroupTree<'a> {
    pub tree: &'a Tree,
    pub kernel: Kernel,
    /// The channel of the tree's first output.
    pub start_channel: usize,
    /// For each split, the index of its feature in [`TreeGroup::features`].
    pub column_by_node: Vec<u32>,
}

/// Consecutive trees of a model. Buffers have a *column* only for each feature that they use.
pub(super) struct TreeGroup<'a> {
    pub trees: Vec<GroupTree<'a>>,
    /// The feature of each column.
    pub features: Vec<usize>,
}

impl<'a> TreeGroup<'a> {
    /// `split_counts` is the scratch space of [`Tree::max_path_feature_count`].
    pub fn new(
        model: &'a Model,
        tree_indices: Range<usize>,
        background_count: usize,
        split_counts: &mut Vec<u32>,
    ) -> Result<TreeGroup<'a>> {
        let mut trees = try_with_capacity(tree_indices.len())?;
        let mut features = Vec::new();
        let mut column_by_feature = FxHashMap::default();
        for tree_index in tree_indices {
            let tree = &*model.trees()[tree_index];
            let mut column_by_node = try_zeroed(tree.node_count())?;
            for node in (0..tree.node_count()).filter(|&node| tree.left_child(node).is_some()) {
                let feature = tree.split_feature(node);
                column_by_feature.try_reserve(1)?;
                let column = *column_by_feature.entry(feature).or_insert(features.len());
                if column == features.len() {
                    try_push(&mut features, feature)?;
                }
                column_by_node[node] = column as u32;
            }
            let slot_count = tree.max_path_feature_count(split_counts)?;
            trees.push(GroupTree {
                tree,
                kernel: Kernel::select_for_tree(tree, slot_count, background_count),
                start_channel: model.prediction_range(tree_index).start,
                column_by_node,
            });
        }
        Ok(TreeGroup { trees, features })
    }
}
