//! A sparse accumulator for one tree's loss increases.

use super::path_traversal::LeafResult;
use crate::error::Result;
use crate::memory::{try_collect, try_reserve, try_resize};

/// Sums with shape (groups, repeats). Clearing them costs time only for the touched entries.
/// Groups are 1-based in all parameters.
#[derive(Default)]
pub(super) struct LossIncreases {
    repeat_count: usize,
    sums: Vec<f64>,
    is_touched: Vec<bool>,
    touched_indices: Vec<usize>,
}

impl LossIncreases {
    /// Allocates the sums, unless an earlier tree did.
    pub fn allocate_sums(&mut self, group_count: usize, repeat_count: usize) -> Result<()> {
        let len = group_count * repeat_count;
        self.repeat_count = repeat_count;
        try_resize(&mut self.sums, len, 0.0)?;
        try_resize(&mut self.is_touched, len, false)?;
        try_reserve(&mut self.touched_indices, len)
    }

    pub fn add_increase(&mut self, group: u32, repeat: usize, increase: f64) {
        self.add_increases(repeat, &[LeafResult { group, ..LeafResult::default() }], |_| increase);
    }

    /// Adds the increase of each of `results` to the sum of its group and `repeat`.
    #[inline(always)]
    pub fn add_increases(
        &mut self,
        repeat: usize,
        results: &[LeafResult],
        compute_increase: impl Fn(&LeafResult) -> f64,
    ) {
        let repeat_count = self.repeat_count;
        let sums = &mut self.sums[..];
        let is_touched = &mut self.is_touched[..sums.len()];
        for result in results {
            let index = (result.group as usize - 1) * repeat_count + repeat;
            sums[index] += compute_increase(result);
            if !is_touched[index] {
                std::hint::cold_path();
                is_touched[index] = true;
                self.touched_indices.push(index);
            }
        }
    }

    /// Returns the index of each touched sum with the sum divided by `total_weight`, and clears it.
    pub fn take_means(&mut self, total_weight: f64) -> Result<Vec<(usize, f64)>> {
        self.touched_indices.iter().for_each(|&index| self.is_touched[index] = false);
        let take_mean =
            |index: usize| (index, std::mem::take(&mut self.sums[index]) / total_weight);
        try_collect(self.touched_indices.drain(..).map(take_mean))
    }
}
