//! Finds the rows that share the most leaves with a query, exactly.
//!
//! The query's leaves are visited from the smallest to the largest. With `r` leaves left, a row can
//! gain at most `r`. Once the neighbors found so far share more than `r` leaves, the large leaves
//! are skipped, and the few rows that can still qualify are compared with the query directly.

use std::cmp::Reverse;

use fearless_simd::Simd;

use super::partial_counts::PartialCounts;
use super::reference_index::{ReferenceIndex, count_shared_leaves};
use crate::error::Result;
use crate::memory::{try_push, try_reserve, try_with_capacity};
use crate::parallel::Job;
use crate::simd::prefetch;

/// With up to this many groups per leaf on average, visiting all is faster than sorting the leaves.
const MAX_UNSORTED_GROUPS_PER_LEAF: usize = 8;

/// Where leaves are large, most groups share only one or two of 100 with the query. The first pass
/// ignores groups that share up to one leaf per this many trees.
const TREES_PER_IGNORED_LEAF: usize = 32;
/// The number of lists or groups ahead of the current one that are prefetched.
const PREFETCH_DISTANCE: usize = 3;
/// The number of `u32` values in a cache line.
const VALUES_PER_LINE: usize = 16;
/// The hardware prefetcher follows a sequential read after about this many cache lines.
const PREFETCHED_LINES: usize = 8;

/// A better neighbor compares as less: more shared leaves, and then the lower row index.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Neighbor {
    pub shared_count: Reverse<u32>,
    pub row: u32,
}

/// The buffers of one thread's searches.
pub(super) struct NeighborSearch<'a> {
    index: &'a ReferenceIndex,
    neighbor_count: usize,
    /// The groups in each of the query's leaves.
    lists: Vec<&'a [u32]>,
    partial_counts: PartialCounts,
    /// The candidates whose exact count is needed.
    selected_groups: Vec<u32>,
    /// The first row of each selected group.
    group_heads: Vec<Neighbor>,
    neighbors: Vec<Neighbor>,
}

impl<'a> NeighborSearch<'a> {
    pub fn new(
        index: &'a ReferenceIndex,
        tree_count: usize,
        neighbor_count: usize,
    ) -> Result<Self> {
        Ok(NeighborSearch {
            index,
            neighbor_count,
            lists: try_with_capacity(tree_count)?,
            partial_counts: PartialCounts::new(index.groups.group_count(), tree_count)?,
            selected_groups: Vec::new(),
            group_heads: Vec::new(),
            neighbors: Vec::new(),
        })
    }

    /// Returns up to `neighbor_count` rows that share a leaf with `leaves`, best first.
    #[inline(always)]
    pub fn find_neighbors<S: Simd>(
        &mut self,
        simd: S,
        leaves: &[u32],
        job: &Job,
    ) -> Result<&[Neighbor]> {
        let tree_count = leaves.len();
        let total_cost = self.index.find_lists(leaves, &mut self.lists);
        if total_cost > MAX_UNSORTED_GROUPS_PER_LEAF * tree_count {
            self.lists.sort_unstable_by_key(|list| list.len());
            let min_count = 1 + tree_count / TREES_PER_IGNORED_LEAF;
            self.search_sorted_lists(simd, leaves, min_count, job)?;
            if self.neighbors.len() < self.neighbor_count && min_count > 1 {
                self.search_sorted_lists(simd, leaves, 1, job)?;
            }
        } else {
            self.partial_counts.reset(1);
            self.lists.iter().for_each(|list| self.partial_counts.add_list(list));
            self.rank_top_candidates(simd, leaves, 0)?;
        }
        Ok(&self.neighbors)
    }

    /// Sets `neighbors` to the best rows, if those share at least `min_count` leaves with the query.
    /// Otherwise it finds fewer than `neighbor_count`.
    #[inline(always)]
    fn search_sorted_lists<S: Simd>(
        &mut self,
        simd: S,
        leaves: &[u32],
        min_count: usize,
        job: &Job,
    ) -> Result<()> {
        self.partial_counts.reset(min_count);
        let comparison_cost = self.index.estimate_comparison_cost();
        // These two thresholds grow geometrically, which amortizes the passes over the candidates.
        let mut checkpoint_cost = comparison_cost * self.neighbor_count;
        let mut stop_test_cost = 0;
        let mut cost = 0;
        // A lower bound on the shared count of the last neighbor.
        let mut min_shared_count = 0;
        for list_index in 0..leaves.len() {
            let list = self.lists[list_index];
            let remaining_count = leaves.len() - list_index;
            cost += list.len();
            if cost > checkpoint_cost {
                job.check_cancelled()?;
                checkpoint_cost = 2 * cost;
                self.rank_top_candidates(simd, leaves, remaining_count)?;
                if let Some(last) = self.neighbors.get(self.neighbor_count - 1) {
                    min_shared_count = min_shared_count.max(last.shared_count.0 as usize);
                }
            }
            if min_shared_count >= remaining_count + min_count && cost >= stop_test_cost {
                stop_test_cost = cost + cost / 4;
                let min_partial_count = min_shared_count - remaining_count;
                if self.partial_counts.count_tails()[min_partial_count] * comparison_cost <= cost {
                    self.partial_counts.select_candidates(
                        min_partial_count,
                        usize::MAX,
                        &mut self.selected_groups,
                    )?;
                    return self.rank_selected_groups(simd, leaves, remaining_count);
                }
            }
            if let Some(list) = self.lists.get(list_index + PREFETCH_DISTANCE) {
                prefetch_start(list);
            }
            self.partial_counts.add_list(list);
        }
        self.rank_top_candidates(simd, leaves, 0)
    }

    /// Sets `neighbors` to the best rows of the candidates with the highest partial counts. The
    /// result is final if `remaining_count`, the number of unvisited lists, is 0.
    #[inline(always)]
    fn rank_top_candidates<S: Simd>(
        &mut self,
        simd: S,
        leaves: &[u32],
        remaining_count: usize,
    ) -> Result<()> {
        let tail_counts = self.partial_counts.count_tails();
        let min_count =
            tail_counts.partition_point(|&count| count >= self.neighbor_count).saturating_sub(1);
        let max_tie_count = if remaining_count == 0 { usize::MAX } else { self.neighbor_count };
        self.partial_counts.select_candidates(
            min_count,
            max_tie_count,
            &mut self.selected_groups,
        )?;
        self.rank_selected_groups(simd, leaves, remaining_count)
    }

    /// Sets `neighbors` to the best rows of the selected groups. `remaining_count` is the number of
    /// lists that the partial counts omit.
    #[inline(always)]
    fn rank_selected_groups<S: Simd>(
        &mut self,
        simd: S,
        leaves: &[u32],
        remaining_count: usize,
    ) -> Result<()> {
        let groups = &self.index.groups;
        self.group_heads.clear();
        try_reserve(&mut self.group_heads, self.selected_groups.len())?;
        for (index, &group) in self.selected_groups.iter().enumerate() {
            let shared_count = if remaining_count == 0 {
                self.partial_counts.get_count(group) as u32
            } else {
                if let Some(&next_group) = self.selected_groups.get(index + PREFETCH_DISTANCE) {
                    prefetch_start(groups.get_leaves(next_group as usize));
                }
                count_shared_leaves(simd, leaves, groups.get_leaves(group as usize))
            };
            let row = groups.get_rows(group as usize)[0];
            prefetch(&groups.group_by_row[row as usize]);
            self.group_heads.push(Neighbor { shared_count: Reverse(shared_count), row });
        }
        keep_best(&mut self.group_heads, self.neighbor_count);
        self.neighbors.clear();
        for head in &self.group_heads {
            let is_below_last = |last: &Neighbor| last.shared_count != head.shared_count;
            if self.neighbors.get(self.neighbor_count - 1).is_some_and(is_below_last) {
                break;
            }
            let rows = groups.get_rows(groups.group_by_row[head.row as usize] as usize);
            for &row in rows.iter().take(self.neighbor_count) {
                try_push(&mut self.neighbors, Neighbor { row, ..*head })?;
            }
        }
        keep_best(&mut self.neighbors, self.neighbor_count);
        Ok(())
    }
}

#[inline(always)]
fn prefetch_start(values: &[u32]) {
    for line in 0..values.len().div_ceil(VALUES_PER_LINE).min(PREFETCHED_LINES) {
        prefetch(&values[line * VALUES_PER_LINE]);
    }
}

/// Keeps the best `count` of `neighbors`, best first.
fn keep_best(neighbors: &mut Vec<Neighbor>, count: usize) {
    if neighbors.len() > count {
        neighbors.select_nth_unstable(count);
        neighbors.truncate(count);
    }
    neighbors.sort_unstable();
}
