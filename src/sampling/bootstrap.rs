//! The bootstrap sample of each tree.

use super::config::BootstrapConfig;
use super::draw_context::{DrawContext, DrawMethod};
use super::groups::GroupSampler;
use super::stratum::{Stratum, build_strata};
use crate::error::Result;
use crate::memory::{try_collect, try_resize, try_zeroed};
use crate::parallel::Job;
use crate::rng::{RngKey, StreamId};

/// Draws each tree's bootstrap from the tree's key alone, so that it can be drawn again later.
pub struct BootstrapSampler {
    real_row_count: usize,
    strata: Vec<Stratum>,
    groups: Option<GroupSampler>,
    oversampled_size: usize,
    synthetic_row_count: usize,
    method: DrawMethod,
}

impl BootstrapSampler {
    /// Validates `config` and builds a sampler for `row_count` real rows.
    pub fn new(row_count: usize, config: BootstrapConfig) -> Result<BootstrapSampler> {
        config.validate(row_count)?;
        let strata = build_strata(row_count, &config)?;
        let groups = config
            .groups
            .map(|groups| GroupSampler::new(groups, config.group_draw_count, &strata))
            .transpose()?;
        Ok(BootstrapSampler {
            real_row_count: row_count,
            strata,
            groups,
            oversampled_size: config.oversampled_size,
            synthetic_row_count: config.count_synthetic_rows(),
            method: config.method,
        })
    }

    /// Returns the number of real and synthetic rows.
    pub fn row_count(&self) -> usize {
        self.real_row_count + self.synthetic_row_count
    }

    /// Returns each row's count in the sample of the tree with `tree_key`.
    pub fn draw_counts(&self, tree_key: RngKey, job: &Job) -> Result<Vec<u32>> {
        let mut context = self.create_context(tree_key, StreamId::Sample, job);
        let group_counts = self.draw_groups(&mut context)?;
        let mut counts = try_zeroed(self.real_row_count)?;
        for Stratum { sampler, draw_count, .. } in &self.strata {
            match &group_counts {
                Some(group_counts) if self.strata.len() == 1 => {
                    for &row in &sampler.items {
                        counts[row as usize] = group_counts[row as usize];
                    }
                }
                Some(group_counts) => {
                    let multiplicities =
                        try_collect(sampler.items.iter().map(|&row| group_counts[row as usize]))?;
                    context.draw_repeated(
                        &sampler.items,
                        &multiplicities,
                        *draw_count,
                        &mut counts,
                    )?;
                }
                None => sampler.add_draws(*draw_count, &mut context, &mut counts)?,
            }
        }
        try_resize(&mut counts, self.row_count(), 0)?;
        // Oversampling has a separate stream, so it does not change which real rows are drawn.
        let mut context = self.create_context(tree_key, StreamId::Oversample, job);
        for stratum in
            self.strata.iter().filter(|stratum| stratum.draw_count < self.oversampled_size)
        {
            stratum.oversample_rows(
                self.oversampled_size - stratum.draw_count,
                &mut context,
                &mut counts,
            )?;
        }
        Ok(counts)
    }

    #[cfg(test)]
    pub(crate) fn draw_counts_inline(&self, tree_key: RngKey) -> Vec<u32> {
        self.draw_counts(tree_key, &Job::inline()).unwrap()
    }

    /// Returns the out-of-bag rows in ascending order. With groups, these are the undrawn groups.
    pub fn find_oob_rows(&self, tree_key: RngKey, job: &Job) -> Result<Vec<u32>> {
        let group_counts =
            self.draw_groups(&mut self.create_context(tree_key, StreamId::Sample, job))?;
        let mut rows = group_counts.map_or_else(|| self.draw_counts(tree_key, job), Ok)?;
        // Overwrite the counts with row indices in place, without branches.
        let mut oob_count = 0;
        for row in 0..rows.len() {
            let is_oob = rows[row] == 0;
            rows[oob_count] = row as u32;
            oob_count += usize::from(is_oob);
        }
        rows.truncate(oob_count);
        Ok(rows)
    }

    fn create_context<'a>(
        &self,
        tree_key: RngKey,
        stream_id: StreamId,
        job: &'a Job,
    ) -> DrawContext<'a> {
        DrawContext { rng: tree_key.stream_key(stream_id).to_rng(), method: self.method, job }
    }

    /// Returns the draw count of each row's group, if there are groups.
    fn draw_groups(&self, context: &mut DrawContext) -> Result<Option<Vec<u32>>> {
        self.groups.as_ref().map(|groups| groups.draw_row_multiplicities(context)).transpose()
    }
}
