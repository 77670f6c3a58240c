//! Tracks which features of a sparse dataset can vary in a small node.
//!
//! Most drawn features have no entry in such a node. Checking each costs a cache miss, whereas
//! marking the features of the node's rows is one short pass.

use std::ops::Range;

use crate::cart::context::TreeContext;
use crate::cart::feature_sampler::{FeatureDraw, FeatureSampler};
use crate::cart::row_table::RowTable;
use crate::data::RankedFeatures;
use crate::simd::prefetch;

/// Reading a column costs about as much as marking this many entries.
const MARKS_PER_COLUMN_READ: usize = 256;
/// Columns are prefetched at least this many draws ahead.
const PREFETCH_DISTANCE: usize = 32;

#[derive(Default)]
pub(super) struct ActiveFeatures {
    /// For each feature, `generation` if it has an entry in `marked_rows`.
    feature_generations: Vec<u8>,
    generation: u8,
    marked_rows: Range<usize>,
    /// Whether `marked_rows` contains the current node.
    covers_node: bool,
}

impl ActiveFeatures {
    /// Discards the marks of the previous tree.
    pub fn reset(&mut self) {
        self.marked_rows = 0..0;
        self.covers_node = false;
    }

    /// Prepares for `node`. An ancestor's marks are reused if it has fewer than twice as many rows.
    pub fn start_node(&mut self, context: &TreeContext, row_table: &RowTable, node: &Range<usize>) {
        let features = context.features;
        let pattern = features.sparsity_pattern();
        let feature_count = features.columns.len();
        self.covers_node =
            self.marked_rows.contains(&node.start) && node.end <= self.marked_rows.end;
        let reuses_marks = self.covers_node && 2 * node.len() > self.marked_rows.len();
        if reuses_marks
            || node.len() * pattern.mean_entries_per_row()
                > feature_count.min(MARKS_PER_COLUMN_READ * context.max_features)
        {
            return;
        }
        if self.generation == u8::MAX {
            self.generation = 0;
            self.feature_generations = Vec::new();
        }
        self.feature_generations.resize(feature_count, 0);
        self.generation += 1;
        self.marked_rows = node.clone();
        self.covers_node = true;
        let feature_generations = &mut self.feature_generations[..];
        let generation = self.generation;
        for &row in row_table.row_ids(node) {
            for &feature in pattern.row_features(row) {
                feature_generations[feature as usize] = generation;
            }
        }
    }

    /// Prefetches the active features that `sampler` draws next. A wide matrix is far larger than
    /// the cache, and each column is short. No loop here branches on loaded data, so the cache
    /// misses overlap.
    #[inline(always)]
    pub fn prefetch_features(
        &self,
        features: &RankedFeatures,
        sampler: &mut FeatureSampler,
        draw: &mut FeatureDraw,
    ) {
        let mut upcoming_features = [0; 2 * PREFETCH_DISTANCE];
        let mut active_count = 0;
        sampler.peek_features(draw, PREFETCH_DISTANCE, |sampled| {
            upcoming_features[active_count] = sampled.feature;
            active_count += usize::from(self.may_contain(sampled.feature));
        });
        let columns = upcoming_features[..active_count]
            .iter()
            .map(|&feature| &features.columns[feature as usize]);
        columns.clone().for_each(prefetch);
        columns.for_each(|column| column.ranks.prefetch());
    }

    /// Whether `feature` may have an entry in the node.
    #[inline(always)]
    pub fn may_contain(&self, feature: u32) -> bool {
        !self.covers_node || self.feature_generations[feature as usize] == self.generation
    }
}
