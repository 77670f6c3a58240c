//! The parameters of histogram gradient boosting.

use super::rare_categories::MIN_RARE_ROWS;
use crate::error::{Result, ensure};
use crate::loss::{Curvature, Loss};

/// scikit-learn's default `min_samples_leaf`.
pub(crate) const DEFAULT_MIN_SAMPLES_LEAF: usize = 20;
/// A feature with more categories than this may be an identifier.
pub(crate) const HIGH_CARDINALITY: usize = 32;
/// The minimum row count of a frequent category. The value is scikit-learn's.
const MIN_FREQUENT_ROWS: usize = 10;

/// A symmetric tree holds the histograms of a whole level at once.
const MAX_SYMMETRIC_DEPTH: usize = 8;

/// Restricts the features that may occur together on a path from the root.
#[derive(Debug, Clone)]
pub enum InteractionConstraint {
    /// At most this many distinct features.
    MaxFeatures(usize),
    /// The features must all belong to one of these groups.
    Groups(Vec<Vec<usize>>),
}

/// The start of a fit. The booster derives it from a built-in loss, but not from a custom one.
#[derive(Debug, Clone)]
pub struct LossStart {
    /// The constant raw prediction of each output that minimizes the loss.
    pub baseline: Vec<f64>,
    /// The hessian at `baseline`.
    pub curvature: Curvature,
}

/// The settings of trees whose levels each share one split. Only `max_depth` limits their size, and
/// they support no monotonic or interaction constraint.
#[derive(Debug, Clone, Copy)]
pub struct SymmetricGrowth {
    /// The range of the uniform noise that is added to the square root of each candidate's gain, in
    /// standard deviations of that root on pure noise.
    pub score_noise: f64,
}

/// The parameters of scikit-learn's `HistGradientBoosting*` estimators.
#[derive(Debug, Clone)]
pub struct BoostingParams {
    /// The loss to minimize.
    pub loss: Loss,
    /// Present if and only if `loss` is [`Loss::Custom`].
    pub custom_start: Option<LossStart>,
    /// The quantile of the absolute errors that is the threshold of a Huber loss.
    pub huber_quantile: f64,
    /// The fraction of the rows that each tree draws.
    pub subsample: f64,
    /// The factor of every leaf value.
    pub learning_rate: f64,
    /// The maximum number of leaves in a tree.
    pub max_leaf_nodes: usize,
    /// The maximum number of splits on a path.
    pub max_depth: usize,
    /// The minimum row count of a leaf, or `None` to derive it from the number of samples.
    pub min_samples_leaf: Option<usize>,
    /// The L2 penalty on the leaf values.
    pub l2_regularization: f64,
    /// The fraction of the features that each node draws.
    pub max_features: f64,
    /// The maximum number of bins for the non-missing values of a numeric feature.
    pub max_bins: usize,
    /// Per feature, 1 for an increasing constraint, -1 for a decreasing one, or 0. May be empty.
    pub monotonic_cst: Vec<i8>,
    /// The interaction constraint, if any.
    pub interaction_cst: Option<InteractionConstraint>,
    /// Whether a small `min_samples_leaf` also lets categories with that few rows be split on without
    /// a significance test. Otherwise the limit is that of the default `min_samples_leaf`.
    pub relaxes_category_limit: bool,
    /// If present, trees grow by levels instead of best first.
    pub symmetric: Option<SymmetricGrowth>,
}

impl BoostingParams {
    pub(crate) fn validate_values(&self, feature_count: usize) -> Result<()> {
        let max_bins = self.max_bins;
        ensure!((2..=255).contains(&max_bins), "max_bins must be from 2 to 255, got {max_bins}");
        ensure!(self.min_samples_leaf != Some(0), "min_samples_leaf must be at least 1, got 0");
        ensure!(self.loss.output_count() >= 1, "a multinomial loss needs at least one class");
        let quantile = self.loss.quantile().unwrap_or(self.huber_quantile);
        ensure!((0.0..=1.0).contains(&quantile), "quantile must be from 0 to 1, got {quantile}");
        let subsample = self.subsample;
        ensure!(
            subsample > 0.0 && subsample <= 1.0,
            "subsample must be in (0, 1], got {subsample}"
        );
        let output_count = self.loss.output_count();
        let start_lens = self
            .custom_start
            .as_ref()
            .map(|start| [start.baseline.len(), start.curvature.mean_hessians.len()]);
        ensure!(
            start_lens == matches!(self.loss, Loss::Custom(_)).then_some([output_count; 2]),
            "custom_start must have {output_count} outputs for a custom loss, or else be absent"
        );
        ensure!(
            self.symmetric.is_none()
                || self.max_depth <= MAX_SYMMETRIC_DEPTH
                    && self.monotonic_cst.is_empty()
                    && self.interaction_cst.is_none(),
            "symmetric trees need max_depth <= {MAX_SYMMETRIC_DEPTH}, and no constraints"
        );
        let constraint_count = self.monotonic_cst.len();
        ensure!(
            [0, feature_count].contains(&constraint_count),
            "monotonic_cst has {constraint_count} entries, expected n_features={feature_count}"
        );
        if let Some(InteractionConstraint::Groups(groups)) = &self.interaction_cst {
            for &feature in groups.iter().flatten() {
                ensure!(
                    feature < feature_count,
                    "interaction_cst has the feature index {feature}, but n_features={feature_count}"
                );
            }
        }
        Ok(())
    }

    /// Returns `min_samples_leaf`, or its default.
    pub(crate) fn resolve_min_samples_leaf(&self, sample_count: usize) -> usize {
        self.min_samples_leaf.unwrap_or(compute_default_min_samples_leaf(sample_count))
    }

    /// The minimum row count of a category that is split on without a significance test.
    pub(crate) fn min_category_rows(&self, sample_count: usize) -> usize {
        let default = compute_default_min_samples_leaf(sample_count).max(MIN_RARE_ROWS);
        let explicit = self.min_samples_leaf.filter(|_| self.relaxes_category_limit);
        explicit.unwrap_or(default).min(MIN_FREQUENT_ROWS)
    }
}

/// The default shrinks quadratically once the samples cannot fill three leaves: it is 20 for 60
/// samples, 5 for 30, and 1 for fewer than 19.
fn compute_default_min_samples_leaf(sample_count: usize) -> usize {
    let full_count = 3 * DEFAULT_MIN_SAMPLES_LEAF;
    (DEFAULT_MIN_SAMPLES_LEAF * sample_count.min(full_count).pow(2) / full_count.pow(2)).max(1)
}
