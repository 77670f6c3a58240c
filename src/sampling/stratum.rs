//! The strata of a bootstrap sample, and their oversampling.

use std::ops::Range;

use super::config::BootstrapConfig;
use super::draw_context::DrawContext;
use super::weighted::WeightedSampler;
use crate::error::Result;
use crate::memory::{try_collect, try_push, try_reserve, try_with_capacity};
use crate::weights::normalize_weights;

/// The number of neighbors per row that yield synthetic rows, as in the SMOTE paper.
pub(super) const SMOTE_NEIGHBOR_COUNT: usize = 5;
/// A row's synthetic rows are weighted by its draw count, up to this limit, which bounds memory.
const MAX_SMOTE_MULTIPLICITY: u32 = 64;

/// A set of rows that is sampled separately from the others.
pub(super) struct Stratum {
    pub sampler: WeightedSampler,
    pub draw_count: usize,
    neighbor_pairs: Vec<NeighborPair>,
}

/// The synthetic rows between a row and one of its neighbors.
struct NeighborPair {
    row: u32,
    neighbor: u32,
    synthetic_rows: Range<u32>,
}

/// Partitions the rows into the strata of a validated `config`.
pub(super) fn build_strata(row_count: usize, config: &BootstrapConfig) -> Result<Vec<Stratum>> {
    let weights = config.weights.map(normalize_weights).transpose()?.map(|(weights, _)| weights);
    let get_stratum = |row: u32| config.strata.map_or(0, |strata| strata[row as usize] as usize);
    let mut rows_by_stratum = vec![Vec::new(); config.stratum_draw_counts.len()];
    if let [rows] = &mut rows_by_stratum[..] {
        *rows = try_collect(0..row_count as u32)?;
    } else {
        for row in 0..row_count as u32 {
            try_push(&mut rows_by_stratum[get_stratum(row)], row)?;
        }
    }
    let mut strata = try_with_capacity(rows_by_stratum.len())?;
    for (rows, &draw_count) in rows_by_stratum.into_iter().zip(config.stratum_draw_counts) {
        let sampler = WeightedSampler::new(rows, weights.as_deref())?;
        strata.push(Stratum { sampler, draw_count, neighbor_pairs: Vec::new() });
    }
    let mut start = row_count as u32;
    for &[row, neighbor, synthetic_count] in config.neighbor_pairs {
        let pair = NeighborPair { row, neighbor, synthetic_rows: start..start + synthetic_count };
        try_push(&mut strata[get_stratum(row)].neighbor_pairs, pair)?;
        start += synthetic_count;
    }
    Ok(strata)
}

impl Stratum {
    /// Adds `draw_count` synthetic rows to `counts`, or else repeats of the drawn rows. A row is
    /// paired with its nearest drawn neighbors, so an out-of-bag row has no influence.
    pub fn oversample_rows(
        &self,
        draw_count: usize,
        context: &mut DrawContext,
        counts: &mut [u32],
    ) -> Result<()> {
        let mut candidates = Vec::new();
        for pairs in self.neighbor_pairs.chunk_by(|previous, next| previous.row == next.row) {
            let in_bag_pairs = pairs.iter().filter(|pair| counts[pair.neighbor as usize] > 0);
            for _ in 0..counts[pairs[0].row as usize].min(MAX_SMOTE_MULTIPLICITY) {
                for pair in in_bag_pairs.clone().take(SMOTE_NEIGHBOR_COUNT) {
                    try_reserve(&mut candidates, pair.synthetic_rows.len())?;
                    candidates.extend(pair.synthetic_rows.clone());
                }
            }
        }
        if !candidates.is_empty() {
            return context.draw_uniform(&candidates, draw_count, counts);
        }
        let rows = &self.sampler.items;
        let multiplicities = try_collect(rows.iter().map(|&row| counts[row as usize]))?;
        context.draw_repeated(rows, &multiplicities, draw_count, counts)
    }
}
