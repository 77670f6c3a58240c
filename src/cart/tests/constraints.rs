//! Stopping rules, `max_features`, `max_leaf_nodes`, monotonic constraints and pruning.

use super::support::{
    assert_node_stats_match_rows, collect_splits, compute_node_depths, predict_dense,
};
use crate::data::MissingStrategy;
use crate::parallel::Job;
use crate::testing::reference::{NodeRowsOracle, collect_rows_by_node};
use crate::testing::{
    FeatureKind, Problem, WeightKind, assert_close, choose_random, collect_node_values,
    for_random_configs, serialize_model,
};
use crate::tree::prune::{compute_pruning_path, prune_tree};
use crate::tree::{Criterion, Tree};

/// Returns the risk of each node: its impurity times its fraction of the total weight.
fn compute_node_risks(problem: &Problem, tree: &Tree) -> Vec<f64> {
    let total_weight: f64 = problem.weights.iter().sum();
    collect_rows_by_node(problem, tree)
        .iter()
        .map(|rows| NodeRowsOracle::new(problem, rows).weighted_impurity() / total_weight)
        .collect()
}

fn iter_leaves(tree: &Tree) -> impl Iterator<Item = usize> {
    (0..tree.node_count()).filter(|&node| tree.left_child(node).is_none())
}

fn sum_leaf_risks(problem: &Problem, tree: &Tree) -> f64 {
    let risks = compute_node_risks(problem, tree);
    iter_leaves(tree).map(|leaf| risks[leaf]).sum()
}

#[test]
fn trees_satisfy_stopping_rules() {
    for_random_configs(500, |config| {
        config.randomize_all();
        config.randomize_stopping_rules();
        let model = config.generate_problem().fit();
        let params = &config.params;
        for tree in model.trees() {
            let records = tree.compute_records();
            let header = tree.header();
            let compute_risk = |node: usize| {
                let impurity =
                    header.criterion.unscale_impurity(records[node].impurity, header.target_unit);
                impurity * records[node].weight / records[0].weight
            };
            assert!(compute_node_depths(tree).into_iter().all(|depth| depth <= params.max_depth));
            assert!(
                params
                    .max_leaf_nodes
                    .is_none_or(|max_leaf_count| iter_leaves(tree).count() <= max_leaf_count)
            );
            for node in 0..tree.node_count() {
                let Some(left) = tree.left_child(node) else { continue };
                assert!(records[node].row_count as usize >= params.min_samples_split);
                for child in &records[left..left + 2] {
                    assert!(child.row_count as usize >= params.min_samples_leaf);
                    let weight_fraction = child.weight / records[0].weight;
                    assert!(weight_fraction >= params.min_weight_fraction_leaf - 1e-11);
                }
                // The skip strategy assigns rows with missing values after it computes the gain.
                let gain = compute_risk(node) - compute_risk(left) - compute_risk(left + 1);
                assert!(
                    header.splits_missing_fractionally
                        || gain >= params.min_impurity_decrease - 1e-9
                );
            }
        }
    });
}

#[test]
fn feature_sampling_is_uniform_and_continues_after_constant_features() {
    for_random_configs(1, |config| {
        config.row_count = 40;
        config.tree_count = 600;
        config.weight_kind = WeightKind::None;
        config.params.max_depth = 1;
        config.params.max_features = 1;
        config.features =
            [(FeatureKind::Continuous, 0.0), (FeatureKind::Integer(1), 0.0)].repeat(3);
        let mut split_counts = [0; 6];
        for tree in config.generate_problem().fit().trees() {
            split_counts[tree.split(0).unwrap().feature] += 1;
        }
        assert!(
            split_counts.iter().step_by(2).all(|count| (160..240).contains(count)),
            "split_counts={split_counts:?}"
        );
    });
}

#[test]
fn balance_classes_gives_sampled_classes_equal_weight() {
    for_random_configs(60, |config| {
        config.randomize_all();
        config.params.monotonic_cst.clear();
        config.params.criterion = Criterion::Gini;
        config.output_count = 1;
        config.balance_classes = true;
        for tree in config.generate_problem().fit().trees() {
            let mut probabilities = collect_node_values(tree)[..config.class_count].to_vec();
            probabilities.retain(|&probability| probability > 0.0);
            probabilities.iter().for_each(|&probability| {
                assert_close(probability, 1.0 / probabilities.len() as f64, 1.0)
            });
        }
    });
}

#[test]
fn best_first_matches_depth_first_when_max_leaf_nodes_is_not_reached() {
    for_random_configs(400, |config| {
        config.randomize_all();
        config.params.max_leaf_nodes = None;
        let depth_first = serialize_model(&config.generate_problem().fit());
        config.params.max_leaf_nodes = Some(config.row_count);
        assert!(serialize_model(&config.generate_problem().fit()) == depth_first);
    });
}

#[test]
fn best_first_splits_leaves_in_descending_gain_order() {
    for_random_configs(200, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        let mut problem = config.generate_problem();
        let model = problem.fit();
        let full_tree = &model.trees()[0];
        let risks = compute_node_risks(&problem, full_tree);
        let compute_gain = |node| {
            full_tree.left_child(node).map(|left| risks[node] - risks[left] - risks[left + 1])
        };
        let max_leaf_count = 2 + config.create_rng(2).next_below(12);
        let mut frontier = vec![0];
        while frontier.len() < max_leaf_count {
            let gains = Vec::from_iter(frontier.iter().filter_map(|&node| compute_gain(node)));
            let max_gain = gains.into_iter().fold(f64::NEG_INFINITY, f64::max);
            let has_max_gain =
                |&node: &usize| compute_gain(node).is_some_and(|gain| gain >= max_gain - 1e-12);
            let Some(oldest_index) = frontier.iter().position(has_max_gain) else { break };
            let left = full_tree.left_child(frontier.remove(oldest_index)).unwrap();
            frontier.extend([left, left + 1]);
        }
        problem.config.params.max_leaf_nodes = Some(max_leaf_count);
        let model = problem.fit();
        assert_eq!(iter_leaves(&model.trees()[0]).count(), frontier.len());
        let expected = frontier.iter().map(|&node| risks[node]).sum();
        assert_close(sum_leaf_risks(&problem, &model.trees()[0]), expected, 1.0 + risks[0]);
    });
}

#[test]
fn predictions_satisfy_monotonic_constraints() {
    for_random_configs(400, |config| {
        config.randomize_all();
        config.randomize_monotonic_cst();
        let problem = config.generate_problem();
        let model = problem.fit();
        let queries = problem.generate_queries();
        let prediction_len = model.prediction_len();
        for (feature, &monotonic_sign) in config.params.monotonic_cst.iter().enumerate().take(5) {
            let mut values = Vec::from_iter(problem.x.column(feature).iter().copied().take(12));
            values.retain(|x| !x.is_nan());
            values.sort_by(f64::total_cmp);
            let predictions_by_value = Vec::from_iter(values.into_iter().map(|value| {
                let mut queries = queries.clone();
                queries.column_mut(feature).fill(value);
                predict_dense(&model, &queries)
            }));
            for [lower, higher] in predictions_by_value.array_windows() {
                let mut prediction_pairs =
                    lower.iter().zip(higher).skip(prediction_len - 1).step_by(prediction_len);
                assert!(
                    prediction_pairs
                        .all(|(low, high)| (high - low) * f64::from(monotonic_sign) >= -1e-12)
                );
            }
        }
    });
}

#[test]
fn monotonic_constraint_rejects_only_violating_splits() {
    for_random_configs(100, |config| {
        config.randomize_split_options();
        // Below the root, the value bounds also exclude some splits with the correct sign.
        config.params.max_depth = 1;
        config.features = vec![(FeatureKind::Continuous, 0.0)];
        config.output_count = 1;
        config.class_count = 2;
        let mut problem = config.generate_problem();
        let monotonic_sign = choose_random(&mut config.create_rng(2), &[-1, 1]);
        problem.y = problem.x.mapv(|x| match config.params.criterion.is_classification() {
            true => f64::from(x * f64::from(monotonic_sign) > 0.0),
            false => (x * f64::from(monotonic_sign)).exp(),
        });
        let unconstrained_splits = collect_splits(&problem.fit().trees()[0]);
        problem.config.params.monotonic_cst = vec![monotonic_sign];
        assert_eq!(collect_splits(&problem.fit().trees()[0]), unconstrained_splits);
        problem.config.params.monotonic_cst = vec![-monotonic_sign];
        if config.params.criterion != Criterion::AbsoluteError {
            assert_eq!(problem.fit().trees()[0].node_count(), 1);
        }
    });
}

/// Returns the minimum of `risk + alpha * leaf_count` over all pruned subtrees rooted at `node`.
fn compute_min_cost(tree: &Tree, risks: &[f64], alpha: f64, node: usize) -> f64 {
    let compute_child_cost = |child| compute_min_cost(tree, risks, alpha, child);
    let split_cost = tree
        .left_child(node)
        .map_or(f64::INFINITY, |left| compute_child_cost(left) + compute_child_cost(left + 1));
    split_cost.min(risks[node] + alpha)
}

#[test]
fn pruning_minimizes_cost_complexity_and_matches_pruning_path() {
    for_random_configs(100, |config| {
        config.randomize_split_options();
        config.missing_strategy = MissingStrategy::Learn;
        let problem = config.generate_problem();
        let model = problem.fit();
        let full_tree = &model.trees()[0];
        let risks = compute_node_risks(&problem, full_tree);
        let steps = compute_pruning_path(full_tree, &Job::inline()).unwrap();
        let scale = 1.0 + risks[0];
        assert!(steps.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1));
        assert_close(steps[0].1, sum_leaf_risks(&problem, full_tree), scale);
        assert_close(steps[steps.len() - 1].1, risks[0], scale);
        for &(alpha, _) in steps.iter().rev().step_by(steps.len().div_ceil(5)) {
            let pruned = prune_tree(full_tree, alpha, &Job::inline()).unwrap();
            let risk = sum_leaf_risks(&problem, &pruned);
            let leaf_count = iter_leaves(&pruned).count();
            assert_close(
                risk + alpha * leaf_count as f64,
                compute_min_cost(full_tree, &risks, alpha, 0),
                scale,
            );
            assert_close(risk, steps.iter().rfind(|step| step.0 <= alpha).unwrap().1, scale);
            assert_node_stats_match_rows(&problem, &pruned);
        }
    });
}

#[test]
fn pruning_keeps_splits_whose_gain_overflows_f64() {
    for_random_configs(20, |config| {
        config.params.criterion = Criterion::SquaredError;
        config.has_continuous_targets = true;
        let mut problem = config.generate_problem();
        problem.y *= 1e200;
        let unpruned_splits = collect_splits(&problem.fit().trees()[0]);
        problem.config.params.ccp_alpha = 1.0;
        assert!(collect_splits(&problem.fit().trees()[0]) == unpruned_splits);
    });
}
