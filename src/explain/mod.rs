//! Model inspection: feature importances, partial dependence, SHAP values and concordance.

mod concordance;
mod dependence;
mod importance;
mod permutation;
mod row_store;
mod shap;
#[cfg(test)]
mod tests;
mod validation;
mod variance_decrease;

pub use concordance::compute_concordance;
pub use dependence::compute_partial_dependence;
pub use importance::{compute_impurity_importances, compute_pooled_importances};
pub use permutation::PermutationImportance;
pub use shap::{InterventionalExplainer, ShapExplainer, ShapKind};
pub(crate) use validation::validate_targets;
