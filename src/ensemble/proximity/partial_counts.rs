//! Counts, for one query at a time, the visited leaves that contain each group of rows.

use crate::error::{Result, ensure};
use crate::memory::{try_push, try_zeroed};

/// The number of counters that are loaded before any is stored, so that their latencies overlap.
const BATCH_LEN: usize = 8;

/// The counts of one query, and its *candidates*: the groups that reach a minimum count.
pub(super) struct PartialCounts {
    /// By group, `base` plus its count. A lower value is from an earlier query, and means 0.
    counters: Vec<u16>,
    base: u16,
    tree_count: u16,
    /// The counter value at which a group becomes a candidate.
    candidate_counter: u16,
    candidates: Vec<u32>,
    candidate_count: usize,
    /// For each count, the number of candidates that have at least that count.
    tail_counts: Vec<usize>,
}

impl PartialCounts {
    pub fn new(group_count: usize, tree_count: usize) -> Result<PartialCounts> {
        ensure!(
            tree_count <= usize::from(u16::MAX),
            "n_neighbors supports up to {} trees, got {tree_count}",
            u16::MAX
        );
        Ok(PartialCounts {
            counters: try_zeroed(group_count)?,
            base: 0,
            tree_count: tree_count as u16,
            candidate_counter: 0,
            // `add_batches` writes one entry past the last candidate.
            candidates: try_zeroed(group_count + 1)?,
            candidate_count: 0,
            tail_counts: try_zeroed(tree_count + 1)?,
        })
    }

    /// Sets all counts to 0. `min_candidate_count` is from 1 to the tree count.
    pub fn reset(&mut self, min_candidate_count: usize) {
        self.base += self.tree_count;
        if self.base.checked_add(self.tree_count).is_none() {
            self.counters.fill(0);
            self.base = 0;
        }
        self.candidate_counter = self.base + min_candidate_count as u16;
        self.candidate_count = 0;
    }

    /// Increments the count of each of `groups`, which must be distinct.
    pub fn add_list(&mut self, groups: &[u32]) {
        let (batches, tail) = groups.as_chunks::<BATCH_LEN>();
        self.add_batches(batches);
        self.add_batches(tail.as_chunks::<1>().0);
    }

    #[inline(always)]
    fn add_batches<const LEN: usize>(&mut self, batches: &[[u32; LEN]]) {
        let candidates = self.candidates.as_mut_slice();
        let counters = self.counters.as_mut_slice();
        let mut candidate_count = self.candidate_count;
        for &groups in batches {
            let mut new_counters = [0; LEN];
            for (index, counter) in new_counters.iter_mut().enumerate() {
                *counter = counters[groups[index] as usize].max(self.base) + 1;
            }
            for (index, &counter) in new_counters.iter().enumerate() {
                counters[groups[index] as usize] = counter;
                candidates[candidate_count] = groups[index];
                candidate_count += usize::from(counter == self.candidate_counter);
            }
        }
        self.candidate_count = candidate_count;
    }

    /// The count of a candidate.
    #[inline(always)]
    pub fn get_count(&self, group: u32) -> usize {
        usize::from(self.counters[group as usize] - self.base)
    }

    /// Returns, for each count, the number of candidates that have at least that count.
    pub fn count_tails(&mut self) -> &[usize] {
        self.tail_counts.fill(0);
        for &group in &self.candidates[..self.candidate_count] {
            let count = self.get_count(group);
            self.tail_counts[count] += 1;
        }
        let mut total = 0;
        for count in self.tail_counts.iter_mut().rev() {
            total += *count;
            *count = total;
        }
        &self.tail_counts
    }

    /// Sets `selected` to the candidates whose count exceeds `min_count`, and up to `max_tie_count`
    /// whose count equals it.
    pub fn select_candidates(
        &self,
        min_count: usize,
        max_tie_count: usize,
        selected: &mut Vec<u32>,
    ) -> Result<()> {
        selected.clear();
        let mut threshold = min_count;
        let mut tie_count = 0;
        for &group in &self.candidates[..self.candidate_count] {
            let count = self.get_count(group);
            if count >= threshold {
                try_push(selected, group)?;
                tie_count += usize::from(count == min_count);
                threshold = min_count + usize::from(tie_count >= max_tie_count);
            }
        }
        Ok(())
    }
}
