//! The inputs that all trees of a boosting fit share.

use fearless_simd::Level;

use super::feature_groups::FeatureGroup;
use super::feature_sampling::FeatureSamplingKind;
use super::params::BoostingParams;
use super::rare_categories::RareCategories;
use super::step_limit::StepLimit;
use crate::rng::RngKey;
use crate::tree::{Criterion, Outputs, TreeHeader};

/// Everything that is constant during a fit, except the objective.
pub(crate) struct BoostingContext {
    pub params: BoostingParams,
    pub feature_groups: Vec<FeatureGroup>,
    pub feature_count: usize,
    pub feature_kinds: Vec<FeatureSamplingKind>,
    /// In ascending order of the feature index.
    pub rare_categories: Vec<RareCategories>,
    /// Indexed by output. Empty if the hessian is constant.
    pub step_limits: Vec<StepLimit>,
    /// The minimum hessian sum of a leaf.
    pub min_hessian: f64,
    /// The divisor of the targets and the raw predictions.
    pub target_unit: f64,
    pub simd_level: Level,
}

impl BoostingContext {
    pub fn create_header(&self, key: RngKey, weight_unit: f64) -> TreeHeader {
        TreeHeader {
            key,
            feature_count: self.feature_count,
            outputs: Outputs::Regression(1),
            criterion: Criterion::SquaredError,
            splits_missing_fractionally: false,
            stores_internal_nodes: false,
            weight_unit,
            target_unit: self.target_unit,
        }
    }
}
