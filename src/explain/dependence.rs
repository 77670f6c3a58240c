//! Partial dependence by weighted traversal (Friedman 2001).

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_reserve, try_with_capacity, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Tree;

/// A maximal connected set of nodes whose inner splits test no grid feature. All grid points that
/// enter it are distributed over its leaves in the same proportions.
struct Region {
    root: usize,
    /// The index of each grid point that reaches `root`, and the fraction of it that does.
    points: Vec<(usize, f64)>,
}

/// The model's mean prediction with `features` set to each row of `grid`. At a split on any other
/// feature, a grid point is divided between the children in proportion to their training weights.
pub fn compute_partial_dependence(
    model: &Model,
    features: &[usize],
    grid: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    ensure!(
        !features.is_empty() && grid.len().is_multiple_of(features.len()),
        "grid has {} values, expected a multiple of the {} features, and at least one feature",
        grid.len(),
        features.len()
    );
    let point_count = grid.len() / features.len();
    let baseline = model.baseline();
    let initial_sums =
        (0..point_count * baseline.len()).map(|index| baseline[index % baseline.len()]);
    let mut sums = try_collect(initial_sums)?;
    let evaluate_tree = |(): &mut (), (tree_index, tree): (usize, &Arc<Tree>)| {
        let means = compute_tree_dependence(tree, features, grid, job)?;
        Ok((model.prediction_range(tree_index), means))
    };
    let add_tree_means = |(prediction_range, means): (Range<usize>, Vec<f64>)| {
        let means_by_point = means.chunks(model.outputs().prediction_len());
        for (point_sums, point_means) in sums.chunks_mut(model.prediction_len()).zip(means_by_point)
        {
            for (sum, mean) in point_sums[prediction_range.clone()].iter_mut().zip(point_means) {
                *sum += mean;
            }
        }
    };
    job.fold_in_order(model.trees().iter().enumerate(), || (), evaluate_tree, add_tree_means)?;
    sums.iter_mut().for_each(|sum| *sum /= model.divisor());
    Ok(sums)
}

/// One tree's mean prediction at each grid point. Each [`Region`] is summed once for all points.
fn compute_tree_dependence(
    tree: &Tree,
    features: &[usize],
    grid: &[f64],
    job: &Job,
) -> Result<Vec<f64>> {
    let point_count = grid.len() / features.len();
    let prediction_len = tree.header().outputs.prediction_len();
    let left_fractions = tree.left_fractions()?;
    let mut means = try_zeroed::<f64>(point_count * prediction_len)?;
    let mut region_sums = vec![0.0; prediction_len];
    let all_points = try_collect((0..point_count).map(|point| (point, 1.0)))?;
    let mut regions = vec![Region { root: 0, points: all_points }];
    let mut node_stack = Vec::new();
    while let Some(region) = regions.pop() {
        job.check_cancelled()?;
        region_sums.fill(0.0);
        node_stack.push((region.root, 1.0));
        while let Some((node, node_fraction)) = node_stack.pop() {
            let Some(left_child) = tree.left_child(node) else {
                tree.leaf_value(node).add_to(&mut region_sums, node_fraction);
                continue;
            };
            let split_feature = tree.split_feature(node);
            let Some(axis) = features.iter().position(|&feature| feature == split_feature) else {
                node_stack.push((left_child + 1, node_fraction * (1.0 - left_fractions[node])));
                node_stack.push((left_child, node_fraction * left_fractions[node]));
                continue;
            };
            let mut children = [
                Region { root: left_child, points: try_with_capacity(region.points.len())? },
                Region { root: left_child + 1, points: try_with_capacity(region.points.len())? },
            ];
            for &(point, point_fraction) in &region.points {
                let left_fraction = tree.left_fraction(node, grid[point * features.len() + axis]);
                let child_fractions = [left_fraction, 1.0 - left_fraction];
                for (child, child_fraction) in children.iter_mut().zip(child_fractions) {
                    if child_fraction > 0.0 {
                        child.points.push((point, point_fraction * node_fraction * child_fraction));
                    }
                }
            }
            try_reserve(&mut regions, children.len())?;
            regions.extend(children.into_iter().filter(|child| !child.points.is_empty()));
        }
        for (point, point_fraction) in region.points {
            for (mean, sum) in means[point * prediction_len..].iter_mut().zip(&region_sums) {
                *mean += point_fraction * sum;
            }
        }
    }
    Ok(means)
}
