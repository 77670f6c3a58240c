//! Validates the training data that an out-of-bag score is computed from.

use crate::data::Targets;
use crate::error::{Result, ensure};
use crate::model::{Aggregation, Model};
use crate::tree::Outputs;
use crate::weights::validate_weights;

/// Checks that `model` is a forest that can be scored against `targets` and `weights`.
pub(crate) fn validate_targets(
    model: &Model,
    targets: &Targets,
    weights: &[f64],
    row_count: usize,
) -> Result<()> {
    ensure!(
        *model.aggregation() == Aggregation::Mean,
        "out-of-bag scores require a forest, but the model is a sum of trees"
    );
    let matches_model = match (targets, model.outputs()) {
        (Targets::Regression(outputs), Outputs::Regression(output_count)) => {
            outputs.len() == *output_count && outputs.iter().all(|values| values.len() == row_count)
        }
        (
            Targets::Classification { labels, class_counts },
            Outputs::Classification(expected_counts),
        ) => {
            class_counts == expected_counts && labels.iter().all(|labels| labels.len() == row_count)
        }
        (Targets::Survival(survival), Outputs::Regression(1)) => survival.codes.len() == row_count,
        _ => false,
    };
    ensure!(
        matches_model,
        "y does not match the forest: expected {row_count} rows with its outputs and classes"
    );
    validate_weights(weights, row_count)
}
