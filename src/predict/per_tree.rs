//! The prediction and the leaf index of each individual tree.

use super::batching::{for_each_batch, validate_output_len};
use super::row_selection::RowSelection;
use crate::data::Matrix;
use crate::error::Result;
use crate::model::Model;
use crate::parallel::Job;

/// Writes each tree's prediction to `output`, with shape (rows, trees, outputs).
pub fn predict_per_tree(
    model: &Model,
    matrix: Matrix,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let trees = model.trees();
    let prediction_len = model.outputs().prediction_len();
    validate_output_len(output.len(), matrix, trees.len() * prediction_len)?;
    for_each_batch(model, matrix, output, job, |batch, _, predictions| {
        predictions.fill(0.0);
        batch.for_each_value(trees, RowSelection::All, job, |tree_index, row, value| {
            let offset = (row * trees.len() + tree_index) * prediction_len;
            value.add_to(&mut predictions[offset..], 1.0);
        })
    })
}

/// Writes the node index of each row's leaf to `output`, with shape (rows, trees).
pub fn predict_leaves(model: &Model, matrix: Matrix, output: &mut [i64], job: &Job) -> Result<()> {
    let trees = model.trees();
    validate_output_len(output.len(), matrix, trees.len())?;
    for_each_batch(model, matrix, output, job, |batch, _, leaf_indices| {
        batch.for_each_leaf(trees, RowSelection::All, job, |tree_index, rows, leaves| {
            for (&row, leaf) in rows.iter().zip(leaves) {
                let offset = row as usize * trees.len() + tree_index;
                leaf_indices[offset] = trees[tree_index].node_index(leaf) as i64;
            }
        })
    })
}
