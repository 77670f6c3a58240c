//! The three missing value strategies.

use super::support::predict_dense;
use crate::data::MissingStrategy;
use crate::testing::reference::{
    NodeRowsOracle, collect_rows_by_node, compute_weighted_median, find_min_split_impurity,
    goes_right,
};
use crate::testing::{FeatureKind, Problem, assert_close, choose_random, for_random_configs};

#[test]
fn missing_values_default_to_child_with_larger_weight() {
    for_random_configs(200, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        let problem = config.generate_problem();
        let model = problem.fit();
        let tree = &model.trees()[0];
        let rows_by_node = collect_rows_by_node(&problem, tree);
        for (node, rows) in rows_by_node.iter().enumerate() {
            let (Some(split), Some(left)) = (tree.split(node), tree.left_child(node)) else {
                continue;
            };
            if rows.iter().all(|&row| !problem.x[(row, split.feature)].is_nan()) {
                let compute_weight =
                    |child: usize| NodeRowsOracle::new(&problem, &rows_by_node[child]).weight();
                assert_eq!(split.missing_right, compute_weight(left) <= compute_weight(left + 1));
            }
        }
    });
}

/// Returns the weighted median of a numeric feature, or the lowest mode of a categorical one.
fn compute_imputed_value(problem: &Problem, feature: usize) -> f64 {
    let rows = problem.nonzero_weight_rows().into_iter();
    let mut pairs =
        Vec::from_iter(rows.map(|row| (problem.x[(row, feature)], problem.weights[row])));
    pairs.retain(|(value, _)| !value.is_nan());
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_categorical = matches!(problem.config.features[feature].0, FeatureKind::Categorical(_));
    if !pairs.is_empty() && !is_categorical {
        return compute_weighted_median(&pairs);
    }
    let mut mode = f64::NAN;
    let mut mode_weight = 0.0;
    for category_pairs in pairs.chunk_by(|a, b| a.0 == b.0) {
        let category_weight: f64 = category_pairs.iter().map(|(_, weight)| weight).sum();
        if category_weight > mode_weight {
            mode = category_pairs[0].0;
            mode_weight = category_weight;
        }
    }
    mode
}

#[test]
fn impute_strategy_matches_median_or_mode_imputation() {
    for_random_configs(300, |config| {
        config.randomize_all();
        config.missing_strategy = MissingStrategy::Impute;
        let problem = config.generate_problem();
        let mut imputed_problem = problem.clone();
        let mut queries = problem.generate_queries();
        for feature in 0..problem.x.ncols() {
            let imputed_value = compute_imputed_value(&problem, feature);
            for matrix in [&mut imputed_problem.x, &mut queries] {
                matrix
                    .column_mut(feature)
                    .mapv_inplace(|x| if x.is_nan() { imputed_value } else { x });
            }
        }
        let expected = predict_dense(&imputed_problem.fit(), &queries);
        assert!(predict_dense(&problem.fit(), &problem.generate_queries()) == expected);
    });
}

#[test]
fn skip_strategy_excludes_missing_values_from_gain() {
    for_random_configs(400, |config| {
        let rng = &mut config.create_rng(2);
        config.missing_strategy = MissingStrategy::Skip;
        config.params.max_depth = 1;
        config.params.min_samples_leaf = choose_random(rng, &[1, 3]);
        config.row_count *= choose_random(rng, &[1, 1, 1, 3]);
        config.features.iter_mut().for_each(|(_, missing_fraction)| {
            *missing_fraction = choose_random(rng, &[0.0, 0.1, 0.6])
        });
        let problem = config.generate_problem();
        let collect_present_rows = |feature: usize| {
            let rows = problem.nonzero_weight_rows().into_iter();
            Vec::from_iter(rows.filter(|&row| !problem.x[(row, feature)].is_nan()))
        };
        let compute_impurity =
            |rows: &[usize]| NodeRowsOracle::new(&problem, rows).weighted_impurity();
        let mut max_gain = f64::NEG_INFINITY;
        for feature in 0..problem.x.ncols() {
            let rows = collect_present_rows(feature);
            if !rows.is_empty() {
                let gain = compute_impurity(&rows)
                    - find_min_split_impurity(&problem, &rows, feature, 0.0);
                max_gain = max_gain.max(gain);
            }
        }
        let root_impurity = compute_impurity(&problem.nonzero_weight_rows());
        let Some(split) = problem.fit().trees()[0].split(0) else {
            return assert!(max_gain == f64::NEG_INFINITY || root_impurity < 1e-9);
        };
        let rows = collect_present_rows(split.feature);
        let (right, left): (Vec<_>, Vec<_>) =
            rows.iter().partition(|&&row| goes_right(&split, problem.x[(row, split.feature)]));
        let scale = root_impurity + problem.weights.iter().sum::<f64>();
        assert_close(
            compute_impurity(&rows) - compute_impurity(&left) - compute_impurity(&right),
            max_gain,
            scale,
        );
    });
}

#[test]
fn skip_strategy_preserves_total_weight_and_defaults_to_larger_child() {
    for_random_configs(300, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Skip;
        config.features.iter_mut().for_each(|(_, missing_fraction)| *missing_fraction = 0.3);
        let problem = config.generate_problem();
        let model = problem.fit();
        let tree = &model.trees()[0];
        let total_weight = problem.weights.iter().sum();
        let records = tree.compute_records();
        let weights = tree.node_weights();
        assert_eq!(records[0].row_count as usize, problem.nonzero_weight_rows().len());
        assert_close(weights[0] * tree.header().weight_unit, total_weight, total_weight);
        for node in 0..tree.node_count() {
            let (Some(split), Some(left)) = (tree.split(node), tree.left_child(node)) else {
                continue;
            };
            assert_eq!(split.missing_right, weights[left] <= weights[left + 1]);
        }
    });
}
