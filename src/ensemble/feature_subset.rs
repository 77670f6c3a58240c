//! Per-tree feature subsets, as in the random subspace method (Ho 1998).

use crate::error::{Result, ensure};
use crate::tree::Tree;

pub(super) fn validate_feature_subset(features: &[u32], feature_count: usize) -> Result<()> {
    let is_ascending = features.is_sorted_by(|a, b| a < b);
    let is_in_range = features.last().is_some_and(|&last| (last as usize) < feature_count);
    ensure!(
        is_ascending && is_in_range,
        "a feature subset must be non-empty, strictly ascending and below n_features={feature_count}"
    );
    Ok(())
}

/// Returns the equivalent of `tree` for an input that has only `features`. They must be ascending,
/// and include every feature that the tree splits on.
pub fn remap_features(tree: &Tree, features: &[u32]) -> Result<Tree> {
    validate_feature_subset(features, tree.header().feature_count)?;
    tree.map_splits(features.len(), |split| {
        let feature = split.feature;
        let index = features.binary_search(&(feature as u32));
        ensure!(index.is_ok(), "the tree splits on feature {feature}, which is not in its subset");
        split.feature = index.unwrap_or_default();
        Ok(())
    })
}
