//! Routes the rows of a batch to their leaves, selecting the row layout and traversal per tree.

use std::sync::Arc;

use bytemuck::TransparentWrapper;
use fearless_simd::dispatch;

use super::feature_value::{FeatureValue, NumericF64};
use super::partition_traversal::PartitionTraversal;
use super::preload::{is_cache_cold, preload_tree};
use super::row_batch::{MIN_VECTORIZED_ROWS, RowBatch};
use super::row_layout::RowLayout;
use super::row_selection::RowSelection;
use super::row_view::RowView;
use super::traversal_queue::{LeafCallback, TraversalQueue};
use super::vector_traversal::{LeafId, VectorTraversal};
use crate::error::Result;
use crate::parallel::Job;
use crate::tree::{LeafValue, Node, Tree};

/// Consecutive trees that read the same row layout.
#[derive(Clone, Copy)]
struct TreeGroup<'a> {
    start_index: usize,
    trees: &'a [Arc<Tree>],
}

impl RowBatch {
    /// Calls `on_leaf` with a tree index, row indices and their leaves. Each row is reported in
    /// tree order. A row that would be split fractionally follows the larger child.
    pub(crate) fn for_each_leaf(
        &self,
        trees: &[Arc<Tree>],
        selection: RowSelection,
        job: &Job,
        mut on_leaf: impl FnMut(usize, &[u32], &[&Node]),
    ) -> Result<()> {
        let on_leaf = &mut on_leaf;
        if self.is_vectorized {
            return self.traverse_vectorized(trees, selection, job, on_leaf);
        }
        let stride = self.stride;
        let mut start_index = 0;
        for trees in self.group_by_layout(trees) {
            let group = TreeGroup { start_index, trees };
            match self.select_layout(&trees[0]) {
                RowLayout::F32 => {
                    let row_view = RowView::new(&self.f32_rows.values, stride);
                    self.traverse_interleaved(row_view, group, selection, job, on_leaf)
                }
                RowLayout::InterleavedF32 => {
                    let row_view = RowView::from_sparse_block(&self.sparse_block);
                    self.traverse_interleaved(row_view, group, selection, job, on_leaf)
                }
                RowLayout::F32Pair => {
                    let row_view = RowView::new(&self.f32_pair_rows.values, stride);
                    self.traverse_interleaved(row_view, group, selection, job, on_leaf)
                }
                RowLayout::NumericF64 => {
                    let row_view =
                        RowView::new(NumericF64::wrap_slice(&self.f64_rows.values), stride);
                    self.traverse_interleaved(row_view, group, selection, job, on_leaf)
                }
                RowLayout::F64 => {
                    let row_view = RowView::new(&self.f64_rows.values, stride);
                    self.traverse_interleaved(row_view, group, selection, job, on_leaf)
                }
            }?;
            start_index += trees.len();
        }
        Ok(())
    }

    /// Partitions the rows in the top of each tree, and traverses the rest in SIMD lanes.
    fn traverse_vectorized(
        &self,
        trees: &[Arc<Tree>],
        selection: RowSelection,
        job: &Job,
        on_leaf: LeafCallback,
    ) -> Result<()> {
        let vector_rows = self.get_vector_rows();
        let mut partition = PartitionTraversal::try_new(vector_rows)?;
        let mut traversal = VectorTraversal::new(LeafId::NodeIndex);
        let mut selection_buffer = Vec::new();
        let mut leaves = Vec::new();
        for (tree_index, tree) in trees.iter().enumerate() {
            job.check_cancelled()?;
            let rows = selection.select_rows(tree_index, &self.row_indices, &mut selection_buffer);
            preload_tree(tree, rows.len());
            dispatch!(self.simd_level, simd => partition.partition_rows(simd, tree, rows));
            let [at_splits, at_leaves] = partition.get_stopped_rows();
            let on_leaf = &mut |rows: &[u32], node_indices: &[u32]| {
                leaves.clear();
                leaves.extend(node_indices.iter().map(|&leaf| &tree.nodes()[leaf as usize]));
                on_leaf(tree_index, rows, &leaves);
            };
            on_leaf(at_leaves.rows, at_leaves.nodes);
            traversal.traverse_to_leaves(self.simd_level, vector_rows, tree, at_splits, on_leaf);
        }
        Ok(())
    }

    fn traverse_interleaved<'a, T: FeatureValue>(
        &self,
        row_view: RowView<'a, T>,
        group: TreeGroup<'a>,
        selection: RowSelection,
        job: &Job,
        on_leaf: LeafCallback,
    ) -> Result<()> {
        let mut queue = TraversalQueue::new(row_view, &group.trees[0], on_leaf);
        let mut selection_buffer = Vec::new();
        let mut offset_buffer = [0; MIN_VECTORIZED_ROWS];
        for (tree_index, tree) in (group.start_index..).zip(group.trees) {
            job.check_cancelled()?;
            let rows = selection.select_rows(tree_index, &self.row_indices, &mut selection_buffer);
            queue.traversal.is_cache_cold = is_cache_cold(tree.node_count(), rows.len());
            for (row_offset, &row) in offset_buffer.iter_mut().zip(rows) {
                *row_offset = row_view.row_offset(row);
            }
            // SAFETY: the offsets are results of `RowView::row_offset`.
            unsafe { queue.push_rows(tree_index, tree, &offset_buffer[..rows.len()]) };
        }
        queue.flush_queue();
        Ok(())
    }

    /// Calls `on_value` with a tree index, a row index and the tree's prediction for that row.
    /// Each row is reported in tree order.
    #[inline]
    pub(crate) fn for_each_value(
        &self,
        trees: &[Arc<Tree>],
        selection: RowSelection,
        job: &Job,
        mut on_value: impl FnMut(usize, usize, LeafValue),
    ) -> Result<()> {
        if !self.may_split_fractionally(trees) {
            return self.for_each_leaf(trees, selection, job, |tree_index, rows, leaves| {
                let values = trees[tree_index].values();
                for (&row, leaf) in rows.iter().zip(leaves) {
                    on_value(tree_index, row as usize, values.get(leaf.value_index()));
                }
            });
        }
        let mut selection_buffer = Vec::new();
        let mut node_stack = Vec::new();
        let mut prediction = vec![0.0; trees[0].header().outputs.prediction_len()];
        for (tree_index, tree) in trees.iter().enumerate() {
            let rows = selection.select_rows(tree_index, &self.row_indices, &mut selection_buffer);
            for &row in rows {
                job.check_cancelled()?;
                tree.predict_row(self.row(row as usize), &mut node_stack, &mut prediction);
                on_value(tree_index, row as usize, LeafValue::Regression(&prediction));
            }
        }
        Ok(())
    }

    /// Whether some row may be routed to both children of a split.
    pub(super) fn may_split_fractionally(&self, trees: &[Arc<Tree>]) -> bool {
        let may_split = |tree: &Arc<Tree>| {
            tree.header().splits_missing_fractionally
                && (self.has_missing || !tree.has_only_f32_splits())
        };
        self.f64_rows.is_filled && trees.iter().any(may_split)
    }
}
