//! Runs every read-only operation on a model. The fuzzer includes this file, so it may use only
//! the crate's public API.

use ndarray::Array2;

use crate::data::Matrix;
use crate::format::{from_bytes, to_bytes};
use crate::model::Model;
use crate::parallel::Job;
use crate::{explain, predict, tree};

/// Input rows and importances need memory per feature, regardless of the encoded model's size.
pub const MAX_EXERCISED_FEATURES: usize = 1 << 10;

/// Panics if a decoded model cannot be used, or does not survive a serialization round trip.
pub fn exercise_model(model: &Model) {
    let job = &Job::inline();
    let bytes = to_bytes(model, job).unwrap();
    let decoded_model = from_bytes(&bytes, job).unwrap();
    assert!(to_bytes(&decoded_model, job).unwrap() == bytes);
    for tree in model.trees() {
        let prediction_len = tree.header().outputs.prediction_len();
        let mut visit_counts = vec![0; tree.node_count()];
        tree.for_each_postorder(|node, _, value| {
            visit_counts[node] += 1;
            value.for_each_entry(|entry_index, _| assert!(entry_index < prediction_len));
        });
        assert!(visit_counts.iter().all(|&visit_count| visit_count == 1));
        let pruning_path = tree::prune::compute_pruning_path(tree, job).unwrap();
        assert!(pruning_path.len() <= tree.node_count().div_ceil(2));
    }
    if model.feature_count() > MAX_EXERCISED_FEATURES {
        return;
    }
    let importances = explain::compute_impurity_importances(model, job).unwrap();
    assert_eq!(importances.len(), model.feature_count());
    let dependence = explain::compute_partial_dependence(model, &[0], &[1.0], job).unwrap();
    assert_eq!(dependence.len(), model.prediction_len());
    // The first array selects the `f32` row layout, and the second the `f64` layout.
    for values in [[0.0, 1.0, -2.5, 33.0, 4e9], [0.0, f64::NAN, 2.0, -1e300, f64::MAX]] {
        let get_value = |(row, feature)| values[(row + feature) % values.len()];
        let x = Array2::from_shape_fn((3, model.feature_count()), get_value);
        exercise_predictions(model, &x, job);
    }
}

fn exercise_predictions(model: &Model, x: &Array2<f64>, job: &Job) {
    let view = x.view();
    let matrix = Matrix::Dense(&view);
    let trees = model.trees();
    predict::predict(model, matrix, &mut vec![0.0; x.nrows() * model.prediction_len()], job)
        .unwrap();

    let paths = predict::DecisionPaths::new(model, matrix, job).unwrap();
    let mut path_nodes = vec![0; paths.node_count()];
    assert_eq!(paths.write_csr(&mut path_nodes, job).unwrap().len(), x.nrows() + 1);

    let is_classifier = trees[0].header().criterion.is_classification();
    assert_eq!(predict::count_votes(model, matrix, None, job).is_ok(), is_classifier);

    let mut leaves = vec![0; x.nrows() * trees.len()];
    predict::predict_leaves(model, matrix, &mut leaves, job).unwrap();
    for (row, row_leaves) in x.rows().into_iter().zip(leaves.chunks(trees.len())) {
        for (tree, &leaf) in trees.iter().zip(row_leaves) {
            assert_eq!(tree.decision_path(row.as_slice().unwrap()).last(), Some(leaf as usize));
        }
    }
}
