//! Loads the weights and targets of a node from the row table.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::channels::SUM_BITS;
use super::stats::NodeStats;
use crate::cart::context::TreeContext;
use crate::cart::criterion::TargetEncoding;
use crate::cart::row_table::RowTable;
use crate::cart::sample::Weights;
use crate::data::Targets;
use crate::error::Result;
use crate::memory::try_resize;
use crate::simd::{SIMD_PADDING, mask_first_lanes, store, to_int};

impl NodeStats {
    /// Allocates the buffers for the nodes of a tree with `row_count` rows.
    pub fn reserve(&mut self, context: &TreeContext, row_count: usize) -> Result<()> {
        let output_count = context.outputs.output_count();
        let capacity = row_count + 2 * SIMD_PADDING;
        self.output_count = output_count;
        self.weights.try_reserve_scratch(capacity)?;
        self.terms.try_reserve_scratch(output_count * capacity)?;
        self.totals.resize(context.channel_count(), 0);
        self.count_channel =
            (context.params.min_samples_leaf > 1).then(|| self.totals.len() as u32 - 1);
        self.ones.try_resize(if self.count_channel.is_some() { capacity } else { 0 }, 1)?;
        let has_float_weights = matches!(context.weights, Weights::Float(_));
        try_resize(&mut self.float_weights, if has_float_weights { capacity } else { 0 }, 0.0)?;
        if context.params.criterion.is_classification() {
            self.labels.try_reserve_scratch(output_count * capacity)?;
        } else {
            self.targets.try_reserve_scratch(output_count * capacity)?;
            self.origins.resize(output_count, 0.0);
        }
        if let Targets::Survival(_) = context.targets.values {
            self.labels.try_reserve_scratch(capacity)?;
            self.risk_table.reserve(row_count)?;
            try_resize(&mut self.cumulative_hazards, row_count + 1, 0.0)?;
        }
        if context.criterion_properties.target_encoding == TargetEncoding::Winsorized {
            self.winsorized.try_reserve_scratch(output_count * capacity)?;
            self.medians.resize(output_count, 0.0);
        }
        Ok(())
    }

    /// Computes the statistics of the rows at `node_range` in `row_table`.
    #[simd]
    pub fn load_node<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        node_range: &Range<usize>,
    ) {
        self.row_count = node_range.len();
        self.stride = node_range.len().next_multiple_of(SIMD_PADDING);
        self.channels.clear();
        self.folded_count_bits = None;
        self.load_weights(simd, context.weights, row_table, node_range);
        match &context.targets.values {
            Targets::Classification { labels, .. } => {
                let class_count = self.totals.len() - TreeContext::EXTRA_CHANNEL_COUNT;
                self.count_classes(simd, labels, class_count, row_table, node_range);
            }
            Targets::Regression(target_columns) => {
                row_table.copy_targets(simd, node_range, &mut self.targets);
                for (output, values) in target_columns.iter().enumerate().skip(1) {
                    row_table
                        .row_ids_for_gather(node_range)
                        .gather_values(values, &mut self.targets[output * self.stride..]);
                }
            }
            Targets::Survival(survival) => {
                self.compute_log_rank_scores(survival, row_table, node_range);
            }
        }
        if !context.params.criterion.is_classification() {
            self.center_targets(simd, context.criterion_properties.target_encoding);
            self.has_outliers = false;
            if !self.is_pure {
                if context.criterion_properties.target_encoding == TargetEncoding::Winsorized {
                    self.winsorize_targets(context.job);
                }
                self.quantize_targets(simd, context);
            }
        }
        if let Some(count_channel) = self.count_channel {
            self.channels.push(count_channel);
            self.totals[count_channel as usize] = self.row_count as i64;
        }
        if context.params.criterion.is_classification() {
            self.is_pure = self.has_one_class();
        }
    }

    /// Fills `weights`. The rest of the last vector is zero.
    #[inline(always)]
    fn load_weights<S: Simd>(
        &mut self,
        simd: S,
        weights: Weights,
        row_table: &RowTable,
        node_range: &Range<usize>,
    ) {
        if let Weights::Float(weights_by_row_id) = weights {
            row_table
                .row_ids_for_gather(node_range)
                .gather_values(weights_by_row_id, &mut self.float_weights);
            self.float_weights[self.row_count..][..SIMD_PADDING].fill(0.0);
            let float_weights =
                &self.float_weights[..self.row_count.next_multiple_of(SIMD_PADDING)];
            // Eight partial sums for any vector width, so that all SIMD levels round identically.
            let add_chunk = |sums: [f64; 8], chunk: &[f64; 8]| {
                std::array::from_fn(|lane| sums[lane] + chunk[lane])
            };
            let total: f64 =
                float_weights.as_chunks().0.iter().fold([0.0; 8], add_chunk).iter().sum();
            let step_count = 2f64.powi(SUM_BITS as i32 - 1);
            let zero = S::i64s::splat(simd, 0);
            let lane_count = S::f64s::LEN;
            let mut sum = zero;
            for (float_weights, destination) in float_weights
                .chunks_exact(lane_count)
                .zip(self.weights.chunks_exact_mut(lane_count))
            {
                let float_weights = S::f64s::from_slice(simd, float_weights);
                let weights = float_weights
                    .simd_gt(0.0)
                    .select(to_int::<S>((float_weights / total * step_count).max(1.0)), zero);
                weights.store_slice(destination);
                sum += weights;
            }
            self.total_weight = sum.reduce_sum();
            self.weight_step = total / step_count;
            return;
        }
        let mut total = S::u32s::splat(simd, 0);
        let mut remaining_count = self.row_count;
        let weights = self.weights.chunks_exact_mut(S::u32s::LEN);
        for (counts, weights) in
            row_table.sample_counts(node_range).iter_vectors(simd, 0..self.row_count).zip(weights)
        {
            let counts =
                mask_first_lanes(simd, remaining_count).select(counts, S::u32s::splat(simd, 0));
            let (low, high) = counts.widen();
            store(low.bitcast::<S::i64s>(), weights, 0);
            store(high.bitcast::<S::i64s>(), weights, S::i64s::LEN);
            total += counts;
            remaining_count = remaining_count.wrapping_sub(S::u32s::LEN);
        }
        self.total_weight = total.reduce_sum().into();
        self.weight_step = 1.0;
    }
}
