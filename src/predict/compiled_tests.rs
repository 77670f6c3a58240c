//! Compares the compiled forms of random trees with the reference traversal.

use std::sync::Arc;

use fearless_simd::Level;
use ndarray::Array2;

use super::aggregate::{predict_by_row, predict_parallel_over_trees, predict_with_method};
use super::method::Method;
use super::predict_classes;
use super::tiled_prediction::TiledModel;
use crate::compiled::{BitslicedTrees, FlatTrees};
use crate::data::Matrix;
use crate::error::Error;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::{Rng, RngKey};
use crate::simd::detect_simd_levels;
use crate::testing::{OwnedSparseMatrix, choose_random, reference};
use crate::tree::{
    Criterion, LeafValue, NodeRecord, Outputs, Split, SplitRule, Tree, TreeHeader, TreeWriter,
};

const EDGE_VALUES: [f64; 10] =
    [-0.0, 0.0, 1e-60, -1.5, 0.1, 2.0, 1e300, -1e300, f64::INFINITY, f64::NEG_INFINITY];
/// Feature 0 has few thresholds, feature 1 has many, and feature 2 may be categorical.
const FEATURE_COUNT: usize = 3;
const CATEGORY_COUNT: usize = 150;

#[derive(Debug)]
struct CaseConfig {
    outputs: Outputs,
    max_splits: usize,
    has_f64_thresholds: bool,
    has_categories: bool,
    has_missing: bool,
    has_pure_leaves: bool,
}

fn generate_value(rng: &mut Rng, feature: usize) -> f64 {
    match feature {
        0 => choose_random(rng, &EDGE_VALUES),
        1 => (rng.next_below(600) as f64 - 300.0) / 7.0,
        _ => rng.next_below(CATEGORY_COUNT + 10) as f64,
    }
}

fn generate_split(rng: &mut Rng, config: &CaseConfig) -> Split {
    let feature = rng.next_below(FEATURE_COUNT);
    let threshold = generate_value(rng, feature);
    let rule = if feature == 2 && config.has_categories {
        let category_count = choose_random(rng, &[20, CATEGORY_COUNT as u32]);
        let non_default_categories =
            (0..category_count).filter(|_| rng.next_below(3) == 0).collect();
        SplitRule::Categories { non_default_categories, default_categories: Vec::new() }
    } else if config.has_f64_thresholds && rng.next_below(2) == 0 {
        SplitRule::ThresholdF64(threshold)
    } else {
        SplitRule::ThresholdF32(threshold as f32)
    };
    Split { feature, rule, missing_right: rng.next_below(2) == 0 }
}

fn write_subtree(writer: &mut TreeWriter, rng: &mut Rng, config: &CaseConfig, split_count: usize) {
    if split_count > 0 {
        writer.write_split(&generate_split(rng, config), None);
        let left_count = rng.next_below(split_count);
        write_subtree(writer, rng, config, left_count);
        return write_subtree(writer, rng, config, split_count - 1 - left_count);
    }
    let prediction_len = config.outputs.prediction_len();
    let values = Vec::from_iter((0..prediction_len).map(|_| rng.next_f64()));
    let probabilities = Vec::from_iter((0..).zip(values.iter().copied()));
    let value = match config.outputs {
        Outputs::Regression(_) => LeafValue::Regression(&values),
        _ if config.has_pure_leaves => LeafValue::Class(rng.next_below(prediction_len) as u32),
        _ => LeafValue::Probabilities(&probabilities[rng.next_below(2)..]),
    };
    writer.write_leaf(NodeRecord::default(), value);
}

fn create_writer(outputs: &Outputs) -> TreeWriter {
    let is_regression = matches!(outputs, Outputs::Regression(_));
    TreeWriter::new(TreeHeader {
        key: RngKey(0),
        feature_count: FEATURE_COUNT,
        outputs: outputs.clone(),
        criterion: if is_regression { Criterion::SquaredError } else { Criterion::Gini },
        splits_missing_fractionally: false,
        stores_internal_nodes: false,
        weight_unit: 1.0,
        target_unit: 1.0,
    })
}

fn generate_tree(rng: &mut Rng, config: &CaseConfig) -> Arc<Tree> {
    let mut writer = create_writer(&config.outputs);
    let split_count = rng.next_below(config.max_splits + 1);
    write_subtree(&mut writer, rng, config, split_count);
    Arc::new(writer.finish())
}

/// A random model, rows at and next to its thresholds, and their reference predictions.
struct TestCase {
    config: CaseConfig,
    model: Model,
    x: Array2<f64>,
    expected: Vec<f64>,
}

fn generate_case(seed: u64, outputs: Outputs) -> TestCase {
    let rng = &mut RngKey(seed).to_rng();
    let config = CaseConfig {
        outputs,
        max_splits: choose_random(rng, &[2, 12, 60, 700]),
        has_f64_thresholds: rng.next_below(3) == 0,
        has_categories: rng.next_below(3) == 0,
        has_missing: rng.next_below(2) == 0,
        has_pure_leaves: rng.next_below(2) == 0,
    };
    let tree_count = choose_random(rng, &[2, 18]);
    let trees = Vec::from_iter((0..tree_count).map(|_| generate_tree(rng, &config)));
    let aggregation = match rng.next_below(3) {
        0 if config.outputs == Outputs::Regression(1) => Aggregation::Sum(vec![0.5, -2.0]),
        1 if config.outputs == Outputs::Regression(1) => Aggregation::Sum(vec![7.0]),
        _ => Aggregation::Mean,
    };
    let model = Model::new(trees, aggregation).unwrap();
    let max_value = choose_random(rng, &[1e30, f64::MAX]);
    let row_count = choose_random(rng, &[1, 37, 256, 300]);
    let x = Array2::from_shape_fn((row_count, FEATURE_COUNT), |(_, feature)| {
        let value = generate_value(rng, feature);
        let value = match rng.next_below(8) {
            0 if config.has_missing => f64::NAN,
            1 if feature != 2 => value.next_up(),
            _ => value,
        };
        value.clamp(-max_value, max_value)
    });
    let mut expected = model.baseline().repeat(row_count);
    for (row, sums) in x.rows().into_iter().zip(expected.chunks_mut(model.prediction_len())) {
        for (tree_index, tree) in model.trees().iter().enumerate() {
            let leaf = reference::trace_path(tree, row).pop().unwrap();
            tree.leaf_value(leaf).add_to(&mut sums[model.prediction_range(tree_index)], 1.0);
        }
        sums.iter_mut().for_each(|sum| *sum /= model.divisor());
    }
    TestCase { config, model, x, expected }
}

impl TestCase {
    fn assert_predicts(&self, label: &str, predict: impl Fn(&mut [f64]) -> Result<(), Error>) {
        let mut actual = vec![f64::NAN; self.expected.len()];
        predict(&mut actual).unwrap();
        assert!(actual == self.expected, "{label}: {:?}", self.config);
    }
}

#[test]
fn flat_trees_match_reference_traversal() {
    for seed in 0..40 {
        let case = generate_case(seed, Outputs::Regression(1));
        let Some(flat_trees) = FlatTrees::compile_trees(case.model.trees()).unwrap() else {
            assert_eq!(case.config.max_splits, 700);
            continue;
        };
        case.assert_predicts("flat", |output| {
            predict_by_row(&case.model, &flat_trees, Matrix::Dense(&case.x.view()), output)
        });
    }
}

#[test]
fn bitsliced_trees_match_reference_traversal_on_every_simd_level() {
    let job = &Job::inline();
    let all_outputs = [
        Outputs::Regression(1),
        Outputs::Regression(1),
        Outputs::Regression(3),
        Outputs::Classification(vec![2]),
        Outputs::Classification(vec![7]),
    ];
    for (seed, outputs) in (0..50).zip(all_outputs.into_iter().cycle()) {
        let case = generate_case(seed, outputs);
        let model = &case.model;
        let view = case.x.view();
        let matrix = Matrix::Dense(&view);
        let csr_matrix = OwnedSparseMatrix::new(view, true);
        // Whole trees, and tops with traversals below them.
        for top_divisor in [None, Some(4)] {
            let compile = |job: &Job| BitslicedTrees::compile_tops(model.trees(), top_divisor, job);
            let thread_count = 1 + seed as usize % 3;
            let compiled = &Job::run(thread_count, |_| true, compile).unwrap().unwrap();
            for (level_name, simd_level) in detect_simd_levels() {
                let tiled_model = TiledModel { model, compiled, simd_level };
                case.assert_predicts(level_name, |output| tiled_model.predict(matrix, output, job));
            }
            let tiled_model = TiledModel { model, compiled, simd_level: detect_simd_levels()[0].1 };
            case.assert_predicts("sparse", |output| {
                tiled_model.predict(Matrix::Sparse(&csr_matrix.view()), output, job)
            });
            // Trees with dense values are always divided by rows.
            let tiled_model = compiled.dense_width().is_none().then_some(tiled_model);
            case.assert_predicts("parallel over trees", |output| {
                predict_parallel_over_trees(model, tiled_model, matrix, output, job)
            });
        }
    }
}

#[test]
fn bitsliced_trees_read_f32_rows_like_f64_rows_and_reject_infinity() {
    let job = &Job::inline();
    for seed in 0..20 {
        let TestCase { model, x, mut expected, .. } = generate_case(seed, Outputs::Regression(1));
        let compiled = &BitslicedTrees::compile_tops(model.trees(), None, job).unwrap().unwrap();
        let tiled_model = TiledModel { model: &model, compiled, simd_level: Level::new() };
        let mut x_f32 = x.mapv(|value| value.clamp(-1e30, 1e30) as f32);
        let mut x_f64 = x_f32.mapv(f64::from);
        let mut actual = vec![f64::NAN; expected.len()];
        let matrix = Matrix::Dense(&x_f64.view());
        predict_with_method(&model, Method::Traversal, matrix, &mut expected, job).unwrap();
        // Only the row-major array is indexed without a copy.
        let transposed = x_f32.t().as_standard_layout().into_owned();
        for view in [x_f32.view(), transposed.t()] {
            actual.fill(f64::NAN);
            tiled_model.predict(Matrix::Dense(&view), &mut actual, job).unwrap();
            assert_eq!(actual, expected, "seed={seed}");
        }

        let index = (x.nrows() - 1, FEATURE_COUNT - 1);
        (x_f32[index], x_f64[index]) = (f32::INFINITY, f64::NEG_INFINITY);
        for matrix in [Matrix::Dense(&x_f32.view()), Matrix::Dense(&x_f64.view())] {
            let result = tiled_model.predict(matrix, &mut actual, job);
            assert_eq!(result, Err(Error::InfiniteValue { feature: index.1 }));
        }
    }
}

/// Asserts that each way to predict classes returns the first maximum of each row of `expected`.
fn assert_predicts_top_classes(model: &Model, x: &Array2<f64>, expected: &[f64]) {
    let job = &Job::inline();
    let view = x.view();
    let find_first_maximum = |row: &[f64]| {
        row.iter().position(|value| row.iter().all(|other| value >= other)).unwrap() as i64
    };
    let expected = Vec::from_iter(expected.chunks(model.prediction_len()).map(find_first_maximum));
    let mut actual = vec![-1; expected.len()];
    predict_classes(model, Matrix::Dense(&view), &mut actual, job).unwrap();
    assert_eq!(actual, expected);
    for top_divisor in [None, Some(4)] {
        let compiled = BitslicedTrees::compile_tops(model.trees(), top_divisor, job);
        let compiled = &compiled.unwrap().unwrap();
        let tiled_model = TiledModel { model, compiled, simd_level: Level::new() };
        actual.fill(-1);
        tiled_model.predict_classes(Matrix::Dense(&view), &mut actual, job).unwrap();
        assert_eq!(actual, expected, "top_divisor={top_divisor:?}");
    }
}

#[test]
fn predicted_classes_are_first_maxima_of_reference_probabilities() {
    for (seed, class_count) in (0..60).zip([2, 2, 3, 9, 21].into_iter().cycle()) {
        let case = generate_case(seed, Outputs::Classification(vec![class_count]));
        assert_predicts_top_classes(&case.model, &case.x, &case.expected);
    }
}

#[test]
fn late_trees_can_change_the_predicted_class() {
    const CLASS_COUNT: usize = 9;
    let create_leaf = |class: u32, probability: f64| {
        let mut writer = create_writer(&Outputs::Classification(vec![CLASS_COUNT]));
        writer.write_leaf(NodeRecord::default(), LeafValue::Probabilities(&[(class, probability)]));
        Arc::new(writer.finish())
    };
    let x = Array2::zeros((20, FEATURE_COUNT));
    // Class 1 leads after each tree but the last. That one ties it, or is outside `[0, 1]`.
    for (leader_count, last_probability) in [(7, 1.0), (13, 20.0)] {
        let mut trees = vec![create_leaf(1, 1.0); leader_count];
        trees.resize(13, create_leaf(0, 1.0));
        trees.push(create_leaf(0, last_probability));
        let model = Model::new(trees, Aggregation::Mean).unwrap();
        let mut expected = [0.0; CLASS_COUNT];
        expected[0] = 1.0;
        assert_predicts_top_classes(&model, &x, &expected.repeat(x.nrows()));
    }
}
