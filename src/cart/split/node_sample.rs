//! Decides whether a large node is sampled, and loads its sample.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::cart::context::{NodeState, TreeContext};
use crate::cart::node_stats::{ChannelLayout, NodeStats};
use crate::cart::row_sample::{SampledRun, draw_sample, find_class_runs};
use crate::cart::row_table::{RowTable, count_label_bits};
use crate::error::Result;

/// The minimum sample size of a regression, and of a node with a dominant class, whose other classes
/// are sampled more densely. Half of it lowered the score of some benchmark sets.
const MIN_SAMPLE_ROWS: usize = 512;
/// The minimum sample size of other nodes. A quarter of it lowered the accuracy on weak signals.
const MIN_BALANCED_SAMPLE_ROWS: usize = 4096;
/// A class is dominant if all others have at most one in this many rows.
const MIN_DOMINANCE_RATIO: usize = 8;
/// Beyond this stride, the passes over all rows take most of the time.
const MAX_STRIDE: usize = 16;
/// The minimum of a sample's size divided by the kurtosis of its targets. It is about the number of
/// events, if those are rare, and 170 for the smallest sample of normal targets.
const MIN_EFFECTIVE_ROWS: f64 = 64.0;
/// The smallest node that can be sampled.
pub(super) const MIN_SAMPLED_NODE_ROWS: usize = 2 * MIN_SAMPLE_ROWS;
/// A sample has at least this many times `min_samples_leaf` rows, so that the constraint excludes
/// few of its thresholds.
const MIN_LEAVES_PER_SAMPLE: usize = 8;
/// With fewer rows per category, the category penalty hides an informative feature in a sample.
const MIN_ROWS_PER_CATEGORY: usize = 32;
/// Below this variation, which is that of a flag set in one of seven rows, the minimum sample size
/// grows so that it keeps the same number of rows that differ from the others.
const MIN_DENSE_VARIATION: f64 = 0.25;
/// With a higher mean weight, a few rows that the sample omits may hold most of the weight.
const MAX_MEAN_WEIGHT: usize = 4;

/// The sample of the current node.
#[derive(Default)]
pub(super) struct NodeSample {
    runs: Vec<SampledRun>,
    pub row_table: RowTable,
    pub stats: NodeStats,
    /// Whether the sample may select the threshold as well as the feature. That raises the scores of
    /// regressions that draw all features, and keeps those under a dominant class. Other nodes may
    /// draw only noise, whose best split on all rows separates fewer of them, and does less harm.
    pub selects_threshold: bool,
}

/// Whether a classification node with the classes `runs` has no dominant class.
fn has_balanced_classes(context: &TreeContext, runs: &[SampledRun]) -> bool {
    let class_sizes = runs.iter().map(SampledRun::count_rows);
    let row_count: usize = class_sizes.clone().sum();
    let minority_count = row_count - class_sizes.max().unwrap_or(0);
    // Only the first output is stratified.
    context.params.criterion.is_classification()
        && (context.outputs.output_count() > 1 || MIN_DOMINANCE_RATIO * minority_count > row_count)
}

/// The stride at which `node` is sampled, or `None` if its weights cannot be multiplied by it.
fn choose_stride(context: &TreeContext, node: &NodeState, is_balanced: bool) -> Option<usize> {
    let row_count = node.rows.len();
    let summary = context.features.summary();
    let base_size = if is_balanced { MIN_BALANCED_SAMPLE_ROWS } else { MIN_SAMPLE_ROWS };
    let sparsity_factor = (MIN_DENSE_VARIATION / summary.variation).max(1.0);
    let min_sample_rows = ((base_size as f64 * sparsity_factor) as usize)
        .max(MIN_LEAVES_PER_SAMPLE * context.params.min_samples_leaf)
        .max(MIN_ROWS_PER_CATEGORY * summary.max_category_count);
    let stride = (row_count / min_sample_rows).clamp(1, MAX_STRIDE);
    let weight = node.sample_count as usize;
    let has_scalable_weights = context.weights.is_integer()
        && weight <= MAX_MEAN_WEIGHT * row_count
        && (weight * stride) >> (31 - count_label_bits(&context.targets.values)) == 0
        // The category penalty would count the multiplied weights as observations.
        && !(context.has_frequency_weights && context.has_categorical);
    has_scalable_weights.then_some(stride)
}

/// Whether a few rows account for the variance of a regression target, as rare events and outliers
/// do. Those rows would select the feature by chance.
fn has_heavy_tails(stats: &NodeStats) -> bool {
    let count_effective_rows = |output: usize| {
        let targets = stats.targets(output);
        let mean = targets.iter().sum::<f64>() / targets.len() as f64;
        let scale = 1.0 / stats.max_deviation.max(1e-280);
        let mut square_sum = 0.0;
        let mut fourth_power_sum = 0.0;
        for target in targets {
            let deviation = (target - mean) * scale;
            let square = deviation * deviation;
            square_sum += square;
            fourth_power_sum += square * square;
        }
        square_sum * square_sum / fourth_power_sum
    };
    stats.layout != ChannelLayout::Classes
        && (0..stats.output_count).any(|output| count_effective_rows(output) < MIN_EFFECTIVE_ROWS)
}

impl NodeSample {
    /// Loads a sample of `node` and returns its rows, or `None` if all rows must be searched. After
    /// the search, the caller must pass the rows to [`RowTable::release_sample`].
    pub fn load_rows<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        source: &RowTable,
        state: &NodeState,
    ) -> Result<Option<Range<usize>>> {
        let NodeSample { runs, row_table, stats, selects_threshold } = self;
        find_class_runs(source.labels(&state.rows), runs);
        let is_balanced = has_balanced_classes(context, runs);
        let Some(stride) = choose_stride(context, state, is_balanced) else { return Ok(None) };
        let draws_all_features = context.max_features == context.features.columns.len();
        *selects_threshold = context.allows_sampled_thresholds()
            && !is_balanced
            && (draws_all_features || context.params.criterion.is_classification());
        draw_sample(runs, stride, &mut state.path.sample_key().to_rng());
        let sample_size: usize = runs.iter().map(SampledRun::count_rows).sum();
        // Copying the sample and searching the selected feature again cost as much as searching two
        // features on all rows. A final split avoids that search, and the node's statistics too.
        let saved_passes = context.max_features + 3 * usize::from(*selects_threshold);
        if (state.rows.len() - sample_size) * saved_passes < 2 * state.rows.len() {
            return Ok(None);
        }
        let rows = row_table.load_sample(source, &state.rows, runs)?;
        stats.reserve(context, sample_size)?;
        stats.load_node(simd, context, row_table, &rows);
        if stats.is_pure || has_heavy_tails(stats) {
            row_table.release_sample(&rows);
            return Ok(None);
        }
        Ok(Some(rows))
    }
}
