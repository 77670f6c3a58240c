//! Compares batch prediction with the reference traversal.

use std::cell::RefCell;
use std::collections::BTreeSet;

use ndarray::{Array2, ArrayView2, Axis, ShapeBuilder, s};

use super::row_batch::MIN_VECTORIZED_ROWS;
use super::row_layout::RowLayout;
use super::{
    DecisionPaths, RowBatch, RowSelection, count_votes, predict, predict_leaves, predict_per_tree,
};
use crate::data::Matrix;
use crate::ensemble::oob::OutOfBag;
use crate::error::Error;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::simd::detect_simd_levels;
use crate::testing::{
    FeatureKind, OwnedSparseMatrix, assert_all_close, for_random_configs, reference,
};
use crate::tree::{Criterion, Outputs};

/// The reference predictions, with shape (rows, trees, outputs).
fn predict_reference(model: &Model, x: ArrayView2<f64>) -> Vec<Vec<Vec<f64>>> {
    let node_weights = Vec::from_iter(model.trees().iter().map(|tree| tree.node_weights()));
    let predict_row = |row| {
        let trees = model.trees().iter().zip(&node_weights);
        trees.map(|(tree, weights)| reference::predict(tree, weights, 0, row)).collect()
    };
    x.rows().into_iter().map(predict_row).collect()
}

fn sum_predictions(prediction_len: usize, predictions: &[Vec<f64>]) -> Vec<f64> {
    let mut sums = vec![0.0; prediction_len];
    for prediction in predictions {
        sums.iter_mut().zip(prediction).for_each(|(sum, value)| *sum += value);
    }
    sums
}

/// The one-hot encoding of each output's argmax. A tie goes to the lowest class index.
fn encode_vote(probabilities: &[f64], class_count: usize) -> Vec<f64> {
    let encode_output = |probabilities: &[f64]| {
        let max_probability = probabilities.iter().copied().fold(0.0, f64::max);
        let argmax = probabilities.iter().position(|&probability| probability == max_probability);
        (0..class_count).map(move |class| f64::from(Some(class) == argmax))
    };
    probabilities.chunks(class_count).flat_map(encode_output).collect()
}

fn predict_to_vec(model: &Model, matrix: Matrix, job: &Job) -> Result<Vec<f64>, Error> {
    let mut predictions = vec![f64::NAN; matrix.shape().0 * model.prediction_len()];
    predict(model, matrix, &mut predictions, job).map(|()| predictions)
}

fn fill_missing_values(x: &Array2<f64>) -> Array2<f64> {
    x.mapv(|value| if value.is_nan() { 1.0 } else { value })
}

fn repeat_rows(x: &Array2<f64>, row_count: usize) -> Array2<f64> {
    x.select(Axis(0), &Vec::from_iter((0..x.nrows()).cycle().take(row_count)))
}

/// Asserts that every prediction function matches the reference. `matrix` holds the values of `x`.
fn assert_matches_reference(model: &Model, x: ArrayView2<f64>, matrix: Matrix) {
    let job = &Job::inline();
    let trees = model.trees();
    let prediction_len = model.prediction_len();
    let expected = predict_reference(model, x);
    // Only a weighted mean of several leaves may differ by rounding.
    let tolerance_scale = if trees[0].header().splits_missing_fractionally { 1.0 } else { 0.0 };
    let expected_sums = expected.iter().flat_map(|row| sum_predictions(prediction_len, row));
    let expected_means = Vec::from_iter(expected_sums.map(|sum| sum / trees.len() as f64));
    assert_all_close(
        &predict_to_vec(model, matrix, job).unwrap(),
        &expected_means,
        tolerance_scale,
    );

    let mut tree_predictions = vec![f64::NAN; x.nrows() * trees.len() * prediction_len];
    predict_per_tree(model, matrix, &mut tree_predictions, job).unwrap();
    assert_all_close(&tree_predictions, &expected.concat().concat(), tolerance_scale);

    if let Outputs::Classification(class_counts) = model.outputs() {
        let to_vote = |probabilities| encode_vote(probabilities, class_counts[0]);
        let votes = Vec::from_iter(tree_predictions.chunks(prediction_len).map(to_vote));
        let expected_counts =
            votes.chunks(trees.len()).flat_map(|row| sum_predictions(prediction_len, row));
        let actual_counts = count_votes(model, matrix, None, job).unwrap();
        assert!(actual_counts.into_iter().map(f64::from).eq(expected_counts));
    }

    let mut expected_leaves = Vec::new();
    let mut expected_nodes = Vec::new();
    let mut expected_row_offsets = vec![0];
    for row in x.rows() {
        let mut tree_offset = 0;
        for tree in trees {
            let path = reference::trace_path(tree, row);
            expected_leaves.push(path[path.len() - 1] as i64);
            expected_nodes.extend(path.into_iter().map(|node| (tree_offset + node) as i64));
            tree_offset += tree.node_count();
        }
        expected_row_offsets.push(expected_nodes.len() as i64);
    }
    let mut actual_leaves = vec![-1; expected_leaves.len()];
    predict_leaves(model, matrix, &mut actual_leaves, job).unwrap();
    assert!(actual_leaves == expected_leaves);
    let paths = DecisionPaths::new(model, matrix, job).unwrap();
    let mut actual_nodes = vec![-1; paths.node_count()];
    assert!(paths.write_csr(&mut actual_nodes, job).unwrap() == expected_row_offsets);
    assert!(actual_nodes == expected_nodes);
}

fn assert_dense_matches_reference(model: &Model, x: ArrayView2<f64>) {
    assert_matches_reference(model, x, Matrix::Dense(&x));
}

fn assert_sparse_matches_reference(model: &Model, x: ArrayView2<f64>) {
    let csr_matrix = OwnedSparseMatrix::new(x, true);
    assert_matches_reference(model, x, Matrix::Sparse(&csr_matrix.view()));
}

/// Checks `x` in every dtype and memory layout.
fn assert_all_layouts_match_reference(model: &Model, x: &Array2<f64>) {
    let mut fortran_x = Array2::zeros(x.dim().f());
    fortran_x.assign(x);
    for view in [x.view(), fortran_x.view(), x.slice(s![..;-2, ..])] {
        assert_dense_matches_reference(model, view);
    }
    for f32_x in [x, &fortran_x].map(|x| x.mapv(|value| value as f32)) {
        assert_matches_reference(model, f32_x.mapv(f64::from).view(), Matrix::Dense(&f32_x.view()));
    }
    assert_sparse_matches_reference(model, x.view());
}

#[test]
fn every_input_layout_matches_reference_traversal() {
    for_random_configs(120, |config| {
        config.randomize_all();
        config.class_count = config.class_count.min(7);
        let problem = config.generate_problem();
        let model = problem.fit();
        let queries = problem.generate_queries();
        assert_all_layouts_match_reference(&model, &queries);
        // A batch without missing values has a different row layout.
        assert_all_layouts_match_reference(&model, &fill_missing_values(&queries));
    });
}

#[test]
fn vectorized_batch_matches_reference_traversal() {
    for_random_configs(80, |config| {
        config.randomize_all();
        config.class_count = config.class_count.min(7);
        let problem = config.generate_problem();
        let model = problem.fit();
        let x = repeat_rows(&problem.generate_queries(), 700);
        assert_dense_matches_reference(&model, x.view());
        assert_dense_matches_reference(&model, fill_missing_values(&x).view());
    });
}

/// Routes `batch`, and returns the pairs of tree index and leaf that each row received, in order.
fn collect_leaves(
    model: &Model,
    batch: &RowBatch,
    selection: RowSelection,
) -> Vec<Vec<(usize, usize)>> {
    let trees = model.trees();
    let mut leaves_by_row = vec![Vec::new(); batch.row_count()];
    let result =
        batch.for_each_leaf(trees, selection, &Job::inline(), |tree_index, rows, leaves| {
            for (&row, leaf) in rows.iter().zip(leaves) {
                leaves_by_row[row as usize].push((tree_index, trees[tree_index].node_index(leaf)));
            }
        });
    result.unwrap();
    leaves_by_row
}

#[test]
fn routing_matches_reference_traversal_on_every_simd_level() {
    const MASK_OFFSET: usize = 5;
    let covered_layouts = RefCell::new(BTreeSet::new());
    for_random_configs(120, |config| {
        config.randomize_all();
        config.class_count = config.class_count.min(7);
        let problem = config.generate_problem();
        let model = problem.fit();
        let rng = &mut config.create_rng(2);
        // The row count varies modulo the vector length, and a third of the batches are interleaved.
        let row_count = 1 + rng.next_below(3 * MIN_VECTORIZED_ROWS);
        let mask_len = (MASK_OFFSET + row_count).div_ceil(64);
        let generate_mask = |_| Vec::from_iter((0..mask_len).map(|_| rng.next_u64()));
        let masks = Vec::from_iter(model.trees().iter().map(generate_mask));
        let masked_selection = RowSelection::Masked { masks: &masks, row_offset: MASK_OFFSET };
        let queries = repeat_rows(&problem.generate_queries(), row_count);
        for x in [fill_missing_values(&queries), queries] {
            let trace_row = |row| {
                let paths = model.trees().iter().map(|tree| reference::trace_path(tree, row));
                Vec::from_iter(paths.map(|path| path[path.len() - 1]).enumerate())
            };
            let expected = Vec::from_iter(x.rows().into_iter().map(trace_row));
            let mut expected_masked = expected.clone();
            for (bit, leaves) in (MASK_OFFSET..).zip(&mut expected_masked) {
                leaves
                    .retain(|&(tree_index, _)| masks[tree_index][bit / 64] >> (bit % 64) & 1 == 1);
            }

            let mut batch = RowBatch::default();
            batch.load(&model, Matrix::Dense(&x.view()), 0..row_count).unwrap();
            if !batch.is_vectorized {
                let layouts = model.trees().iter().map(|tree| batch.select_layout(tree));
                covered_layouts.borrow_mut().extend(layouts);
            }
            for (level_name, simd_level) in detect_simd_levels() {
                batch.simd_level = simd_level;
                let actual = collect_leaves(&model, &batch, RowSelection::All);
                assert!(actual == expected, "all rows, {level_name}");
                let actual_masked = collect_leaves(&model, &batch, masked_selection);
                assert!(actual_masked == expected_masked, "masked rows, {level_name}");
            }
        }
    });
    let dense_layouts = [RowLayout::F32, RowLayout::F32Pair, RowLayout::NumericF64, RowLayout::F64];
    assert_eq!(covered_layouts.into_inner(), BTreeSet::from(dense_layouts));
}

#[test]
fn wide_sparse_rows_match_reference_traversal() {
    for_random_configs(4, |config| {
        config.row_count = 75;
        config.tree_count = 3;
        config.params.max_features = 20;
        config.features = vec![(FeatureKind::Sparse, 0.0); 2100];
        let problem = config.generate_problem();
        let model = problem.fit();
        let mut x = problem.x;
        x.row_mut(40).fill(f64::NAN);
        assert_sparse_matches_reference(&model, x.view());
    });
}

#[test]
fn values_adjacent_to_thresholds_match_reference_traversal() {
    for_random_configs(60, |config| {
        config.features = vec![(config.features[0].0, 0.0)];
        let model = config.generate_problem().fit();
        let tree = &model.trees()[0];
        let adjacent_values = (0..tree.node_count())
            .filter_map(|node| tree.split(node))
            .map(|split| split.rule.threshold())
            .flat_map(|threshold| [threshold.next_down(), threshold, threshold.next_up()])
            .collect();
        let extreme_values = vec![f64::MIN, -1e39, -0.0, 5e-324, 1e39, f64::MAX];
        for values in [adjacent_values, extreme_values] {
            let x = Array2::from_shape_vec((values.len(), 1), values).unwrap();
            assert_dense_matches_reference(&model, x.view());
            assert_sparse_matches_reference(&model, x.view());
        }
    });
}

#[test]
fn prediction_is_independent_of_batch_and_thread_count() {
    for_random_configs(60, |config| {
        config.randomize_all();
        let problem = config.generate_problem();
        let model = problem.fit();
        let queries = problem.generate_queries();
        let single_row_predictions = (0..queries.nrows()).flat_map(|row| {
            let row = queries.slice(s![row..=row, ..]);
            predict_to_vec(&model, Matrix::Dense(&row), &Job::inline()).unwrap()
        });
        let predict_batch = |job: &Job| predict_to_vec(&model, Matrix::Dense(&queries.view()), job);
        let batch_predictions = Job::run(3, |_| true, predict_batch).unwrap();
        assert!(batch_predictions == Vec::from_iter(single_row_predictions));
    });
}

#[test]
fn reused_batch_buffers_hold_no_stale_values() {
    for_random_configs(3, |config| {
        config.row_count = 200;
        config.tree_count = 4;
        config.class_count = 2;
        config.output_count = 1;
        config.params.max_features = 1;
        config.params.max_depth = 3;
        config.features = vec![(FeatureKind::Sparse, 0.0); 60];
        config.features[..15].fill((FeatureKind::Timestamp, 0.0));
        let model = config.generate_problem().fit();
        config.row_count = 13_000;
        let mut x = config.generate_problem().x;
        x.row_mut(6000).fill(f64::NAN);
        assert_dense_matches_reference(&model, x.view());
        assert_sparse_matches_reference(&model, x.view());
    });
}

#[test]
fn sum_aggregation_assigns_trees_to_outputs_round_robin() {
    for_random_configs(30, |config| {
        config.randomize_all();
        config.params.criterion = Criterion::SquaredError;
        config.output_count = 1;
        config.tree_count = 6;
        let problem = config.generate_problem();
        let baseline = [0.5, -2.0, 7.0];
        let trees = problem.fit().trees().to_vec();
        let model = Model::new(trees, Aggregation::Sum(baseline.into())).unwrap();
        let x = problem.generate_queries();
        let sum_rounds = |by_tree: Vec<Vec<f64>>| {
            [0, 1, 2].map(|output| baseline[output] + by_tree[output][0] + by_tree[output + 3][0])
        };
        let expected =
            Vec::from_iter(predict_reference(&model, x.view()).into_iter().flat_map(sum_rounds));
        let actual = predict_to_vec(&model, Matrix::Dense(&x.view()), &Job::inline()).unwrap();
        assert_all_close(&actual, &expected, 1.0);
    });
}

#[test]
fn oob_sums_include_only_trees_that_did_not_sample_the_row() {
    for_random_configs(60, |config| {
        config.randomize_all();
        config.tree_count = 20;
        config.bootstrap = true;
        let problem = config.generate_problem();
        let model = problem.fit();
        let sampler = problem.create_sampler();
        let x = problem.x.view();
        let tree_keys = model.trees().iter().map(|tree| tree.header().key);
        let draw_counts = Vec::from_iter(tree_keys.map(|key| sampler.draw_counts_inline(key)));
        let is_hard_voting = config.params.criterion.is_classification()
            && !model.trees()[0].header().splits_missing_fractionally;
        let mut expected_tree_counts = Vec::new();
        let mut expected_sums = Vec::new();
        for (row, tree_predictions) in predict_reference(&model, x).into_iter().enumerate() {
            let mut oob_predictions = Vec::new();
            for (prediction, tree_draw_counts) in tree_predictions.into_iter().zip(&draw_counts) {
                if tree_draw_counts[row] > 0 {
                    continue;
                }
                if is_hard_voting {
                    oob_predictions.push(encode_vote(&prediction, config.class_count));
                } else {
                    oob_predictions.push(prediction);
                }
            }
            expected_tree_counts.push(oob_predictions.len() as u32);
            expected_sums.extend(sum_predictions(model.prediction_len(), &oob_predictions));
        }
        let compute_oob_sums = |job: &Job| {
            let out_of_bag = OutOfBag::new(&model, &sampler, job)?;
            assert_eq!(out_of_bag.oob_tree_counts, expected_tree_counts);
            out_of_bag.sum_predictions(&model, Matrix::Dense(&x), is_hard_voting, job)
        };
        assert_all_close(&Job::run(3, |_| true, compute_oob_sums).unwrap(), &expected_sums, 1.0);
    });
}

#[test]
fn infinite_value_error_names_the_feature() {
    for_random_configs(40, |config| {
        config.randomize_all();
        let problem = config.generate_problem();
        let rng = &mut config.create_rng(2);
        let model = problem.fit();
        let mut x = problem.x;
        let row = rng.next_below(x.nrows());
        let feature = rng.next_below(x.ncols());
        x[(row, feature)] = f64::NEG_INFINITY;
        let csr_matrix = OwnedSparseMatrix::new(x.view(), true);
        for matrix in [Matrix::Dense(&x.view()), Matrix::Sparse(&csr_matrix.view())] {
            let result = predict_to_vec(&model, matrix, &Job::inline());
            assert_eq!(result, Err(Error::InfiniteValue { feature }));
        }
    });
}
