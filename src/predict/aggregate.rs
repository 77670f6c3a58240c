//! The model's prediction: the sum or mean of the trees' leaf values.

use super::batching::{for_each_batch, validate_matrix, validate_output_len};
use super::leaf_sums::{add_leaf_values, divide_sums, fill_baseline};
use super::method::Method;
use super::row_batch::RowBatch;
use super::row_selection::RowSelection;
use super::tiled_prediction::{IndexedBatch, LeafScratch, MAX_GROUP_TREES, TiledModel};
use crate::compiled::{EncodedRow, FlatTrees};
use crate::data::Matrix;
use crate::error::Result;
use crate::memory::{try_collect, try_filled};
use crate::model::Model;
use crate::parallel::Job;

/// Writes the model's prediction for each row to `output`.
pub fn predict(model: &Model, matrix: Matrix, output: &mut [f64], job: &Job) -> Result<()> {
    validate_output_len(output.len(), matrix, model.prediction_len())?;
    validate_matrix(model, matrix)?;
    predict_with_method(model, Method::select_for_input(model, matrix, job)?, matrix, output, job)
}

/// [`predict`] for validated arguments.
pub(super) fn predict_with_method(
    model: &Model,
    method: Method,
    matrix: Matrix,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    match method {
        Method::ByRow(flat_trees) => predict_by_row(model, flat_trees, matrix, output),
        Method::ParallelOverTrees(tiled_model) => {
            predict_parallel_over_trees(model, tiled_model, matrix, output, job)
        }
        Method::Tiled(tiled_model) => tiled_model.predict(matrix, output, job),
        Method::Traversal => for_each_batch(model, matrix, output, job, |batch, _, sums| {
            fill_baseline(model, sums);
            add_tree_predictions(model, batch, RowSelection::All, sums, job)?;
            divide_sums(model, sums);
            Ok(())
        }),
    }
}

/// Predicts one row at a time, on the calling thread.
pub(super) fn predict_by_row(
    model: &Model,
    flat_trees: &FlatTrees,
    matrix: Matrix,
    output: &mut [f64],
) -> Result<()> {
    let mut batch = RowBatch::default();
    let mut encoded_row = EncodedRow::default();
    fill_baseline(model, output);
    for (row, sums) in output.chunks_mut(model.prediction_len()).enumerate() {
        batch.load_f64(matrix, row..row + 1)?;
        flat_trees.add_row_predictions(batch.row(0), &mut encoded_row, sums)?;
    }
    divide_sums(model, output);
    Ok(())
}

/// Finds the leaves in parallel over the trees, then sums them in parallel over the rows.
pub(super) fn predict_parallel_over_trees(
    model: &Model,
    tiled_model: Option<TiledModel>,
    matrix: Matrix,
    output: &mut [f64],
    job: &Job,
) -> Result<()> {
    let row_count = matrix.shape().0;
    let trees = model.trees();
    let trees_per_task = trees.len().div_ceil(4 * job.thread_count()).min(MAX_GROUP_TREES);
    let mut leaves = try_filled(0, trees.len() * row_count)?;
    let tasks = leaves.chunks_mut(trees_per_task * row_count).enumerate().map(|(task, leaves)| {
        (task * trees_per_task..trees.len().min((task + 1) * trees_per_task), leaves)
    });
    if let Some(tiled_model) = tiled_model {
        let mut batch = IndexedBatch::default();
        tiled_model.load_batch(matrix, 0..row_count, &mut batch)?;
        job.map_with(tasks, LeafScratch::default, |scratch, (tree_range, leaves)| {
            let first_tree = tree_range.start;
            let store_values = |tree_index: usize, rows: &[u32], value_indices: &[u32]| {
                let tree_leaves = &mut leaves[(tree_index - first_tree) * row_count..][..row_count];
                for (&row, &value_index) in rows.iter().zip(value_indices) {
                    tree_leaves[row as usize] = value_index;
                }
            };
            let rows = &batch.rows.row_indices;
            tiled_model.for_each_value_index(&batch, tree_range, rows, scratch, job, store_values)
        })?;
    } else {
        let mut batch = RowBatch::default();
        batch.load(model, matrix, 0..row_count)?;
        job.map(tasks, |(tree_range, leaves)| {
            batch.for_each_leaf(
                &trees[tree_range],
                RowSelection::All,
                job,
                |tree_index, rows, nodes| {
                    let tree_leaves = &mut leaves[tree_index * row_count..][..row_count];
                    for (&row, node) in rows.iter().zip(nodes) {
                        tree_leaves[row as usize] = node.value_index();
                    }
                },
            )
        })?;
    }

    let rows_per_task = row_count.div_ceil(job.thread_count());
    let start_rows = (0..).step_by(rows_per_task);
    let tasks = output.chunks_mut(rows_per_task * model.prediction_len()).zip(start_rows);
    job.map(tasks, |(sums, start_row)| {
        fill_baseline(model, sums);
        let end_row = row_count.min(start_row + rows_per_task);
        let rows = try_collect(0..(end_row - start_row) as u32)?;
        for (tree_index, tree_leaves) in leaves.chunks(row_count).enumerate() {
            add_leaf_values(model, tree_index, &rows, &tree_leaves[start_row..end_row], sums);
        }
        divide_sums(model, sums);
        Ok(())
    })?;
    Ok(())
}

/// Adds every tree's prediction for the selected rows of `batch` to `sums`.
pub(crate) fn add_tree_predictions(
    model: &Model,
    batch: &RowBatch,
    selection: RowSelection,
    sums: &mut [f64],
    job: &Job,
) -> Result<()> {
    let trees = model.trees();
    let prediction_len = model.prediction_len();
    if batch.may_split_fractionally(trees) {
        return batch.for_each_value(trees, selection, job, |tree_index, row, value| {
            let row_sums = &mut sums[row * prediction_len..];
            value.add_to(&mut row_sums[model.prediction_range(tree_index)], 1.0);
        });
    }
    let mut value_indices = Vec::new();
    batch.for_each_leaf(trees, selection, job, |tree_index, rows, leaves| {
        value_indices.clear();
        value_indices.extend(leaves.iter().map(|leaf| leaf.value_index()));
        add_leaf_values(model, tree_index, rows, &value_indices, sums);
    })
}
