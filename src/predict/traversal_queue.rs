//! Buffers rows of consecutive trees until they fill the lanes of an interleaved traversal.

use super::feature_value::FeatureValue;
use super::interleaved_traversal::{InterleavedTraversal, LANE_COUNT};
use super::row_view::RowView;
use crate::tree::{Node, Tree};

/// Receives a tree index, row indices, and the leaf of each of those rows.
pub(super) type LeafCallback<'a> = &'a mut dyn FnMut(usize, &[u32], &[&Node]);

/// Consecutive queued rows that belong to one tree.
struct TreeRun {
    tree_index: usize,
    /// The exclusive end of the run in [`TraversalQueue::rows`].
    end: usize,
}

pub(super) struct TraversalQueue<'a, 'b, T> {
    row_view: RowView<'a, T>,
    pub traversal: InterleavedTraversal<'a, T>,
    rows: Vec<u32>,
    tree_runs: Vec<TreeRun>,
    on_leaf: LeafCallback<'b>,
}

impl<'a, 'b, T: FeatureValue> TraversalQueue<'a, 'b, T> {
    #[inline(always)]
    pub fn new(row_view: RowView<'a, T>, first_tree: &'a Tree, on_leaf: LeafCallback<'b>) -> Self {
        TraversalQueue {
            row_view,
            traversal: InterleavedTraversal::new(row_view, first_tree),
            rows: Vec::with_capacity(LANE_COUNT),
            tree_runs: Vec::with_capacity(LANE_COUNT),
            on_leaf,
        }
    }

    /// Queues at most [`LANE_COUNT`] rows, as [`InterleavedTraversal::push_rows`] does.
    ///
    /// # Safety
    /// Each of `row_offsets` must be a valid row offset of the queue's [`RowView`].
    #[inline(always)]
    pub unsafe fn push_rows(&mut self, tree_index: usize, tree: &'a Tree, row_offsets: &[u32]) {
        if self.traversal.remaining_capacity() < row_offsets.len() {
            self.flush_queue();
        }
        // SAFETY: the caller guarantees that `row_offsets` are valid.
        unsafe { self.traversal.push_rows(tree, row_offsets) };
        self.rows.extend(row_offsets.iter().map(|&offset| self.row_view.row_index(offset)));
        let end = self.rows.len();
        match self.tree_runs.last_mut() {
            Some(run) if run.tree_index == tree_index => run.end = end,
            _ => self.tree_runs.push(TreeRun { tree_index, end }),
        }
    }

    /// Traverses the queued rows, and passes their leaves to `on_leaf` in tree order.
    #[inline(never)]
    pub fn flush_queue(&mut self) {
        let leaves = self.traversal.traverse_to_leaves();
        let mut start = 0;
        for TreeRun { tree_index, end } in self.tree_runs.drain(..) {
            (self.on_leaf)(tree_index, &self.rows[start..end], &leaves[start..end]);
            start = end;
        }
        self.rows.clear();
    }
}
