//! Derives the limits of one tree from its parameters and its sample.

use crate::cart::context::TreeContext;
use crate::cart::criterion::get_criterion_properties;
use crate::cart::feature_sampler::FeatureSampler;
use crate::cart::params::TreeParams;
use crate::cart::rank_layout::RankLayout;
use crate::cart::sample::TreeSample;
use crate::data::{RankedFeatures, ScaledTargets};
use crate::parallel::Job;

/// Limits are lowered by this fraction, so that rounding does not reject a value equal to one.
const LIMIT_TOLERANCE: f64 = 1e-12;

impl<'a> TreeContext<'a> {
    /// Derives the per-tree values. `sampler` holds the features of `sample`.
    pub(super) fn new(
        features: &'a RankedFeatures,
        targets: &'a ScaledTargets,
        params: &'a TreeParams,
        sample: TreeSample<'a>,
        sampler: &FeatureSampler,
        job: &'a Job,
    ) -> TreeContext<'a> {
        let max_features = params.max_features.min(sampler.feature_count());
        let criterion_properties = get_criterion_properties(params.criterion);
        let has_integer_weights = sample.weights.is_integer();
        let total_weight = sample.weights.compute_sum();
        let lowered_weight = total_weight * (1.0 - LIMIT_TOLERANCE);
        let leaf_reference_weight = if has_integer_weights { total_weight } else { lowered_weight };
        let scaled_min_decrease = match params.min_impurity_decrease {
            0.0 => 0.0,
            decrease => decrease / params.criterion.unscale_impurity(1.0, targets.unit),
        };
        TreeContext {
            features,
            targets,
            params,
            job,
            criterion_properties,
            outputs: targets.outputs(),
            weights: sample.weights,
            has_frequency_weights: has_integer_weights && !sample.is_resampled,
            is_averaged: sample.is_averaged,
            total_weight,
            stores_internal_nodes: !criterion_properties.has_mean_values
                || !params.monotonic_cst.is_empty(),
            max_features,
            min_leaf_weight: params.min_weight_fraction_leaf * leaf_reference_weight,
            min_gain: scaled_min_decrease * lowered_weight,
            has_categorical: sampler.has_categorical,
            rank_layout: RankLayout::new(
                features,
                params.criterion.is_classification(),
                max_features,
            ),
        }
    }
}
