//! Feature importance as the mean decrease in impurity.

use super::variance_decrease::visit_variance_decreases;
use crate::error::Result;
use crate::memory::{try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Tree;

/// An impurity decrease that is attributed to a feature.
struct FeatureGain {
    feature: usize,
    gain: f64,
}

/// Each feature's fraction of a tree's impurity decrease, averaged over the trees whose total
/// decrease is positive.
pub fn compute_impurity_importances(model: &Model, job: &Job) -> Result<Vec<f64>> {
    sum_gains(model, job, |_, gains| gains.iter().map(|entry| entry.gain).sum())
}

/// Each feature's fraction of the decrease in mean squared error, summed over all regression trees.
pub fn compute_pooled_importances(model: &Model, job: &Job) -> Result<Vec<f64>> {
    let max_unit = model.trees().iter().map(|tree| tree.header().target_unit).fold(0.0, f64::max);
    sum_gains(model, job, |tree, _| {
        tree.compute_records()[0].weight * (max_unit / tree.header().target_unit).powi(2)
    })
}

/// Sums each tree's gains over its divisor, unless that is 0, and normalizes the result.
fn sum_gains(
    model: &Model,
    job: &Job,
    compute_divisor: impl Fn(&Tree, &[FeatureGain]) -> f64 + Sync,
) -> Result<Vec<f64>> {
    let mut importances = try_zeroed::<f64>(model.feature_count())?;
    job.fold_in_order(
        model.trees(),
        || (),
        |(), tree| {
            let gains = compute_feature_gains(tree)?;
            Ok((compute_divisor(tree, &gains), gains))
        },
        |(divisor, gains)| {
            if divisor > 0.0 {
                gains.iter().for_each(|entry| importances[entry.feature] += entry.gain / divisor);
            }
        },
    )?;
    let total: f64 = importances.iter().sum();
    if total > 0.0 {
        importances.iter_mut().for_each(|importance| *importance /= total);
    }
    Ok(importances)
}

/// The impurity decreases of `tree`: one entry per feature or one per split, whichever is fewer.
fn compute_feature_gains(tree: &Tree) -> Result<Vec<FeatureGain>> {
    let feature_count = tree.header().feature_count;
    let split_count = tree.node_count() / 2;
    let is_indexed_by_feature = feature_count <= split_count;
    let mut gains = try_with_capacity(feature_count.min(split_count))?;
    if is_indexed_by_feature {
        gains.extend((0..feature_count).map(|feature| FeatureGain { feature, gain: 0.0 }));
    }
    let mut add_gain = |node: usize, gain: f64| {
        let feature = tree.split_feature(node);
        if is_indexed_by_feature {
            gains[feature].gain += gain;
        } else {
            gains.push(FeatureGain { feature, gain });
        }
    };
    if !visit_variance_decreases(tree, &mut add_gain) {
        visit_impurity_decreases(tree, add_gain);
    }
    Ok(gains)
}

/// Calls `visit` with each split of `tree` and its decrease in weighted impurity.
fn visit_impurity_decreases(tree: &Tree, mut visit: impl FnMut(usize, f64)) {
    let mut impurity_stack = Vec::new();
    tree.for_each_postorder(|node, record, _| {
        let weighted_impurity = record.weight * record.impurity;
        if tree.left_child(node).is_some()
            && let Some(right_impurity) = impurity_stack.pop()
            && let Some(left_impurity) = impurity_stack.pop()
        {
            visit(node, f64::max(weighted_impurity - left_impurity - right_impurity, 0.0));
        }
        impurity_stack.push(weighted_impurity);
    });
}
