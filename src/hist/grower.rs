//! Fits one boosting tree: computes the gradients and the regularization, then the splits and leaves.

use super::best_first::GrowerState;
use super::context::BoostingContext;
use super::gradient_sum::{CountBits, GradientSum};
use super::leaves::GrownTree;
use super::objective::{DIVERGENCE_MESSAGE, Objective};
use super::quantization::{GradientMoments, QuantizationScale};
use super::rare_classes::{RareClassPenalty, compute_shared_penalty};
use super::row_gradients::GradientRequest;
use super::row_sampling::RowSample;
use super::shards::Shards;
use super::split_params::SplitParams;
use crate::error::{Result, ensure};
use crate::memory::try_from_iter;
use crate::parallel::TaskScheduler;
use crate::rng::RngKey;
use crate::tree::{Bounds, Tree};

/// The size limit of the cached histograms. An evicted histogram is rebuilt when its leaf is split.
const HISTOGRAM_CACHE_BYTES: usize = 1 << 28;

/// The state of one output, which each of its trees updates.
pub(crate) struct OutputState<'a> {
    pub index: usize,
    pub raw_predictions: &'a mut [f64],
    /// The scale of the output's previous tree.
    pub scale: &'a mut QuantizationScale,
    /// The same for all outputs of a round.
    pub rare_class_penalties: &'a [RareClassPenalty],
}

/// The second-order gain of one split, in the units of the objective.
pub(crate) struct SplitGain {
    pub feature: usize,
    pub gain: f64,
}

/// The result of [`TreeGrower::grow_tree`].
pub(crate) struct FittedTree {
    pub tree: Tree,
    pub gains: Vec<SplitGain>,
}

/// The scratch space for growing trees on a fixed number of threads.
pub(crate) struct TreeGrower {
    shards: Shards,
    pub max_cached_histograms: usize,
}

impl TreeGrower {
    pub fn new(
        context: &BoostingContext,
        objective: &Objective,
        thread_count: usize,
    ) -> Result<Self> {
        let sum_count: usize = context.feature_groups.iter().map(|group| group.sum_count).sum();
        let histogram_bytes = size_of::<GradientSum>() * sum_count.max(1);
        Ok(TreeGrower {
            shards: Shards::new(&context.feature_groups, objective, thread_count)?,
            max_cached_histograms: HISTOGRAM_CACHE_BYTES / histogram_bytes,
        })
    }

    /// The largest number of histograms that were in the cache at once.
    #[cfg(test)]
    pub fn allocated_slot_count(&self) -> usize {
        self.shards.feature_shards[0].allocated_slot_count()
    }

    /// Grows the next tree of `output`, and adds it to that output's raw predictions.
    pub fn grow_tree(
        &mut self,
        context: &BoostingContext,
        objective: &Objective,
        mut output: OutputState,
        key: RngKey,
        scheduler: &TaskScheduler,
    ) -> Result<FittedTree> {
        let params = &context.params;
        let sample_count = objective.sample_count;
        let count_bits = CountBits::from_row_count(sample_count);
        let moments = self.quantize_gradients(context, objective, &mut output, scheduler)?;
        let sample = RowSample::new(params.subsample, objective.row_count, key);
        if let Some(sample) = &sample {
            self.shards.apply_sample(sample, scheduler)?;
        }
        let scale = *output.scale;
        // Rounding to 24 bits removes the dependence on the order of summation.
        let dispersion =
            round_mantissa(moments.squared_gradient / moments.hessian.max(1.0 / scale.hessian));
        let value_scale = scale.hessian / scale.gradient;
        let requested_l2 = params.l2_regularization / objective.weight_unit;
        let mut l2 = requested_l2;
        let mut bounds = Bounds::UNBOUNDED;
        if let Some(limit) = context.step_limits.get(output.index) {
            let mean_hessian = moments.hessian / sample_count as f64;
            let own_penalty = limit.compute_min_penalty(dispersion, mean_hessian);
            let shared_penalty =
                compute_shared_penalty(output.rare_class_penalties, moments.squared_gradient);
            l2 = l2.max(round_mantissa(own_penalty.max(shared_penalty)));
            let max_value = limit.max_step / value_scale;
            bounds = Bounds { low: -max_value, high: max_value };
        }
        let significant_features = self.find_significant_features(context, count_bits);
        let split_params = &SplitParams {
            count_bits,
            is_subsampled: sample.is_some(),
            min_samples_leaf: params.resolve_min_samples_leaf(sample_count).min(sample_count),
            min_category_rows: params.min_category_rows(sample_count),
            significant_features: &significant_features,
            min_hessian: context.min_hessian * scale.hessian,
            l2_regularization: (l2 * scale.hessian).min(1e100),
            noise_gain: dispersion * scale.gradient / value_scale,
            monotonic_cst: &params.monotonic_cst,
        };
        let state = GrowerState::new(
            &mut self.shards,
            context,
            split_params,
            self.max_cached_histograms,
            key,
        );
        let nodes = match params.symmetric {
            Some(growth) => state.grow_symmetric(growth, bounds, scheduler)?,
            None => state.grow_best_first(bounds, scheduler)?,
        };
        let gains = try_from_iter(nodes.iter().filter_map(|node| {
            let (split, _) = node.split.as_ref()?;
            Some(SplitGain {
                feature: split.feature,
                gain: node.gain * value_scale / scale.gradient,
            })
        }))?;
        let mut tree = GrownTree {
            nodes,
            context,
            objective,
            row_shards: &self.shards.row_shards,
            split_params,
            value_scale,
        };
        if l2 > requested_l2 {
            tree.add_intercept();
        }
        Ok(FittedTree { tree: tree.finalize_tree(output.raw_predictions, key, scheduler)?, gains })
    }

    /// Returns the features whose rare categories predict the current gradients.
    fn find_significant_features(
        &self,
        context: &BoostingContext,
        count_bits: CountBits,
    ) -> Vec<usize> {
        let row_shards = &self.shards.row_shards;
        let shard_rows = row_shards[0].gradients.padded_row_count();
        let get_gradient =
            |row: usize| row_shards[row / shard_rows].gradients.get_row_sum(row % shard_rows);
        context
            .rare_categories
            .iter()
            .filter(|categories| categories.is_significant(count_bits, get_gradient))
            .map(|categories| categories.feature)
            .collect()
    }

    /// Fills the row shards with quantized gradients, and updates `output.scale` to their scale.
    fn quantize_gradients(
        &mut self,
        context: &BoostingContext,
        objective: &Objective,
        output: &mut OutputState,
        scheduler: &TaskScheduler,
    ) -> Result<GradientMoments> {
        let count_bits = CountBits::from_row_count(objective.sample_count);
        // The previous scale is nearly always correct, which saves a pass to measure the gradients.
        loop {
            let request = GradientRequest {
                objective,
                output: output.index,
                raw_predictions: output.raw_predictions,
                scale: *output.scale,
                count_bits,
            };
            let moments = self.shards.compute_gradients(context, request, scheduler)?;
            ensure!(moments.is_finite(), "{}", DIVERGENCE_MESSAGE);
            let required_scale = QuantizationScale::from_moments(moments, count_bits);
            if *output.scale == required_scale {
                return Ok(moments);
            }
            *output.scale = required_scale;
        }
    }
}

/// Rounds `value` to 24 significant bits, in the exponent range of `f64`.
fn round_mantissa(value: f64) -> f64 {
    const DROPPED_BITS: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;
    f64::from_bits((value.to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS << DROPPED_BITS)
}
