//! Groups the rows that reach the same leaf in every tree, so that duplicates cost one row.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::data::Matrix;
use crate::error::Result;
use crate::memory::{try_filled, try_push, try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::{RowSelection, for_each_batch};

/// The number of rows in one task that hashes or copies their leaves.
const ROWS_PER_TASK: usize = 1 << 12;

/// The field order is the sort order. Rows that are close in the first tree get close group
/// indices, which improves the cache hit rate of a search.
#[derive(PartialEq, Eq, PartialOrd, Ord, Clone, Copy, Default)]
struct SortKey {
    first_leaf: u32,
    leaves_hash: u64,
    row: u32,
}

/// The rows of a matrix, grouped by their leaves.
pub(super) struct RowGroups {
    tree_count: usize,
    /// The node index of each leaf, with shape (groups, trees).
    leaves: Vec<u32>,
    /// Ascending within each group.
    rows: Vec<u32>,
    /// The start of each group in `rows`, and the end of the last.
    offsets: Vec<u32>,
    pub group_by_row: Vec<u32>,
}

impl RowGroups {
    pub fn new(model: &Model, matrix: Matrix, job: &Job) -> Result<RowGroups> {
        let tree_count = model.trees().len();
        let row_count = matrix.shape().0;
        let row_leaves = find_leaves(model, matrix, job)?;
        let get_row_leaves = |row: u32| &row_leaves[row as usize * tree_count..][..tree_count];

        let mut keys = try_filled(SortKey::default(), row_count)?;
        job.map(keys.chunks_mut(ROWS_PER_TASK).enumerate(), |(task, keys)| {
            for (key, row) in keys.iter_mut().zip((task * ROWS_PER_TASK) as u32..) {
                let leaves = get_row_leaves(row);
                let leaves_hash = FxBuildHasher.hash_one(leaves);
                *key = SortKey { first_leaf: leaves[0], leaves_hash, row };
            }
            Ok(())
        })?;
        keys.sort_unstable();

        // A hash collision can split a group in two, which changes no result.
        let has_same_leaves = |key: &SortKey, next: &SortKey| {
            key.leaves_hash == next.leaves_hash
                && get_row_leaves(key.row) == get_row_leaves(next.row)
        };
        let mut rows = try_with_capacity(row_count)?;
        let mut offsets = vec![0];
        let mut group_by_row = try_zeroed(row_count)?;
        for (group_keys, group) in keys.chunk_by(has_same_leaves).zip(0..) {
            for key in group_keys {
                rows.push(key.row);
                group_by_row[key.row as usize] = group;
            }
            try_push(&mut offsets, rows.len() as u32)?;
        }

        let mut leaves = try_zeroed((offsets.len() - 1) * tree_count)?;
        let tasks =
            leaves.chunks_mut(ROWS_PER_TASK * tree_count).zip(offsets.chunks(ROWS_PER_TASK));
        job.map(tasks, |(leaves, offsets)| {
            for (group_leaves, &offset) in leaves.chunks_mut(tree_count).zip(offsets) {
                group_leaves.copy_from_slice(get_row_leaves(rows[offset as usize]));
            }
            Ok(())
        })?;
        Ok(RowGroups { tree_count, leaves, rows, offsets, group_by_row })
    }

    pub fn group_count(&self) -> usize {
        self.offsets.len() - 1
    }

    /// The leaf of `group` in each tree.
    #[inline(always)]
    pub fn get_leaves(&self, group: usize) -> &[u32] {
        &self.leaves[group * self.tree_count..][..self.tree_count]
    }

    /// The rows of `group`, ascending. There is at least one.
    #[inline(always)]
    pub fn get_rows(&self, group: usize) -> &[u32] {
        &self.rows[self.offsets[group] as usize..self.offsets[group + 1] as usize]
    }
}

/// Returns the node index of each row's leaves, with shape (rows, trees).
fn find_leaves(model: &Model, matrix: Matrix, job: &Job) -> Result<Vec<u32>> {
    let trees = model.trees();
    let mut row_leaves = try_zeroed(matrix.shape().0.saturating_mul(trees.len()))?;
    for_each_batch(model, matrix, &mut row_leaves, job, |batch, _, batch_leaves| {
        batch.for_each_leaf(trees, RowSelection::All, job, |tree_index, rows, leaves| {
            let tree = &*trees[tree_index];
            for (&row, leaf) in rows.iter().zip(leaves) {
                batch_leaves[row as usize * trees.len() + tree_index] =
                    tree.node_index(leaf) as u32;
            }
        })
    })?;
    Ok(row_leaves)
}
