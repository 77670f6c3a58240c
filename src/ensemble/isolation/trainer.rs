//! The training loop: independent trees, each fitted to its own sample of rows and features.

use std::ops::Range;
use std::sync::Arc;

use super::builder::{IsolationTreeBuilder, TrainingMatrix};
use crate::data::{MAX_FEATURES, Matrix};
use crate::error::{Result, ensure};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::{RngKey, StreamId};
use crate::sampling::{Subsampler, draw_subset};

/// The inputs that all trees of an isolation forest share.
pub struct IsolationTrainer<'a> {
    /// The training data. A sparse matrix must have sorted indices.
    pub matrix: Matrix<'a>,
    /// The number of categories of each feature, or 0 if it is numeric.
    pub category_counts: &'a [u32],
    /// Draws each tree's rows.
    pub row_sampler: &'a Subsampler<'a>,
    /// The number of features that each tree may split on.
    pub subset_size: usize,
    /// The maximum number of splits that divide a tree's sample on the path to a leaf.
    pub max_depth: u32,
}

impl IsolationTrainer<'_> {
    /// Fits the trees at `tree_indices` of the forest with `seed`.
    pub fn fit(&self, seed: RngKey, tree_indices: Range<usize>, job: &Job) -> Result<Model> {
        let (row_count, feature_count) = self.matrix.shape();
        ensure!(
            row_count == self.row_sampler.row_count()
                && feature_count == self.category_counts.len(),
            "X has shape ({row_count}, {feature_count}), expected ({}, {})",
            self.row_sampler.row_count(),
            self.category_counts.len()
        );
        // The builder is recursive.
        ensure!(self.max_depth <= 32, "max_depth={} exceeds 32", self.max_depth);
        let data = TrainingMatrix { matrix: self.matrix, category_counts: self.category_counts };
        let create_builder = || IsolationTreeBuilder::new(data, self.max_depth, job);
        let trees = job.map_with(tree_indices, create_builder, |builder, tree_index| {
            let key = seed.child(tree_index as u64);
            let rows = self.row_sampler.draw_rows(key)?;
            let features = draw_feature_subset(key, feature_count, self.subset_size)?;
            let tree = builder.build_tree(key, rows, features)?;
            job.add_progress(1);
            Ok(Arc::new(tree))
        })?;
        Model::new(trees, Aggregation::Mean)
    }
}

/// Returns the features of the tree with `key`, in ascending order.
pub fn draw_feature_subset(
    key: RngKey,
    feature_count: usize,
    subset_size: usize,
) -> Result<Vec<u32>> {
    ensure!(
        (1..=feature_count).contains(&subset_size) && feature_count <= MAX_FEATURES,
        "max_features={subset_size} must be between 1 and n_features={feature_count}"
    );
    draw_subset(feature_count, subset_size, &mut key.stream_key(StreamId::FeatureSubset).to_rng())
}
