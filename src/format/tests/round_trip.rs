//! Encoding and decoding preserves a model.

use std::sync::Arc;

use super::bounded_load::load_and_exercise;
use crate::data::{MAX_CLASSES, MAX_FEATURES, Matrix};
use crate::format::{from_bytes, to_bytes};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::predict::predict;
use crate::rng::RngKey;
use crate::testing::{collect_node_values, for_random_configs, serialize_model};
use crate::tree::{
    Criterion, LeafValue, NodeRecord, Outputs, Split, SplitRule, TreeHeader, TreeWriter,
};

#[test]
fn round_trip_preserves_trees_and_predictions() {
    for_random_configs(500, |config| {
        let job = &Job::inline();
        let model = config.fit_random_model();
        let bytes = serialize_model(&model);
        let decoded_model = from_bytes(&bytes, job).unwrap();
        assert!(serialize_model(&decoded_model) == bytes);
        assert_eq!(decoded_model.aggregation(), model.aggregation());
        for (expected, actual) in model.trees().iter().zip(decoded_model.trees()) {
            assert_eq!(actual.header(), expected.header());
            assert!(actual.compute_records() == expected.compute_records());
            assert!(collect_node_values(actual) == collect_node_values(expected));
            assert!(
                (0..expected.node_count()).all(|node| actual.split(node) == expected.split(node))
            );
        }
        let queries = config.generate_problem().generate_queries();
        let predict_bits = |model: &Model| {
            let mut predictions = vec![0.0; queries.nrows() * model.prediction_len()];
            predict(model, Matrix::Dense(&queries.view()), &mut predictions, job).unwrap();
            Vec::from_iter(predictions.into_iter().map(f64::to_bits))
        };
        assert!(predict_bits(&decoded_model) == predict_bits(&model));
        assert!(load_and_exercise(&bytes));
    });
}

#[test]
fn round_trip_is_independent_of_thread_count() {
    for_random_configs(20, |config| {
        let expected = serialize_model(&config.fit_random_model());
        let actual = Job::run(3, |_| true, |job| to_bytes(&from_bytes(&expected, job)?, job));
        assert!(actual.unwrap() == expected);
    });
}

#[test]
fn extreme_depth_and_feature_count_use_bounded_stack_and_memory() {
    const DEPTH: u32 = 50_000;
    for (feature_count, is_right_deep) in [(1, false), (1, true), (MAX_FEATURES, false)] {
        let mut writer = TreeWriter::new(TreeHeader {
            key: RngKey(0),
            feature_count,
            outputs: Outputs::Classification(vec![MAX_CLASSES]),
            criterion: Criterion::Gini,
            splits_missing_fractionally: true,
            stores_internal_nodes: false,
            weight_unit: 1.0,
            target_unit: 1.0,
        });
        let rule = SplitRule::Categories {
            non_default_categories: vec![0, u32::MAX - 1],
            default_categories: vec![1],
        };
        let split = Split { feature: feature_count - 1, rule, missing_right: is_right_deep };
        let record = NodeRecord { row_count: u32::MAX, weight: 1.0, impurity: 0.0 };
        for depth in 0..DEPTH {
            writer.write_split(&split, None);
            if is_right_deep {
                writer.write_leaf(record, LeafValue::Class(depth % 3));
            }
        }
        while !writer.is_complete() {
            writer.write_leaf(record, LeafValue::Class(MAX_CLASSES as u32 - 1));
        }
        let model = Model::new(vec![Arc::new(writer.finish())], Aggregation::Mean).unwrap();
        assert_eq!(model.trees()[0].depth(), DEPTH as usize);
        assert!(load_and_exercise(&serialize_model(&model)));
    }
}
