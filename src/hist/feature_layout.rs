//! Arranges the binned features in matrices and groups, for a number of threads.

use super::bin_matrix::MAX_BUNDLES_PER_MATRIX;
use super::binning::BinnedFeature;
use super::feature_bundle::{FeatureBundle, MAX_CODE_COUNT, bundle_features};
use super::feature_groups::FeatureGroup;
use crate::data::Ranks;
use crate::error::Result;
use crate::parallel::Job;

/// A sparse feature stays sparse if fewer than one in this many rows have an entry.
const MIN_ROWS_PER_SPARSE_ENTRY: usize = 8;
/// A sparse group of far fewer features than this would consist mostly of row offsets.
const FEATURES_PER_SPARSE_GROUP: usize = 256;

/// The features of a fit, before they are divided among threads.
pub(crate) struct FeatureLayout {
    bundles: Vec<FeatureBundle>,
    sparse_features: Vec<BinnedFeature>,
    row_count: usize,
}

impl FeatureLayout {
    pub fn new(features: Vec<BinnedFeature>, row_count: usize, job: &Job) -> Result<FeatureLayout> {
        let needs_sparse_storage = |feature: &BinnedFeature| {
            let is_sparse = matches!(
                &feature.bins,
                Ranks::Sparse { entries, .. } if entries.len() * MIN_ROWS_PER_SPARSE_ENTRY < row_count
            );
            is_sparse || feature.edges.bin_count() > MAX_CODE_COUNT
        };
        let (sparse_features, dense_features): (Vec<_>, Vec<_>) =
            features.into_iter().partition(needs_sparse_storage);
        let bundles = bundle_features(dense_features, row_count, job)?;
        Ok(FeatureLayout { bundles, sparse_features, row_count })
    }

    /// Returns the approximate number of additions in a histogram of all rows.
    pub fn count_entries(&self) -> usize {
        let count_sparse_entries = |feature: &BinnedFeature| match &feature.bins {
            Ranks::Sparse { entries, .. } => entries.len(),
            _ => self.row_count,
        };
        let sparse_count: usize = self.sparse_features.iter().map(count_sparse_entries).sum();
        self.bundles.len() * self.row_count + sparse_count
    }

    /// Returns the number of a node's candidate splits that threads can divide among themselves.
    pub fn count_parallel_candidates(&self) -> usize {
        let dense_features = self.bundles.iter().flat_map(|bundle| &bundle.features);
        let sparse_features = self.sparse_features.iter().skip(FEATURES_PER_SPARSE_GROUP);
        let edges = dense_features
            .map(|feature| &feature.edges)
            .chain(sparse_features.map(|feature| &feature.edges));
        edges.map(|edges| edges.sum_count()).sum()
    }

    /// Returns groups that can be divided evenly among `thread_count` threads.
    pub fn build_groups(self, thread_count: usize, job: &Job) -> Result<Vec<FeatureGroup>> {
        let FeatureLayout { bundles, sparse_features, row_count } = self;
        let mut matrix_count = bundles.len().div_ceil(MAX_BUNDLES_PER_MATRIX);
        if matrix_count >= 2 * thread_count {
            matrix_count = matrix_count.next_multiple_of(thread_count);
        }
        // Few matrices are accumulated by rows, and divided so that every thread searches a part.
        let max_part_count = (thread_count / matrix_count.max(1)).max(1);
        let dense_groups = job.map(distribute_round_robin(bundles, matrix_count), |bundles| {
            let part_count = max_part_count.min(bundles.len());
            FeatureGroup::from_bundle_parts(distribute_round_robin(bundles, part_count), job)
        })?;
        let sparse_group_count =
            sparse_features.len().div_ceil(FEATURES_PER_SPARSE_GROUP).min(thread_count);
        let sparse_groups = job
            .map(distribute_round_robin(sparse_features, sparse_group_count), |features| {
                FeatureGroup::from_sparse_features(features, row_count)
            })?;
        Ok(dense_groups.into_iter().flatten().chain(sparse_groups).collect())
    }
}

fn distribute_round_robin<T>(items: Vec<T>, group_count: usize) -> Vec<Vec<T>> {
    let mut groups = Vec::from_iter((0..group_count).map(|_| Vec::new()));
    for (index, item) in items.into_iter().enumerate() {
        groups[index % group_count].push(item);
    }
    groups
}
