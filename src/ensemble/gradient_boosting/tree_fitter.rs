//! Fits one tree to the negative gradient of one output.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::leaf_sums::{NodeSums, RowTerms, sum_nodes};
use super::line_search::{LeafRows, compute_newton_steps, compute_robust_steps};
use super::subsample::RowSubsets;
use crate::cart::{
    BinIndex, ShallowTreeBuilder, ShallowTreeInput, TreeBuilder, TreeParams, TreeSample, TreeShape,
};
use crate::data::{RankedFeatures, ScaledTargets, Targets};
use crate::error::{Result, ensure};
use crate::hist::objective::{DIVERGENCE_MESSAGE, Objective};
use crate::hist::step_limit::StepLimit;
use crate::memory::try_zeroed;
use crate::parallel::TaskScheduler;
use crate::rng::RngKey;
use crate::simd::store;
use crate::tree::{Criterion, LeafValue, Outputs, Tree, TreeHeader, TreeWriter};

/// The bound on scaled residuals, steps and initial predictions. Sums of their squares are finite.
pub(super) const MAX_MAGNITUDE: f64 = 1e100;

/// The inputs that all trees of a round share.
pub(super) struct RoundContext<'a> {
    pub features: &'a RankedFeatures,
    /// `None` if the shallow kernel does not apply.
    pub bin_index: Option<&'a BinIndex>,
    pub params: &'a TreeParams,
    pub objective: &'a Objective,
    pub subsets: &'a RowSubsets,
    /// Indexed by output. Empty if the loss needs none.
    pub step_limits: &'a [StepLimit],
    pub learning_rate: f64,
    /// The divisor of the targets and the raw predictions.
    pub target_unit: f64,
    pub simd_level: Level,
}

/// One output, to which a tree is added.
pub(super) struct Output<'a> {
    pub index: usize,
    pub raw_predictions: &'a mut [f64],
    pub tree_key: RngKey,
}

/// The scratch space for fitting trees on a fixed number of threads.
pub(super) struct TreeFitter {
    general_builder: TreeBuilder,
    shallow_builder: Option<ShallowTreeBuilder>,
    /// The number of rows of each thread.
    shard_rows: usize,
    /// The negative gradients.
    residuals: ScaledTargets,
    hessians: Vec<f64>,
    row_leaves: Vec<u32>,
}

impl TreeFitter {
    /// `residual_unit` converts a residual to the unit of `min_impurity_decrease` and `ccp_alpha`.
    pub fn new(
        features: &RankedFeatures,
        bin_index: Option<&BinIndex>,
        objective: &Objective,
        residual_unit: f64,
        thread_count: usize,
    ) -> Result<TreeFitter> {
        let shard_rows = objective.rows_per_thread(thread_count);
        let create_builder = |index| ShallowTreeBuilder::new(features, index, shard_rows);
        let values = Targets::Regression(vec![try_zeroed(objective.y.len())?]);
        Ok(TreeFitter {
            general_builder: TreeBuilder::default(),
            shallow_builder: bin_index.map(create_builder).transpose()?,
            shard_rows,
            residuals: ScaledTargets { values, unit: residual_unit },
            hessians: try_zeroed(objective.y.len())?,
            row_leaves: try_zeroed(objective.row_count)?,
        })
    }

    /// Fits the next tree of `output`, and adds it to that output's raw predictions.
    pub fn fit_tree(
        &mut self,
        context: &RoundContext,
        output: Output,
        scheduler: &TaskScheduler,
    ) -> Result<Tree> {
        let max_residual = self.compute_residuals(context, &output, scheduler)?;
        let shape = self.find_splits(context, output.tree_key, max_residual, scheduler)?;

        let Targets::Regression(residuals) = &self.residuals.values else { unreachable!() };
        let RoundContext { objective, subsets, .. } = *context;
        let leaves = &self.row_leaves[..];
        let weights = &subsets.in_bag.values[..];
        let terms =
            RowTerms { leaves, residuals: &residuals[0], hessians: &self.hessians, weights };
        let sums = sum_nodes(&shape, terms, scheduler)?;
        let mut values = if objective.loss.is_robust() {
            let raw_predictions = &*output.raw_predictions;
            let rows = LeafRows { leaves, y: &objective.y, raw_predictions, weights };
            compute_robust_steps(objective.loss, &shape, &sums, rows, scheduler)?
        } else {
            let sample_count = sums[0].weight / subsets.compute_mean_weight();
            let limit = context.step_limits.get(output.index);
            compute_newton_steps(objective.loss, &shape, &sums, limit, sample_count)?
        };
        for (node, split) in shape.splits.iter().enumerate().rev() {
            let weigh_value = |child: usize| sums[child].weight / sums[node].weight * values[child];
            let value = match split {
                Some(split) => weigh_value(split.left_child) + weigh_value(split.left_child + 1),
                None => values[node] * context.learning_rate,
            };
            let is_finite = (value * context.target_unit).is_finite();
            ensure!(is_finite && value.abs() < MAX_MAGNITUDE, "{}", DIVERGENCE_MESSAGE);
            values[node] = value;
        }

        let shards = leaves.chunks(self.shard_rows);
        scheduler.for_each_task(
            shards.zip(output.raw_predictions.chunks_mut(self.shard_rows)),
            |(leaves, predictions)| {
                let rows = predictions.iter_mut().zip(leaves);
                rows.for_each(|(prediction, &leaf)| *prediction += values[leaf as usize]);
                Ok(())
            },
        )?;
        self.write_tree(context, output.tree_key, &shape, &sums, &values)
    }

    /// Fills `residuals` and `hessians`, and returns the largest magnitude of a residual.
    fn compute_residuals(
        &mut self,
        context: &RoundContext,
        output: &Output,
        scheduler: &TaskScheduler,
    ) -> Result<f64> {
        let Targets::Regression(residuals) = &mut self.residuals.values else { unreachable!() };
        let shards =
            residuals[0].chunks_mut(self.shard_rows).zip(self.hessians.chunks_mut(self.shard_rows));
        let mut shard_maxima = vec![0.0; shards.len()];
        let tasks = shards.zip(&mut shard_maxima).enumerate();
        scheduler.for_each_task(tasks, |(shard, ((residuals, hessians), max_residual))| {
            let start_row = shard * self.shard_rows;
            *max_residual = dispatch!(context.simd_level, simd => {
                write_derivatives(simd, context.objective, output, start_row, residuals, hessians)
            });
            Ok(())
        })?;
        Ok(shard_maxima.into_iter().fold(0.0, f64::max))
    }

    /// Fits a regression tree to `residuals`, and fills `row_leaves`.
    fn find_splits(
        &mut self,
        context: &RoundContext,
        key: RngKey,
        max_residual: f64,
        scheduler: &TaskScheduler,
    ) -> Result<TreeShape> {
        let RoundContext { features, params, simd_level, .. } = *context;
        let targets = &self.residuals;
        let weights = context.subsets.get_tree_weights();
        let sample = TreeSample {
            key,
            weights,
            weight_unit: 1.0,
            is_resampled: false,
            is_averaged: false,
            features: None,
        };
        if let Some((builder, index)) = self.shallow_builder.as_mut().zip(context.bin_index) {
            let max_target = max_residual;
            let input = ShallowTreeInput {
                features,
                index,
                targets,
                max_target,
                params,
                sample,
                simd_level,
            };
            if let Some(shape) = builder.try_build(input, &mut self.row_leaves, scheduler)? {
                return Ok(shape);
            }
        }
        let job = scheduler.job;
        let tree =
            self.general_builder.build_tree(features, targets, params, sample, simd_level, job)?;
        TreeShape::from_tree(&tree, features, &mut self.row_leaves, job)
    }

    /// Internal nodes are stored, because their impurity does not follow from the leaf values.
    fn write_tree(
        &self,
        context: &RoundContext,
        key: RngKey,
        shape: &TreeShape,
        sums: &[NodeSums],
        values: &[f64],
    ) -> Result<Tree> {
        let mut writer = TreeWriter::new(TreeHeader {
            key,
            feature_count: context.features.columns.len(),
            outputs: Outputs::Regression(1),
            criterion: Criterion::SquaredError,
            splits_missing_fractionally: false,
            stores_internal_nodes: true,
            weight_unit: context.objective.weight_unit,
            target_unit: self.residuals.unit,
        });
        let mut stack = vec![0];
        while let Some(node) = stack.pop() {
            let record = sums[node].to_record();
            let value = LeafValue::Regression(&[values[node] * context.target_unit]);
            if let Some(split) = &shape.splits[node] {
                writer.write_split(&split.split, Some((record, value)));
                stack.extend([split.left_child + 1, split.left_child]);
            } else {
                writer.write_leaf(record, value);
            }
        }
        writer.try_finish()
    }
}

/// Writes the derivatives of the rows from `start_row` on, and returns the largest residual magnitude.
#[simd]
fn write_derivatives<S: Simd>(
    simd: S,
    objective: &Objective,
    output: &Output,
    start_row: usize,
    residuals: &mut [f64],
    hessians: &mut [f64],
) -> f64 {
    let mut max_residuals = S::f64s::splat(simd, 0.0);
    for offset in (0..residuals.len()).step_by(S::f64s::LEN) {
        let row = start_row + offset;
        let [gradient, hessian] =
            objective.compute_derivatives(simd, output.index, output.raw_predictions, row);
        let residual = (-gradient).max(-MAX_MAGNITUDE).min(MAX_MAGNITUDE);
        max_residuals = max_residuals.max(residual.abs());
        store(residual, residuals, offset);
        store(hessian.min(MAX_MAGNITUDE), hessians, offset);
    }
    max_residuals.reduce_max()
}
