//! Stores the training targets of a forest, and predicts their conditional quantiles.

use super::distribution::{LargeNeighborhood, TargetDistribution};
use crate::ensemble::leaf_index::{LeafIndex, TreeLeafIndex};
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_filled};
use crate::model::Model;
use crate::parallel::Job;

/// The number of rows in one parallel task.
const ROWS_PER_TASK: usize = 64;
/// Bisecting a neighborhood for one quantile costs about as much as enumerating this many rows.
const BISECTION_COST: usize = 48;
/// Neighborhoods with at most this many rows are always enumerated. Larger ones can be bisected.
const MAX_SMALL_ROW_COUNT: usize = 256;

/// The training targets in each neighborhood of a forest.
pub struct LeafTargets {
    /// The targets, ascending. An index into them is a *rank*.
    sorted_targets: Vec<f64>,
    /// The weight of each rank. The largest is 1.
    weights: Vec<f64>,
    /// The training row of each rank.
    row_by_rank: Vec<u32>,
    neighborhood_size: usize,
    leaf_index: LeafIndex,
    /// For each tree, the result of [`compute_cumulative_weights`].
    cumulative_weights: Vec<Vec<f64>>,
}

impl LeafTargets {
    /// `leaves` has shape (trees, rows), and holds the leaf index of each training row.
    pub fn new(
        model: &Model,
        leaves: &[u32],
        targets: &[f64],
        weights: &[f64],
        neighborhood_size: usize,
        job: &Job,
    ) -> Result<LeafTargets> {
        let row_count = targets.len();
        ensure!(
            row_count <= u32::MAX as usize && leaves.len() == row_count * model.trees().len(),
            "there are {} stored leaf indices, expected one for each of {row_count} rows and {} trees",
            leaves.len(),
            model.trees().len()
        );
        ensure!(targets.iter().all(|y| y.is_finite()), "the stored targets are not all finite");
        ensure!(neighborhood_size >= 1, "the stored neighborhood size is 0, expected at least 1");
        crate::weights::validate_weights(weights, row_count)?;
        let max_weight = weights.iter().copied().fold(0.0, f64::max);
        let mut rows = try_collect(0..row_count as u32)?;
        rows.retain(|&row| weights[row as usize] / max_weight > 0.0);
        rows.sort_unstable_by(|&a, &b| {
            targets[a as usize].total_cmp(&targets[b as usize]).then(a.cmp(&b))
        });
        let sorted_targets = try_collect(rows.iter().map(|&row| targets[row as usize]))?;
        let weights = try_collect(rows.iter().map(|&row| weights[row as usize] / max_weight))?;
        let leaf_index = LeafIndex::new(model, leaves, &rows, neighborhood_size, job)?;
        let cumulative_weights =
            job.map(leaf_index.trees(), |tree| compute_cumulative_weights(tree, &weights))?;
        Ok(LeafTargets {
            sorted_targets,
            weights,
            row_by_rank: rows,
            neighborhood_size,
            leaf_index,
            cumulative_weights,
        })
    }

    /// Fills `output`, of shape (rows, quantiles). `leaves` has shape (rows, trees), and a negative
    /// entry excludes that tree for that row. For out-of-bag estimates, `training_rows` has each
    /// row's index in the training data, and the row is excluded from its own small neighborhoods.
    pub fn predict_quantiles(
        &self,
        leaves: &[i64],
        quantiles: &[f64],
        training_rows: Option<&[u32]>,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let tree_count = self.leaf_index.trees().len();
        ensure!(!quantiles.is_empty(), "quantiles is empty");
        ensure!(
            output.len() * tree_count == leaves.len() * quantiles.len(),
            "the output must have one entry per row and quantile"
        );
        ensure!(
            training_rows.is_none_or(|rows| rows.len() * tree_count == leaves.len()),
            "training_rows must have one entry per row of leaves"
        );
        let max_enumerated_count = MAX_SMALL_ROW_COUNT.max(BISECTION_COST * quantiles.len());
        let batches = leaves
            .chunks(ROWS_PER_TASK * tree_count)
            .zip(output.chunks_mut(ROWS_PER_TASK * quantiles.len()));
        job.map_with(
            batches.enumerate(),
            TargetDistribution::default,
            |distribution, (batch, (leaves, output))| {
                if distribution.weights.is_empty() {
                    distribution.weights = try_filled(0.0, self.sorted_targets.len())?;
                }
                let rows = leaves.chunks(tree_count).zip(output.chunks_mut(quantiles.len()));
                for ((leaves, output), index) in rows.zip(batch * ROWS_PER_TASK..) {
                    let excluded_row = training_rows.map(|rows| rows[index]);
                    self.build_distribution(
                        leaves,
                        excluded_row,
                        max_enumerated_count,
                        distribution,
                        job,
                    )?;
                    for (value, &quantile) in output.iter_mut().zip(quantiles) {
                        job.check_cancelled()?;
                        *value = self.sorted_targets[distribution.find_quantile(quantile) as usize];
                    }
                }
                Ok(())
            },
        )?;
        Ok(())
    }

    /// Fills `distribution` from one row's neighborhood in each tree.
    fn build_distribution<'a>(
        &'a self,
        leaves: &[i64],
        excluded_row: Option<u32>,
        max_enumerated_count: usize,
        distribution: &mut TargetDistribution<'a>,
        job: &Job,
    ) -> Result<()> {
        distribution.support.clear();
        distribution.large_neighborhoods.clear();
        // Finding all neighborhoods first lets their cache misses overlap.
        let mut small_neighborhoods = Vec::with_capacity(leaves.len());
        let trees = self.leaf_index.trees();
        for (tree_index, &leaf) in leaves.iter().enumerate().filter(|(_, leaf)| **leaf >= 0) {
            let tree = &trees[tree_index];
            ensure!((leaf as usize) < tree.node_count(), "the leaf index {leaf} is out of range");
            let range = tree.get_range(leaf as usize);
            let ranks = &tree.ranks()[range.clone()];
            if ranks.len() <= max_enumerated_count {
                ranks.first().into_iter().for_each(crate::simd::prefetch);
                small_neighborhoods.push(ranks);
                continue;
            }
            let mut neighborhood = LargeNeighborhood {
                ranks,
                cumulative_weights: self.cumulative_weights[tree_index]
                    .get(range)
                    .unwrap_or_default(),
                scale: 0.0,
                start: 0,
                end: 0,
                midpoint: 0,
            };
            neighborhood.scale =
                self.get_tree_weight(ranks.len()) / neighborhood.get_prefix_weight(ranks.len());
            distribution.large_neighborhoods.push(neighborhood);
        }
        for ranks in small_neighborhoods {
            job.check_cancelled()?;
            self.add_leaf_weights(ranks, excluded_row, distribution);
        }
        // After a warm start on other rows, all of a row's neighborhoods can be empty.
        if distribution.support.is_empty() && distribution.large_neighborhoods.is_empty() {
            self.add_leaf_weights(trees[0].ranks(), None, distribution);
        }
        distribution.accumulate_weights();
        Ok(())
    }

    /// The total weight of a neighborhood. One that is smaller than `neighborhood_size` has less than 1, so
    /// that a few rows which a split isolated do not dominate the distribution.
    fn get_tree_weight(&self, row_count: usize) -> f64 {
        row_count.min(self.neighborhood_size) as f64 / self.neighborhood_size as f64
    }

    #[inline]
    fn add_leaf_weights(
        &self,
        ranks: &[u32],
        excluded_row: Option<u32>,
        distribution: &mut TargetDistribution,
    ) {
        let is_included =
            |&&rank: &&u32| excluded_row.is_none_or(|row| self.row_by_rank[rank as usize] != row);
        let ranks = ranks.iter().filter(is_included);
        let total: f64 = ranks.clone().map(|&rank| self.weights[rank as usize]).sum();
        let divisor = total / self.get_tree_weight(ranks.clone().count());
        for &rank in ranks {
            let weight = &mut distribution.weights[rank as usize];
            if *weight == 0.0 {
                distribution.support.push(rank);
            }
            *weight += self.weights[rank as usize] / divisor;
        }
    }
}

/// Returns the cumulative weight of each of `tree.ranks()` within its neighborhood. The result is
/// empty if all `weights` are equal or no neighborhood is ever bisected.
fn compute_cumulative_weights(tree: &TreeLeafIndex, weights: &[f64]) -> Result<Vec<f64>> {
    let mut large_ranges = (0..tree.node_count())
        .map(|node| tree.get_range(node))
        .filter(|range| range.len() > MAX_SMALL_ROW_COUNT)
        .peekable();
    if weights.iter().all(|&weight| weight == 1.0) || large_ranges.peek().is_none() {
        return Ok(Vec::new());
    }
    let mut cumulative_weights = try_filled(0.0, tree.ranks().len())?;
    for range in large_ranges {
        // The nodes of a neighborhood share its range. Weights are positive.
        if cumulative_weights[range.start] > 0.0 {
            continue;
        }
        let mut sum = 0.0;
        for offset in range {
            sum += weights[tree.ranks()[offset] as usize];
            cumulative_weights[offset] = sum;
        }
    }
    Ok(cumulative_weights)
}
