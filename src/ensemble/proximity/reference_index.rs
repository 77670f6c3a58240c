//! The rows that queries are compared with, indexed by leaf.

use fearless_simd::prelude::*;
use fearless_simd::{i32x8, u32x8};

use super::row_groups::RowGroups;
use crate::data::Matrix;
use crate::ensemble::leaf_index::TreeLeafIndex;
use crate::error::Result;
use crate::memory::{try_from_iter, try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::simd::prefetch;

/// One task indexes at most the trees whose leaves share a cache line.
const MAX_TREES_PER_TASK: usize = 16;
/// The number of leaves that [`count_shared_leaves`] compares at once.
const LANE_COUNT: usize = 8;

/// The latency of reading a group's leaves, in units of visiting one list entry.
const CACHE_MISS_COST: usize = 24;

/// Groups of rows, and the groups in each leaf.
pub(super) struct ReferenceIndex {
    pub groups: RowGroups,
    trees: Vec<TreeLeafIndex>,
}

impl ReferenceIndex {
    pub fn new(model: &Model, matrix: Matrix, job: &Job) -> Result<ReferenceIndex> {
        let groups = RowGroups::new(model, matrix, job)?;
        let group_count = groups.group_count();
        let trees_per_task =
            model.trees().len().div_ceil(job.thread_count()).min(MAX_TREES_PER_TASK);
        let tasks = model.trees().chunks(trees_per_task).enumerate();
        let indices = job.map_with(tasks, Vec::new, |leaves_by_tree, (task, trees)| {
            if leaves_by_tree.is_empty() {
                *leaves_by_tree = try_zeroed(trees_per_task * group_count)?;
            }
            for group in 0..group_count {
                let leaves = &groups.get_leaves(group)[task * trees_per_task..][..trees.len()];
                for (tree_index, &leaf) in leaves.iter().enumerate() {
                    leaves_by_tree[tree_index * group_count + group] = leaf;
                }
            }
            let mut indices = try_with_capacity(trees.len())?;
            for (tree_index, tree) in trees.iter().enumerate() {
                job.check_cancelled()?;
                let leaves = &leaves_by_tree[tree_index * group_count..][..group_count];
                indices.push(TreeLeafIndex::group_by_node(leaves, tree.node_count())?);
            }
            Ok(indices)
        })?;
        Ok(ReferenceIndex { groups, trees: try_from_iter(indices.into_iter().flatten())? })
    }

    /// Sets `lists` to the groups in each of `leaves`, and returns their total length.
    #[inline(always)]
    pub fn find_lists<'a>(&'a self, leaves: &[u32], lists: &mut Vec<&'a [u32]>) -> usize {
        lists.clear();
        lists.extend(
            self.trees.iter().zip(leaves).map(|(tree, &leaf)| tree.get_ranks(leaf as usize)),
        );
        lists.iter().filter_map(|list| list.first()).for_each(prefetch);
        lists.iter().map(|list| list.len()).sum()
    }

    /// The cost of [`count_shared_leaves`], in units of visiting one list entry.
    pub fn estimate_comparison_cost(&self) -> usize {
        CACHE_MISS_COST + self.trees.len() / 4
    }
}

/// Returns the number of trees in which the two rows have the same leaf.
#[inline(always)]
pub(super) fn count_shared_leaves<S: Simd>(simd: S, leaves: &[u32], other_leaves: &[u32]) -> u32 {
    let (chunks, tail) = leaves.as_chunks::<LANE_COUNT>();
    let (other_chunks, other_tail) = other_leaves.as_chunks::<LANE_COUNT>();
    let mut counts = i32x8::splat(simd, 0);
    for (index, &chunk) in chunks.iter().enumerate() {
        let other_chunk = other_chunks[index];
        // A true lane is -1.
        counts -= u32x8::load_array(simd, chunk)
            .simd_eq(u32x8::load_array(simd, other_chunk))
            .to_vector();
    }
    let tail_count = tail.iter().zip(other_tail).filter(|(leaf, other)| leaf == other).count();
    counts.reduce_sum() as u32 + tail_count as u32
}
