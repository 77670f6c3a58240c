//! Sampling of entire groups of rows (the cluster bootstrap).

use super::draw_context::DrawContext;
use super::stratum::Stratum;
use super::weighted::WeightedSampler;
use crate::error::Result;
use crate::memory::{try_collect, try_to_vec, try_zeroed};

/// Draws groups uniformly with replacement.
pub(super) struct GroupSampler {
    group_by_row: Vec<u32>,
    group_count: usize,
    sampler: WeightedSampler,
    draw_count: usize,
}

impl GroupSampler {
    /// A group whose rows all have zero weight in `strata` is never drawn.
    pub fn new(group_by_row: &[u32], draw_count: usize, strata: &[Stratum]) -> Result<Self> {
        let group_count = group_by_row.iter().max().map_or(0, |&group| group as usize + 1);
        let mut group_weights = try_zeroed(group_count)?;
        for &row in strata.iter().flat_map(|stratum| &stratum.sampler.items) {
            group_weights[group_by_row[row as usize] as usize] = 1.0;
        }
        let groups = try_collect(0..group_count as u32)?;
        let sampler = WeightedSampler::new(groups, Some(&group_weights))?;
        Ok(Self { group_by_row: try_to_vec(group_by_row)?, group_count, sampler, draw_count })
    }

    /// Returns, for each row, the number of times that its group is drawn.
    pub fn draw_row_multiplicities(&self, context: &mut DrawContext) -> Result<Vec<u32>> {
        let mut group_counts = try_zeroed(self.group_count)?;
        self.sampler.add_draws(self.draw_count, context, &mut group_counts)?;
        try_collect(self.group_by_row.iter().map(|&group| group_counts[group as usize]))
    }
}
