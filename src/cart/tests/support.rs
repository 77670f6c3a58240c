//! Helpers that the tree builder's tests share.

use ndarray::Array2;

use crate::data::Matrix;
use crate::model::Model;
use crate::parallel::Job;
use crate::testing::reference::{NodeRowsOracle, collect_rows_by_node};
use crate::testing::{Problem, assert_all_close, assert_close, collect_node_values};
use crate::tree::{Split, Tree};

/// Returns the predictions for `x` in row-major order.
pub fn predict_dense(model: &Model, x: &Array2<f64>) -> Vec<f64> {
    let mut predictions = vec![0.0; x.nrows() * model.prediction_len()];
    crate::predict::predict(model, Matrix::Dense(&x.view()), &mut predictions, &Job::inline())
        .unwrap();
    predictions
}

/// Returns the split of each node, or `None` for a leaf.
pub fn collect_splits(tree: &Tree) -> Vec<Option<Split>> {
    (0..tree.node_count()).map(|node| tree.split(node)).collect()
}

pub fn compute_node_depths(tree: &Tree) -> Vec<usize> {
    let mut depths = vec![0; tree.node_count()];
    for node in 0..tree.node_count() {
        if let Some(left) = tree.left_child(node) {
            depths[left] = depths[node] + 1;
            depths[left + 1] = depths[node] + 1;
        }
    }
    depths
}

/// Asserts that each node's record and value are those of the training rows that reach it.
pub fn assert_node_stats_match_rows(problem: &Problem, tree: &Tree) {
    let records = tree.compute_records();
    let values = collect_node_values(tree);
    let header = tree.header();
    let prediction_len = header.outputs.prediction_len();
    let scale = problem.config.class_count as f64;
    for (node, rows) in collect_rows_by_node(problem, tree).iter().enumerate() {
        let oracle = NodeRowsOracle::new(problem, rows);
        let record = records[node];
        assert_eq!(record.row_count as usize, rows.len());
        assert_close(record.weight * header.weight_unit, oracle.weight(), oracle.weight());
        let impurity = header.criterion.unscale_impurity(record.impurity, header.target_unit);
        assert_close(impurity, oracle.weighted_impurity() / oracle.weight(), scale);
        assert_all_close(
            &values[node * prediction_len..][..prediction_len],
            &oracle.value(),
            scale,
        );
    }
    assert_eq!(Some(tree.depth()), compute_node_depths(tree).into_iter().max());
}
