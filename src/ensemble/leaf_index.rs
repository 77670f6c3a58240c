//! The inverted index from each leaf to its rows, for quantiles, survival curves and proximities.
//!
//! The caller orders the rows, and a row's index in that order is its *rank*. A leaf's
//! *neighborhood* is the largest subtree that contains it and has at most `neighborhood_size` rows,
//! or else the leaf itself.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_filled, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Tree;

/// The leaf index that omits a row from one tree.
pub const ABSENT: u32 = u32::MAX;

/// The rows in each leaf of each tree.
pub struct LeafIndex {
    trees: Vec<TreeLeafIndex>,
}

impl LeafIndex {
    /// `leaves` has shape (trees, rows), and holds the node index of each row's leaf. Only the rows
    /// in `row_by_rank` are indexed.
    pub fn new(
        model: &Model,
        leaves: &[u32],
        row_by_rank: &[u32],
        neighborhood_size: usize,
        job: &Job,
    ) -> Result<LeafIndex> {
        let tree_count = model.trees().len();
        ensure!(
            leaves.len().is_multiple_of(tree_count),
            "there are {} stored leaf indices, expected a multiple of tree_count={tree_count}",
            leaves.len()
        );
        let row_count = leaves.len() / tree_count;
        let trees = job.map(model.trees().iter().enumerate(), |(tree_index, tree)| {
            let tree_leaves = &leaves[tree_index * row_count..][..row_count];
            TreeLeafIndex::new(tree, tree_leaves, row_by_rank, neighborhood_size)
        })?;
        Ok(LeafIndex { trees })
    }

    /// The index of each tree, in the model's order.
    pub fn trees(&self) -> &[TreeLeafIndex] {
        &self.trees
    }
}

/// The rows in each leaf of one tree.
pub struct TreeLeafIndex {
    /// By node, the start and end of its neighborhood in `ranks`.
    ranges: Vec<[u32; 2]>,
    ranks: Vec<u32>,
}

impl TreeLeafIndex {
    /// `leaves` has the node index of each row's leaf, or [`ABSENT`].
    pub fn new(
        tree: &Tree,
        leaves: &[u32],
        row_by_rank: &[u32],
        neighborhood_size: usize,
    ) -> Result<TreeLeafIndex> {
        let node_count = tree.node_count();
        let row_count = leaves.len();
        ensure!(
            leaves.iter().all(|&leaf| (leaf as usize) < node_count || leaf == ABSENT),
            "a stored leaf index is not below node_count={node_count}"
        );
        ensure!(
            row_by_rank.iter().all(|&row| (row as usize) < row_count),
            "a stored row index is not below row_count={row_count}"
        );
        let mut node_by_rank = try_collect(row_by_rank.iter().map(|&row| leaves[row as usize]))?;
        if neighborhood_size <= 1 {
            return TreeLeafIndex::group_by_node(&node_by_rank, node_count);
        }
        let roots = find_neighborhood_roots(tree, &node_by_rank, neighborhood_size)?;
        for node in node_by_rank.iter_mut().filter(|node| **node != ABSENT) {
            *node = roots[*node as usize];
        }
        let mut index = TreeLeafIndex::group_by_node(&node_by_rank, node_count)?;
        for (node, &root) in roots.iter().enumerate() {
            index.ranges[node] = index.ranges[root as usize];
        }
        Ok(index)
    }

    /// A counting sort of the ranks by `node_by_rank`, whose entries are below `node_count` or
    /// [`ABSENT`].
    pub(crate) fn group_by_node(node_by_rank: &[u32], node_count: usize) -> Result<TreeLeafIndex> {
        let mut ranges: Vec<[u32; 2]> = try_zeroed(node_count)?;
        for &node in node_by_rank.iter().filter(|&&node| node != ABSENT) {
            ranges[node as usize][1] += 1;
        }
        let mut offset = 0;
        for range in &mut ranges {
            let row_count = range[1];
            *range = [offset; 2];
            offset += row_count;
        }
        let mut ranks = try_zeroed(offset as usize)?;
        for (&node, rank) in node_by_rank.iter().zip(0..).filter(|&(&node, _)| node != ABSENT) {
            let end = &mut ranges[node as usize][1];
            ranks[*end as usize] = rank;
            *end += 1;
        }
        Ok(TreeLeafIndex { ranges, ranks })
    }

    /// The node count of the tree.
    pub fn node_count(&self) -> usize {
        self.ranges.len()
    }

    /// The ranks of all neighborhoods, concatenated.
    pub fn ranks(&self) -> &[u32] {
        &self.ranks
    }

    /// The range of [`TreeLeafIndex::ranks`] that holds the neighborhood of `leaf`.
    #[inline(always)]
    pub fn get_range(&self, leaf: usize) -> Range<usize> {
        let [start, end] = self.ranges[leaf];
        start as usize..end as usize
    }

    /// The ranks in the neighborhood of `leaf`, ascending.
    #[inline(always)]
    pub fn get_ranks(&self, leaf: usize) -> &[u32] {
        &self.ranks[self.get_range(leaf)]
    }
}

/// Returns the root of each node's neighborhood.
fn find_neighborhood_roots(
    tree: &Tree,
    leaf_by_rank: &[u32],
    neighborhood_size: usize,
) -> Result<Vec<u32>> {
    let node_count = tree.node_count();
    let mut row_counts = try_filled(0u32, node_count)?;
    for &leaf in leaf_by_rank.iter().filter(|&&leaf| leaf != ABSENT) {
        row_counts[leaf as usize] += 1;
    }
    // Children have higher indices than their parent.
    for node in (0..node_count).rev() {
        if let Some(left) = tree.left_child(node) {
            row_counts[node] += row_counts[left] + row_counts[left + 1];
        }
    }
    let mut roots = try_collect(0..node_count as u32)?;
    for node in (0..node_count).filter(|&node| row_counts[node] as usize <= neighborhood_size) {
        if let Some(left) = tree.left_child(node) {
            let root = roots[node];
            roots[left..left + 2].fill(root);
        }
    }
    Ok(roots)
}
