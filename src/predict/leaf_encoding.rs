//! The one-hot encoding of the leaves that each row reaches.

use super::batching::{for_each_batch, validate_output_len};
use super::row_selection::RowSelection;
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::memory::{try_push, try_with_capacity};
use crate::model::Model;
use crate::parallel::Job;

/// Writes the column index of each row's leaf to `output`, with shape (rows, trees). There is one
/// column per leaf, in the order of the trees and then of their node indices.
pub fn predict_leaf_columns<T: TryFrom<usize> + Copy + Send + Sync>(
    model: &Model,
    matrix: Matrix,
    output: &mut [T],
    job: &Job,
) -> Result<()> {
    let trees = model.trees();
    validate_output_len(output.len(), matrix, trees.len())?;
    let mut column_count = 0;
    let mut columns_by_tree = Vec::new();
    for tree in trees {
        let mut columns = try_with_capacity(tree.node_count())?;
        for node in tree.nodes() {
            let column = T::try_from(column_count).ok();
            ensure!(column.is_some(), "column index {column_count} overflows the index type");
            columns.extend(column);
            column_count += usize::from(node.is_leaf());
        }
        try_push(&mut columns_by_tree, columns)?;
    }
    for_each_batch(model, matrix, output, job, |batch, _, batch_output| {
        batch.for_each_leaf(trees, RowSelection::All, job, |tree_index, rows, leaves| {
            let tree = &*trees[tree_index];
            let columns = &columns_by_tree[tree_index];
            for (&row, leaf) in rows.iter().zip(leaves) {
                batch_output[row as usize * trees.len() + tree_index] =
                    columns[tree.node_index(leaf)];
            }
        })
    })
}
