//! The out-of-bag error as a function of the number of trees.

use super::oob::OutOfBag;
use crate::data::{Matrix, Targets};
use crate::error::{Result, ensure};
use crate::explain::validate_targets;
use crate::memory::{try_filled, try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::{RowBatch, compute_batch_rows};
use crate::tree::LeafValue;

/// Rows are batched as if for this many threads, so that the sums do not depend on the thread count.
const PARTITION_COUNT: usize = 16;

/// The out-of-bag error after each tree.
pub struct OobCurve {
    /// For regression, the weighted squared errors with shape (trees, outputs). For classification,
    /// the weight of the rows with any misclassified output. A row counts from its first tree on.
    pub errors: Vec<f64>,
    /// For each row, the first tree for which it is out of bag, or else the number of trees.
    pub first_oob_trees: Vec<u32>,
}

impl OutOfBag {
    /// Computes the error of the predictions, or of the votes if `hard_voting`. Progress is in rows.
    pub fn compute_curve(
        &self,
        model: &Model,
        matrix: Matrix,
        targets: &Targets,
        weights: &[f64],
        hard_voting: bool,
        job: &Job,
    ) -> Result<OobCurve> {
        let row_count = self.validate_shape(model, matrix)?;
        validate_targets(model, targets, weights, row_count)?;
        ensure!(!matches!(targets, Targets::Survival(_)), "survival targets have no per-row error");
        let trees = model.trees();
        let prediction_len = model.prediction_len();
        let class_ranges = model.outputs().class_ranges();
        let errors_per_tree = if class_ranges.is_empty() { prediction_len } else { 1 };
        let max_batch_rows = compute_batch_rows(model, matrix, PARTITION_COUNT)?;
        // The errors of a batch are differences from the previous tree.
        let evaluate_batch = |batch: &mut RowBatch, start_row: usize| {
            let batch_rows = max_batch_rows.min(row_count - start_row);
            batch.load(model, matrix, start_row..start_row + batch_rows)?;
            let mut error_changes = try_zeroed::<f64>(trees.len() * errors_per_tree)?;
            let mut first_oob_trees = try_filled(trees.len() as u32, batch_rows)?;
            let mut prediction_sums = try_zeroed::<f64>(batch_rows * prediction_len)?;
            let mut row_errors = try_zeroed::<f64>(batch_rows * errors_per_tree)?;
            let mut tree_counts = try_zeroed::<f64>(batch_rows)?;
            batch.for_each_value(
                trees,
                self.row_selection(start_row),
                job,
                |tree, index, value| {
                    let row = start_row + index;
                    let sums = &mut prediction_sums[index * prediction_len..][..prediction_len];
                    if hard_voting {
                        for classes in &class_ranges {
                            sums[value.argmax(classes.clone())] += 1.0;
                        }
                    } else {
                        value.add_to(sums, 1.0);
                    }
                    tree_counts[index] += 1.0;
                    first_oob_trees[index] = first_oob_trees[index].min(tree as u32);
                    for output in 0..errors_per_tree {
                        let error = match targets {
                            Targets::Regression(y) => {
                                (sums[output] / tree_counts[index] - y[output][row]).powi(2)
                            }
                            Targets::Survival(_) => unreachable!("rejected above"),
                            Targets::Classification { labels, .. } => {
                                let mut outputs = class_ranges.iter().zip(labels);
                                f64::from(outputs.any(|(classes, labels)| {
                                    let predicted =
                                        LeafValue::Regression(sums).argmax(classes.clone());
                                    predicted != labels[row] as usize
                                }))
                            }
                        };
                        let row_error = &mut row_errors[index * errors_per_tree + output];
                        error_changes[tree * errors_per_tree + output] +=
                            weights[row] * (error - *row_error);
                        *row_error = error;
                    }
                },
            )?;
            job.add_progress(batch_rows);
            Ok((error_changes, first_oob_trees))
        };
        let mut errors = try_zeroed::<f64>(trees.len() * errors_per_tree)?;
        let mut first_oob_trees = try_with_capacity(row_count)?;
        let start_rows = (0..row_count).step_by(max_batch_rows);
        job.fold_in_order(
            start_rows,
            RowBatch::default,
            evaluate_batch,
            |(changes, first_trees)| {
                errors.iter_mut().zip(changes).for_each(|(sum, change)| *sum += change);
                first_oob_trees.extend(first_trees);
            },
        )?;
        for index in errors_per_tree..errors.len() {
            errors[index] += errors[index - errors_per_tree];
        }
        Ok(OobCurve { errors, first_oob_trees })
    }
}
