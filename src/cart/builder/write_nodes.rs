//! Writes leaves and finished subtrees to the tree writer.

use fearless_simd::prelude::*;

use super::split_rule::{NumericSplit, build_numeric_split};
use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::criterion::update_node_value;
use crate::cart::row_mask::MAX_SUBTREE_ROWS;
use crate::cart::subtree::SubtreeNode;
use crate::tree::{LeafValue, NodeRecord, TreeWriter};

impl TreeBuilder {
    /// Writes the node that is loaded in `stats` as a leaf.
    #[inline(always)]
    pub(super) fn write_leaf(
        &mut self,
        context: &TreeContext,
        node: &NodeState,
        writer: &mut TreeWriter,
    ) {
        update_node_value(
            &mut self.node_value,
            context,
            &self.stats,
            context.stores_internal_nodes,
        );
        let (record, value) = self.node_value.finalize_value(context, node.bounds);
        writer.write_leaf(record, value);
    }

    /// Writes `node` as a leaf if it has one class or one row, as half of all nodes do, and returns
    /// whether it did. It requires [`TreeContext::allows_pure_leaf_shortcut`].
    #[inline(always)]
    pub(super) fn try_write_pure_leaf(
        &mut self,
        context: &TreeContext,
        node: &NodeState,
        writer: &mut TreeWriter,
    ) -> bool {
        let row_count = node.rows.len();
        let labels = self.row_table.labels(&node.rows);
        let is_pure = row_count == 1
            || (context.params.criterion.is_classification()
                && context.outputs.output_count() == 1
                && labels.get(0) == labels.get(row_count - 1));
        if is_pure {
            self.write_pure_leaf(context, node.rows.start, row_count, node.sample_count, writer);
        }
        is_pure
    }

    /// Writes a leaf whose rows all have the targets of the row at `position` in the row table.
    #[inline(always)]
    fn write_pure_leaf(
        &mut self,
        context: &TreeContext,
        position: usize,
        row_count: usize,
        weight: u32,
        writer: &mut TreeWriter,
    ) {
        let record =
            NodeRecord { row_count: row_count as u32, weight: weight.into(), impurity: 0.0 };
        if context.outputs.output_count() > 1 {
            let value = self.node_value.load_row_targets(context, &self.row_table, position);
            writer.write_leaf(record, value);
        } else if context.params.criterion.is_classification() {
            let label = self.row_table.labels(&(position..position + 1)).get(0);
            writer.write_leaf(record, LeafValue::Class(label));
        } else {
            let target = self.row_table.target(position) * context.targets.unit;
            writer.write_leaf(record, LeafValue::Regression(&[target]));
        }
    }

    /// Writes the subtree that the subtree builder has just built for `root`.
    #[inline(always)]
    pub(super) fn write_subtree<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        root: &NodeState,
        writer: &mut TreeWriter,
    ) {
        let nodes = std::mem::take(&mut self.subtree_builder.nodes);
        // These reads miss the cache. In a separate loop, their latencies overlap.
        let mut adjacent_values = [[0.0; 2]; MAX_SUBTREE_ROWS];
        let mut split_index = 0;
        for node in &nodes {
            if let SubtreeNode::Split { feature, boundary, .. } = node {
                let column = &context.features.columns[*feature];
                adjacent_values[split_index] = boundary.feature_values(column);
                split_index += 1;
            }
        }
        split_index = 0;
        for node in &nodes {
            match *node {
                SubtreeNode::Split {
                    feature,
                    ref boundary,
                    target_threshold,
                    missing_left,
                    weight,
                } => {
                    let split = NumericSplit {
                        feature,
                        boundary,
                        adjacent_values: adjacent_values[split_index],
                        target_threshold,
                        missing_left,
                        is_default_right: TreeContext::is_default_direction_right(
                            boundary.left_sample_count.into(),
                            weight.into(),
                        ),
                    };
                    split_index += 1;
                    writer.write_split(&build_numeric_split(context, split), None);
                }
                SubtreeNode::Leaf { rows, weight, is_pure: true } => {
                    let position = root.rows.start + rows.first_row();
                    self.write_pure_leaf(context, position, rows.row_count(), weight, writer);
                }
                SubtreeNode::Leaf { rows, .. } => {
                    let positions = rows.map(|row| root.rows.start + row);
                    let scratch_rows = self.row_table.copy_to_scratch_node(positions);
                    self.stats.load_node(simd, context, &self.row_table, &scratch_rows);
                    self.write_leaf(context, root, writer);
                }
            }
        }
        self.subtree_builder.nodes = nodes;
    }
}
