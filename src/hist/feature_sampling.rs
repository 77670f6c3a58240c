//! Selects the features that a node may split on, under `max_features` and `interaction_cst`.

use super::params::{BoostingParams, InteractionConstraint};
use crate::rng::RngKey;

/// How a feature is sampled under `max_features`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum FeatureSamplingKind {
    /// It has no valid split, and is never drawn.
    Unusable,
    /// A fixed number of these is drawn.
    Regular,
    /// It has many categories, and may be an identifier. It is drawn independently of the other
    /// features, so that it displaces none.
    HighCardinality,
}

/// Returns whether each feature is allowed in a node whose ancestors split on the distinct features
/// `path_features`. The result is empty if all are allowed.
pub(super) fn sample_allowed_features(
    params: &BoostingParams,
    kinds: &[FeatureSamplingKind],
    path_features: &[usize],
    key: RngKey,
) -> Vec<bool> {
    if params.interaction_cst.is_none() && params.max_features >= 1.0 {
        return Vec::new();
    }
    let eligible_features =
        apply_interaction_cst(params.interaction_cst.as_ref(), path_features, kinds.len());
    let select_features =
        |kind| eligible_features.iter().copied().filter(move |&feature| kinds[feature] == kind);
    let mut candidates = Vec::from_iter(select_features(FeatureSamplingKind::Regular));
    let mut is_allowed = vec![false; kinds.len()];
    let mut rng = key.to_rng();
    if candidates.is_empty() {
        candidates.extend(select_features(FeatureSamplingKind::HighCardinality));
        rng.shuffle(&mut candidates);
    } else {
        rng.shuffle(&mut candidates);
        for feature in select_features(FeatureSamplingKind::HighCardinality) {
            is_allowed[feature] = rng.next_f64() < params.max_features;
        }
    }
    candidates.truncate((params.max_features * candidates.len() as f64).ceil() as usize);
    for feature in candidates {
        is_allowed[feature] = true;
    }
    is_allowed
}

/// Returns the features that `constraint` permits on a path that already has `path_features`.
fn apply_interaction_cst(
    constraint: Option<&InteractionConstraint>,
    path_features: &[usize],
    feature_count: usize,
) -> Vec<usize> {
    match constraint {
        Some(InteractionConstraint::MaxFeatures(max_count))
            if path_features.len() >= *max_count =>
        {
            path_features.to_vec()
        }
        Some(InteractionConstraint::Groups(groups)) => {
            let contains_path =
                |group: &&Vec<usize>| path_features.iter().all(|feature| group.contains(feature));
            let mut features =
                Vec::from_iter(groups.iter().filter(contains_path).flatten().copied());
            features.sort_unstable();
            features.dedup();
            features
        }
        _ => (0..feature_count).collect(),
    }
}
