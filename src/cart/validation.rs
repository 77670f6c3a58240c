//! Checks tree parameters against the training data.

use super::criterion::validate_targets;
use super::params::TreeParams;
use crate::data::{MissingStrategy, RankedFeatures, ScaledTargets, Targets};
use crate::error::{Result, ensure};
use crate::tree::Criterion;

impl TreeParams {
    /// Returns an error if trees with these parameters cannot be fitted to `features` and `targets`.
    pub(crate) fn validate(
        &self,
        features: &RankedFeatures,
        targets: &ScaledTargets,
    ) -> Result<()> {
        let outputs = targets.outputs();
        let is_classification = self.criterion.is_classification();
        let is_survival = self.criterion == Criterion::LogRank;
        let (is_supported, target_kind) = match targets.values {
            Targets::Classification { .. } => (is_classification, "classification"),
            Targets::Regression(_) => (!is_classification && !is_survival, "regression"),
            Targets::Survival(_) => (is_survival, "survival"),
        };
        ensure!(
            is_supported,
            "criterion {:?} does not support {target_kind} targets",
            self.criterion
        );
        ensure!(
            !is_survival || features.missing_strategy != MissingStrategy::Skip,
            "missing=\"skip\" is not supported with survival targets"
        );
        ensure!(self.max_features >= 1, "max_features must be at least 1");
        ensure!(self.min_samples_leaf >= 1, "min_samples_leaf must be at least 1");
        validate_targets(self.criterion, &targets.values)?;
        if self.monotonic_cst.is_empty() {
            return Ok(());
        }
        let prefix = "Monotonicity constraints are not supported with";
        ensure!(!is_survival, "{prefix} survival targets.");
        ensure!(outputs.output_count() == 1, "{prefix} multiple outputs.");
        ensure!(outputs.prediction_len() <= 2, "{prefix} multiclass classification");
        let constraint_count = self.monotonic_cst.len();
        let feature_count = features.columns.len();
        ensure!(
            constraint_count == feature_count,
            "monotonic_cst has {constraint_count} entries, expected n_features={feature_count}"
        );
        let mut constraints = self.monotonic_cst.iter().zip(&features.columns);
        ensure!(
            constraints.all(|(&sign, column)| sign == 0 || !column.is_categorical),
            "Categorical features cannot have monotonic constraints."
        );
        Ok(())
    }
}
