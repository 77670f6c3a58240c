//! The prediction and the impurity of a node.

use super::context::TreeContext;
use super::node_stats::NodeStats;
use super::row_table::RowTable;
use crate::data::Targets;
use crate::tree::{Bounds, LeafValue, NodeRecord};

/// The optimal constant prediction for one output, and its mean loss.
#[derive(Default)]
pub(super) struct OutputFit {
    pub value: f64,
    pub loss: f64,
}

/// A row's target and its fixed-point weight.
#[derive(Clone, Copy)]
pub(super) struct WeightedTarget {
    pub target: f64,
    pub weight: i64,
}

/// The record and the prediction of one node. Regression values are in the scaled target unit.
#[derive(Default)]
pub(super) struct NodeValue {
    pub record: NodeRecord,
    regression_values: Vec<f64>,
    /// Each class with a positive weight, and its probability.
    probabilities: Vec<(u32, f64)>,
    sort_buffer: Vec<WeightedTarget>,
}

impl NodeValue {
    /// Sets the value to the class probabilities in `stats`. The impurity can be derived from them,
    /// so it is left at zero unless `with_impurity`.
    #[inline]
    pub fn fit_classes(&mut self, context: &TreeContext, stats: &NodeStats, with_impurity: bool) {
        self.reset(stats);
        stats.for_each_class(&stats.totals, |class, weight| {
            if weight > 0 {
                self.probabilities.push((class, weight as f64 / stats.total_weight as f64));
            }
        });
        if with_impurity {
            let criterion = context.params.criterion;
            self.record.impurity =
                criterion.compute_class_impurity(&self.probabilities, &context.outputs);
        }
    }

    /// Sets the value of each output to the result of `fit_output`, which receives the output's
    /// index and a scratch buffer. The impurity is the mean of the outputs' losses.
    #[inline]
    pub fn fit_outputs(
        &mut self,
        context: &TreeContext,
        stats: &NodeStats,
        fit_output: impl Fn(usize, &mut Vec<WeightedTarget>) -> OutputFit,
    ) {
        self.reset(stats);
        let outputs = 0..stats.output_count;
        if stats.is_pure {
            self.regression_values.extend(outputs.map(|output| stats.targets(output)[0]));
            return;
        }
        for output in outputs {
            // A cancelled tree is discarded, so the remaining outputs need no values.
            let fit = if output > 0 && context.job.check_cancelled().is_err() {
                OutputFit::default()
            } else {
                fit_output(output, &mut self.sort_buffer)
            };
            self.regression_values.push(fit.value);
            self.record.impurity += fit.loss / stats.output_count as f64;
        }
    }

    /// Sets the value and the impurity of a node whose criterion has one output.
    pub fn set_single_output(&mut self, stats: &NodeStats, fit: OutputFit) {
        self.reset(stats);
        self.regression_values.push(fit.value);
        self.record.impurity = fit.loss;
    }

    /// Returns the prediction of a leaf whose rows all have the targets of the row at `position`.
    pub fn load_row_targets(
        &mut self,
        context: &TreeContext,
        row_table: &RowTable,
        position: usize,
    ) -> LeafValue<'_> {
        let positions = position..position + 1;
        let row = row_table.row_ids(&positions)[0] as usize;
        // The first output is read from `row_table`, which is in the cache.
        match &context.targets.values {
            Targets::Classification { labels, .. } => {
                self.probabilities.clear();
                self.probabilities.push((row_table.labels(&positions).get(0), 1.0));
                self.probabilities.extend(labels[1..].iter().map(|labels| (labels[row], 1.0)));
                LeafValue::Probabilities(&self.probabilities)
            }
            Targets::Regression(outputs) => {
                let unit = context.targets.unit;
                self.regression_values.clear();
                self.regression_values.push(row_table.target(position) * unit);
                self.regression_values.extend(outputs[1..].iter().map(|values| values[row] * unit));
                LeafValue::Regression(&self.regression_values)
            }
            Targets::Survival(_) => {
                unreachable!("a survival leaf needs the statistics of its rows")
            }
        }
    }

    #[inline(always)]
    fn reset(&mut self, stats: &NodeStats) {
        self.regression_values.clear();
        self.probabilities.clear();
        let weight = stats.total_weight as f64 * stats.weight_step;
        self.record = NodeRecord { row_count: stats.row_count as u32, weight, impurity: 0.0 };
    }

    /// The value that monotonic constraints apply to: the first output, or the probability of class 1.
    pub fn scalar_value(&self) -> f64 {
        if let Some(&value) = self.regression_values.first() {
            return value;
        }
        let positive_class = self.probabilities.iter().find(|&&(class, _)| class == 1);
        positive_class.map_or(0.0, |&(_, probability)| probability)
    }

    /// The record and the prediction as a tree stores them: clamped to `bounds`, and unscaled.
    #[inline]
    pub fn finalize_value(
        &mut self,
        context: &TreeContext,
        bounds: Bounds,
    ) -> (NodeRecord, LeafValue<'_>) {
        if context.has_monotonic_constraints() {
            let unclamped = self.scalar_value();
            let clamped = bounds.clamp(unclamped);
            if let Some(value) = self.regression_values.first_mut() {
                *value = clamped;
            } else if clamped != unclamped {
                self.probabilities = vec![(0, 1.0 - clamped), (1, clamped)];
            }
        }
        if self.regression_values.is_empty() {
            return (self.record, LeafValue::Probabilities(&self.probabilities));
        }
        for value in &mut self.regression_values {
            *value *= context.targets.unit;
        }
        (self.record, LeafValue::Regression(&self.regression_values))
    }
}

/// The weighted mean of `transform(target)` over the node's rows, for one output.
pub(super) fn compute_weighted_mean(
    stats: &NodeStats,
    output: usize,
    transform: impl Fn(f64) -> f64,
) -> f64 {
    let rows = stats.targets(output).iter().zip(stats.weights.iter());
    let terms = rows.map(|(&target, &weight)| weight as f64 * transform(target));
    terms.sum::<f64>() / stats.total_weight as f64
}
