//! The only constructor of trees. Nodes are written in preorder.

use std::sync::OnceLock;

use super::category_set::{append_category_set, count_max_words};
use super::node::SplitKind;
use super::{LeafValue, LeafValueStore, Node, NodeRecord, Split, SplitRule, Tree, TreeHeader};
use crate::bytes::{ByteWriter, MAX_VARINT_BYTES};
use crate::error::{Error, Result};
use crate::memory::{try_reserve, try_to_vec};

/// A node that has been allocated but not yet written.
struct PendingNode {
    index: u32,
    depth: u32,
}

impl PendingNode {
    const ROOT: PendingNode = PendingNode { index: 0, depth: 0 };
}

/// Builds trees for fitting, pruning, deserialization and import.
///
/// After a failed allocation it ignores further nodes, and [`TreeWriter::try_finish`] fails.
pub struct TreeWriter {
    tree: Tree,
    /// A stack whose top is the next node in preorder.
    pending: Vec<PendingNode>,
    is_out_of_memory: bool,
}

impl TreeWriter {
    /// Starts a tree.
    pub fn new(header: TreeHeader) -> TreeWriter {
        let tree = Tree {
            nodes: vec![Node::default()],
            f64_thresholds: Vec::new(),
            category_sets: Vec::new(),
            values: LeafValueStore::new(&header.outputs),
            records: Vec::new(),
            has_only_f32_splits: true,
            has_only_numeric_splits: true,
            has_unit_probabilities: true,
            depth: 0,
            left_fractions: OnceLock::new(),
            max_path_feature_count: OnceLock::new(),
            header,
        };
        TreeWriter { tree, pending: vec![PendingNode::ROOT], is_out_of_memory: false }
    }

    /// The header of the current tree.
    pub fn header(&self) -> &TreeHeader {
        &self.tree.header
    }

    /// Whether every split has both its children, or an allocation has failed.
    pub fn is_complete(&self) -> bool {
        self.pending.is_empty() || self.is_out_of_memory
    }

    /// Writes a split. `stored` must be `Some` if and only if [`TreeHeader::stores_internal_nodes`]
    /// is set.
    #[inline]
    pub fn write_split(&mut self, split: &Split, stored: Option<(NodeRecord, LeafValue)>) {
        if self.is_out_of_memory || self.reserve_split(split, stored).is_err() {
            self.is_out_of_memory = true;
            return;
        }
        let tree = &mut self.tree;
        // Prediction relies on this invariant to read rows without bounds checks.
        assert!(
            split.feature < tree.header.feature_count,
            "split.feature must be less than header.feature_count"
        );
        assert_eq!(stored.is_some(), tree.header.stores_internal_nodes);
        let (kind, payload) = match &split.rule {
            SplitRule::ThresholdF32(threshold) => (SplitKind::ThresholdF32, threshold.to_bits()),
            SplitRule::ThresholdF64(threshold) => {
                tree.f64_thresholds.push(*threshold);
                (SplitKind::ThresholdF64, tree.f64_thresholds.len() as u32 - 1)
            }
            SplitRule::Categories { non_default_categories, .. }
                if !tree.header.splits_missing_fractionally
                    && non_default_categories.last() < Some(&32) =>
            {
                let mask =
                    non_default_categories.iter().fold(0, |mask, category| mask | 1 << category);
                (SplitKind::CategoryMask, mask)
            }
            SplitRule::Categories { non_default_categories, default_categories } => {
                let offset = u32::try_from(tree.category_sets.len())
                    .expect("the category sets of a tree must not exceed 16 GiB");
                append_category_set(&mut tree.category_sets, non_default_categories);
                if tree.header.splits_missing_fractionally {
                    append_category_set(&mut tree.category_sets, default_categories);
                }
                (SplitKind::CategorySet, offset)
            }
        };
        tree.has_only_f32_splits &= kind == SplitKind::ThresholdF32;
        tree.has_only_numeric_splits &=
            matches!(kind, SplitKind::ThresholdF32 | SplitKind::ThresholdF64);
        if let Some((record, value)) = stored {
            record.write(&mut tree.records);
            tree.records.write_varint(tree.values.push(value).into());
        }
        let node = self.pending.pop().expect("cannot write a split to a complete tree");
        let left = u32::try_from(tree.nodes.len()).expect("node count must be less than 2^32");
        tree.nodes[node.index as usize] = Node::new_split(split, kind, payload, left - node.index);
        tree.nodes.extend([Node::default(); 2]);
        let depth = node.depth + 1;
        tree.depth = tree.depth.max(depth);
        self.pending
            .extend([PendingNode { index: left + 1, depth }, PendingNode { index: left, depth }]);
    }

    /// Writes a leaf.
    #[inline]
    pub fn write_leaf(&mut self, record: NodeRecord, value: LeafValue) {
        if self.is_out_of_memory || self.reserve_record(value).is_err() {
            self.is_out_of_memory = true;
            return;
        }
        let node = self.pending.pop().expect("cannot write a leaf to a complete tree");
        self.tree.nodes[node.index as usize] = Node::new_leaf(self.tree.values.push(value));
        record.write(&mut self.tree.records);
    }

    /// Writes all nodes of `subtree`, which must have this tree's header.
    pub fn write_subtree(&mut self, subtree: &Tree) {
        for node in subtree.preorder() {
            match (subtree.split(node.index), node.stored) {
                (Some(split), stored) => self.write_split(&split, stored),
                (None, Some((record, value))) => self.write_leaf(record, value),
                (None, None) => unreachable!("every leaf has a record and a value"),
            }
        }
    }

    #[inline(always)]
    fn reserve_record(&mut self, value: LeafValue) -> Result<()> {
        try_reserve(&mut self.tree.records, NodeRecord::MAX_BYTES + MAX_VARINT_BYTES)?;
        self.tree.values.reserve_value(value)
    }

    #[inline(always)]
    fn reserve_split(
        &mut self,
        split: &Split,
        stored: Option<(NodeRecord, LeafValue)>,
    ) -> Result<()> {
        try_reserve(&mut self.tree.nodes, 2)?;
        try_reserve(&mut self.pending, 1)?;
        match &split.rule {
            SplitRule::ThresholdF32(_) => {}
            SplitRule::ThresholdF64(_) => try_reserve(&mut self.tree.f64_thresholds, 1)?,
            SplitRule::Categories { non_default_categories, default_categories } => {
                let word_count =
                    count_max_words(non_default_categories) + count_max_words(default_categories);
                try_reserve(&mut self.tree.category_sets, word_count)?;
            }
        }
        stored.map_or(Ok(()), |(_, value)| self.reserve_record(value))
    }

    /// Returns a copy of the tree without excess capacity.
    pub fn try_finish(&self) -> Result<Tree> {
        if self.is_out_of_memory {
            return Err(Error::OutOfMemory);
        }
        assert!(self.is_complete(), "cannot finish a tree with unwritten nodes");
        let source = &self.tree;
        let tree = Tree {
            header: source.header.clone(),
            nodes: try_to_vec(&source.nodes)?,
            f64_thresholds: try_to_vec(&source.f64_thresholds)?,
            category_sets: try_to_vec(&source.category_sets)?,
            values: source.values.try_clone()?,
            records: try_to_vec(&source.records)?,
            has_only_f32_splits: source.has_only_f32_splits,
            has_only_numeric_splits: source.has_only_numeric_splits,
            has_unit_probabilities: source.values.has_unit_probabilities(),
            depth: source.depth,
            left_fractions: OnceLock::new(),
            max_path_feature_count: OnceLock::new(),
        };
        if tree.header.splits_missing_fractionally {
            // `Tree::left_fraction` is infallible, so its table is computed here.
            tree.left_fractions()?;
        }
        Ok(tree)
    }

    #[cfg(test)]
    pub(crate) fn finish(&self) -> Tree {
        self.try_finish().unwrap()
    }

    /// Starts a new tree, reusing the buffers.
    pub fn reset(&mut self, header: TreeHeader) {
        let tree = &mut self.tree;
        if header.outputs == tree.header.outputs {
            tree.values.clear();
        } else {
            tree.values = LeafValueStore::new(&header.outputs);
        }
        tree.nodes.truncate(1);
        tree.f64_thresholds.clear();
        tree.category_sets.clear();
        tree.records.clear();
        tree.header = header;
        tree.has_only_f32_splits = true;
        tree.has_only_numeric_splits = true;
        tree.depth = 0;
        self.is_out_of_memory = false;
        self.pending.clear();
        self.pending.push(PendingNode::ROOT);
    }
}
