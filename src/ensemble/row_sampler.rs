//! Selects the training rows of each tree of a forest or a bagging ensemble.

use crate::error::Result;
use crate::memory::try_zeroed;
use crate::parallel::Job;
use crate::rng::{RngKey, StreamId};
use crate::sampling::{BootstrapSampler, draw_by_exponential_keys};

/// The method of sampling rows.
#[derive(Clone, Copy)]
pub enum RowSampler<'a> {
    /// Sampling with replacement.
    Bootstrap(&'a BootstrapSampler),
    /// Weighted sampling without replacement, also called pasting.
    WithoutReplacement {
        /// The number of rows to draw.
        draw_count: usize,
        /// The sampling weight of each input row.
        weights: &'a [f64],
    },
}

impl RowSampler<'_> {
    /// Returns the number of times that the tree with `key` draws each input row.
    pub fn draw_counts(self, key: RngKey, job: &Job) -> Result<Vec<u32>> {
        match self {
            RowSampler::Bootstrap(sampler) => sampler.draw_counts(key, job),
            RowSampler::WithoutReplacement { draw_count, weights } => {
                draw_without_replacement(draw_count, weights, key)
            }
        }
    }

    pub(super) fn row_count(self) -> usize {
        match self {
            RowSampler::Bootstrap(sampler) => sampler.row_count(),
            RowSampler::WithoutReplacement { weights, .. } => weights.len(),
        }
    }
}

fn draw_without_replacement(draw_count: usize, weights: &[f64], key: RngKey) -> Result<Vec<u32>> {
    let mut rng = key.stream_key(StreamId::Sample).to_rng();
    let mut counts = try_zeroed(weights.len())?;
    let row_weights = (0..).zip(weights.iter().copied());
    for row in draw_by_exponential_keys(row_weights, draw_count, &mut rng)? {
        counts[row as usize] = 1;
    }
    Ok(counts)
}
