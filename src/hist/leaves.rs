//! Computes the leaf values of a grown tree, adds them to the raw predictions, and writes the tree.

use super::context::BoostingContext;
use super::gradient_sum::GradientSum;
use super::objective::{DIVERGENCE_MESSAGE, Objective};
use super::row_shard::RowShard;
use super::split_params::SplitParams;
use crate::error::{Result, ensure};
use crate::loss::compute_quantile;
use crate::memory::{try_filled, try_with_capacity};
use crate::parallel::TaskScheduler;
use crate::rng::RngKey;
use crate::tree::{Bounds, LeafValue, NodeRecord, Split, Tree, TreeWriter};
use crate::weights::{WEIGHT_SCALE, Weighting, quantize_weight};

/// All leaves update one tile of rows at a time, so that it stays in the CPU cache. A tile has this many
/// rows per leaf, which amortizes the mispredicted end of each leaf's loop.
const TILE_ROWS_PER_LEAF: usize = 512;

pub(super) struct GrowerNode {
    pub total: GradientSum,
    pub value: f64,
    /// The penalized gain of `split`, in quantized units.
    pub gain: f64,
    /// The range of the values in its subtree.
    pub bounds: Bounds,
    /// The split and the index of the left child. The right child has the next index.
    pub split: Option<(Split, usize)>,
}

/// The rows that have yet to receive the `value` of a leaf.
struct LeafUpdate<'a> {
    value: f64,
    /// The index of the leaf, if the weights of the rows must be summed.
    weight_index: Option<usize>,
    row_ids: &'a [u32],
}

/// A tree whose splits are final. A parent precedes its children.
pub(super) struct GrownTree<'a> {
    pub nodes: Vec<GrowerNode>,
    pub context: &'a BoostingContext,
    pub objective: &'a Objective,
    /// Partitioned by the splits of `nodes`.
    pub row_shards: &'a [RowShard],
    pub split_params: &'a SplitParams<'a>,
    /// The change in the raw prediction that corresponds to a node value of 1.
    pub value_scale: f64,
}

impl GrownTree<'_> {
    /// Adds the remaining unpenalized Newton step of all rows to every leaf. Without it, the penalty
    /// on a rare class would bias its mean probability.
    pub fn add_intercept(&mut self) {
        let count_bits = self.split_params.count_bits;
        let (gradient, hessian) = count_bits.gradient_and_hessian(self.nodes[0].total);
        let leaves = self.nodes.iter().filter(|node| node.split.is_none());
        let gradient_change: f64 =
            leaves.map(|leaf| count_bits.hessian(leaf.total) * leaf.value).sum();
        let intercept = -(gradient + gradient_change) / hessian;
        let bounds = self.nodes[0].bounds;
        for node in &mut self.nodes {
            node.value = bounds.clamp(node.value + intercept);
        }
    }

    /// Applies the learning rate, adds the tree to `raw_predictions`, and returns it.
    pub fn finalize_tree(
        mut self,
        raw_predictions: &mut [f64],
        key: RngKey,
        scheduler: &TaskScheduler,
    ) -> Result<Tree> {
        if self.objective.loss.is_robust() {
            self.fit_leaf_locations(raw_predictions, scheduler)?;
            self.apply_monotonic_bounds();
        }
        for node in &mut self.nodes {
            node.value = node.value * self.value_scale * self.context.params.learning_rate;
            ensure!((node.value * self.context.target_unit).is_finite(), "{}", DIVERGENCE_MESSAGE);
        }
        let weight_sum_count = if self.is_weighted() { self.nodes.len() } else { 0 };
        let mut shard_weight_sums = self
            .row_shards
            .iter()
            .map(|_| try_filled(0, weight_sum_count))
            .collect::<Result<Vec<_>>>()?;
        let shard_predictions =
            raw_predictions.chunks_mut(self.row_shards[0].gradients.padded_row_count());
        let tasks = self.row_shards.iter().zip(shard_predictions).zip(&mut shard_weight_sums);
        scheduler.for_each_task(tasks, |((shard, predictions), weight_sums)| {
            self.add_leaf_values(shard, predictions, weight_sums)
        })?;
        self.write_tree(key, &shard_weight_sums)
    }

    fn is_weighted(&self) -> bool {
        self.objective.weighting != Weighting::Uniform
    }

    /// Adds each leaf's value to the `raw_predictions` of its rows in `shard`. If the rows are
    /// weighted, it also adds their quantized weights to the leaf's entry in `weight_sums`.
    fn add_leaf_values(
        &self,
        shard: &RowShard,
        raw_predictions: &mut [f64],
        weight_sums: &mut [u64],
    ) -> Result<()> {
        let is_weighted = self.is_weighted();
        let weights = &self.objective.weights[shard.row_offset..];
        let leaf_nodes = self.nodes.iter().enumerate().filter(|(_, node)| node.split.is_none());
        let mut leaves = try_with_capacity(self.nodes.len() + 1)?;
        for (index, &GrowerNode { value, .. }) in leaf_nodes {
            let weight_index = is_weighted.then_some(index);
            leaves.push(LeafUpdate { value, weight_index, row_ids: shard.node_row_ids(index) });
            if let row_ids @ [_, ..] = shard.out_of_bag_row_ids(index) {
                leaves.push(LeafUpdate { value, weight_index: None, row_ids });
            }
        }
        let tile_rows = TILE_ROWS_PER_LEAF * leaves.len();
        for tile_start in (0..raw_predictions.len()).step_by(tile_rows) {
            let tile_end = raw_predictions.len().min(tile_start + tile_rows);
            let predictions = &mut raw_predictions[..tile_end];
            for LeafUpdate { value, weight_index, row_ids: remaining_ids } in &mut leaves {
                let value = *value;
                let mut count = 0;
                while let Some(&row_id) = remaining_ids.get(count)
                    && let Some(prediction) = predictions.get_mut(row_id as usize)
                {
                    *prediction += value;
                    count += 1;
                }
                let (tile_ids, later_ids) = remaining_ids.split_at(count);
                *remaining_ids = later_ids;
                if let Some(index) = weight_index {
                    let get_weight = |&row_id: &u32| quantize_weight(weights[row_id as usize]);
                    weight_sums[*index] += tile_ids.iter().map(get_weight).sum::<u64>();
                }
            }
        }
        Ok(())
    }

    fn write_tree(&self, key: RngKey, shard_weight_sums: &[Vec<u64>]) -> Result<Tree> {
        let mut writer =
            TreeWriter::new(self.context.create_header(key, self.objective.weight_unit));
        let mut stack = vec![0];
        while let Some(index) = stack.pop() {
            let node = &self.nodes[index];
            if let Some((split, left)) = &node.split {
                writer.write_split(split, None);
                stack.extend([left + 1, *left]);
                continue;
            }
            let row_count = self.split_params.count_bits.row_count(node.total) as u32;
            let weight = if self.is_weighted() {
                shard_weight_sums.iter().map(|sums| sums[index]).sum::<u64>() as f64 / WEIGHT_SCALE
            } else {
                row_count.into()
            };
            writer.write_leaf(
                NodeRecord { row_count, weight, impurity: 0.0 },
                LeafValue::Regression(&[node.value * self.context.target_unit]),
            );
        }
        writer.try_finish()
    }

    /// Replaces each leaf's value by the constant that minimizes the robust loss of its residuals.
    fn fit_leaf_locations(
        &mut self,
        raw_predictions: &[f64],
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let job = scheduler.job;
        let row_shards = self.row_shards;
        let Objective { loss, y, weights, weighting, .. } = self.objective;
        scheduler.for_each_task(self.nodes.iter_mut().enumerate(), |(index, node)| {
            if node.split.is_none() {
                let row_count =
                    row_shards.iter().map(|shard| shard.node_row_ids(index).len()).sum();
                let mut residuals = try_with_capacity(row_count)?;
                for shard in row_shards {
                    residuals.extend(shard.node_row_ids(index).iter().map(|&row_id| {
                        let row = shard.row_offset + row_id as usize;
                        (y[row] - raw_predictions[row], weights[row])
                    }));
                }
                node.value = match loss.quantile() {
                    Some(quantile) => compute_quantile(&mut residuals, quantile, *weighting),
                    None => loss.compute_robust_location(&mut residuals),
                };
            }
            job.check_cancelled()
        })?;
        self.value_scale = 1.0;
        Ok(())
    }

    /// Recomputes the values of internal nodes from the leaves, and clamps all values top-down so that
    /// they satisfy the monotonic constraints.
    fn apply_monotonic_bounds(&mut self) {
        let nodes = &mut self.nodes;
        for index in (0..nodes.len()).rev() {
            if let Some((_, left)) = nodes[index].split {
                let get_hessian =
                    |node: usize| self.split_params.count_bits.hessian(nodes[node].total);
                let weigh_value = |node: usize| get_hessian(node) * nodes[node].value;
                nodes[index].value =
                    (weigh_value(left) + weigh_value(left + 1)) / get_hessian(index);
            }
        }
        for index in 0..nodes.len() {
            let bounds = nodes[index].bounds;
            nodes[index].value = bounds.clamp(nodes[index].value);
            if let Some((Split { feature, .. }, left)) = nodes[index].split {
                let midpoint = nodes[left].value.midpoint(nodes[left + 1].value);
                [nodes[left].bounds, nodes[left + 1].bounds] =
                    bounds.split_at(midpoint, self.split_params.monotonic_sign(feature));
            }
        }
    }
}
