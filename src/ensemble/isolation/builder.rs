//! Builds one isolation tree. A node reads only its own rows of the features that it draws, directly
//! from the input matrix.

use std::ops::Range;

use super::categorical_split::CategoricalSplits;
use super::score::{compute_expected_path_length, compute_remaining_path_length};
use crate::data::Matrix;
use crate::error::{Error, Result};
use crate::memory::{try_resize, try_to_vec};
use crate::parallel::Job;
use crate::rng::{Rng, RngKey, StreamId};
use crate::tree::{
    Criterion, LeafValue, NodeRecord, Outputs, Split, SplitRule, Tree, TreeHeader, TreeWriter,
};

/// The number of values that are read between two checks for cancellation.
const CANCELLATION_INTERVAL: usize = 1 << 16;
/// More rows would not stay in the cache.
const MAX_PREFETCHED_ROWS: usize = 1024;

/// The training data, and the number of categories of each feature, which is 0 if it is numeric.
#[derive(Clone, Copy)]
pub(super) struct TrainingMatrix<'a> {
    pub matrix: Matrix<'a>,
    pub category_counts: &'a [u32],
}

struct PendingNode {
    /// The node's range of `IsolationTreeBuilder::rows`.
    row_range: Range<usize>,
    depth: u32,
    /// The length of the prefix of `IsolationTreeBuilder::features` that cannot split the node.
    constant_feature_count: usize,
}

/// A split that has been applied to the rows of a node.
struct AppliedSplit {
    split: Split,
    left_row_count: usize,
    /// See [`CategoricalSplits::absent_split`].
    absent_split: Option<Split>,
}

/// The buffers for building trees one after another.
pub(super) struct IsolationTreeBuilder<'a> {
    data: TrainingMatrix<'a>,
    max_depth: u32,
    job: &'a Job,
    writer: TreeWriter,
    rng: Rng,
    /// The sampled rows in ascending order, with repeats. Empty if no row is repeated.
    repeated_sample: Vec<u32>,
    /// The distinct sampled rows, grouped by node.
    rows: Vec<u32>,
    /// Scratch space for partitioning `rows`.
    right_rows: Vec<u32>,
    /// The current feature's value for each row of the current node.
    values: Vec<f64>,
    features: Vec<u32>,
    /// The number of values read since the last check for cancellation.
    unchecked_read_count: usize,
}

fn create_header(key: RngKey, feature_count: usize) -> TreeHeader {
    TreeHeader {
        key,
        feature_count,
        outputs: Outputs::Regression(1),
        criterion: Criterion::SquaredError,
        splits_missing_fractionally: false,
        stores_internal_nodes: false,
        weight_unit: 1.0,
        target_unit: 1.0,
    }
}

impl<'a> IsolationTreeBuilder<'a> {
    pub fn new(data: TrainingMatrix<'a>, max_depth: u32, job: &'a Job) -> Self {
        IsolationTreeBuilder {
            data,
            max_depth,
            job,
            writer: TreeWriter::new(create_header(RngKey(0), data.category_counts.len())),
            rng: RngKey(0).to_rng(),
            repeated_sample: Vec::new(),
            rows: Vec::new(),
            right_rows: Vec::new(),
            values: Vec::new(),
            features: Vec::new(),
            unchecked_read_count: 0,
        }
    }

    /// Builds the tree with `key` on `features` and on `sample`, whose rows are in ascending order.
    pub fn build_tree(
        &mut self,
        key: RngKey,
        sample: Vec<u32>,
        features: Vec<u32>,
    ) -> Result<Tree> {
        self.writer.reset(create_header(key, self.data.category_counts.len()));
        if sample.len() == 1 {
            // A single row is no evidence, so every row gets the neutral score.
            let record = NodeRecord { row_count: 1, weight: 1.0, impurity: 0.0 };
            self.write_leaf(record, compute_expected_path_length(1));
            return self.writer.try_finish();
        }
        self.rng = key.stream_key(StreamId::Splits).to_rng();
        self.features = features;
        self.rows = try_to_vec(&sample)?;
        self.rows.dedup();
        let row_count = self.rows.len();
        if let Matrix::Dense(dense) = self.data.matrix {
            // Small nodes have too few rows to overlap their cache misses.
            dense.prefetch_rows(&self.rows[..row_count.min(MAX_PREFETCHED_ROWS)]);
        }
        self.repeated_sample = if row_count < sample.len() { sample } else { Vec::new() };
        try_resize(&mut self.right_rows, row_count, 0)?;
        try_resize(&mut self.values, row_count, 0.0)?;
        let root = PendingNode { row_range: 0..row_count, depth: 0, constant_feature_count: 0 };
        self.build_subtree(root)?;
        self.writer.try_finish()
    }

    fn build_subtree(&mut self, mut node: PendingNode) -> Result<()> {
        let row_range = node.row_range.clone();
        let can_split = node.depth < self.max_depth && row_range.len() > 1;
        let applied_split = if can_split { self.split_node(&mut node)? } else { None };
        let Some(AppliedSplit { split, left_row_count, absent_split }) = applied_split else {
            let path_length =
                f64::from(node.depth) + compute_remaining_path_length(row_range.len());
            self.write_leaf(self.compute_record(row_range), path_length);
            return Ok(());
        };
        // The absent split divides no rows, so it adds nothing to their path lengths.
        if let Some(absent_split) = &absent_split {
            self.writer.write_split(absent_split, None);
        }
        self.writer.write_split(&split, None);
        let depth = node.depth + 1;
        let middle = row_range.start + left_row_count;
        self.build_subtree(PendingNode { row_range: row_range.start..middle, depth, ..node })?;
        self.build_subtree(PendingNode { row_range: middle..row_range.end, depth, ..node })?;
        if absent_split.is_some() {
            self.write_leaf(NodeRecord::default(), f64::from(depth));
        }
        Ok(())
    }

    fn write_leaf(&mut self, record: NodeRecord, path_length: f64) {
        self.writer.write_leaf(record, LeafValue::Regression(&[path_length]));
    }

    fn compute_record(&self, row_range: Range<usize>) -> NodeRecord {
        let rows = &self.rows[row_range];
        let sample = &self.repeated_sample;
        let count_draws = |row: &u32| {
            sample.partition_point(|other| other <= row)
                - sample.partition_point(|other| other < row)
        };
        let draw_count =
            if sample.is_empty() { rows.len() } else { rows.iter().map(count_draws).sum() };
        NodeRecord { row_count: rows.len() as u32, weight: draw_count as f64, impurity: 0.0 }
    }

    /// Draws features until one can split `node`, and partitions its rows.
    fn split_node(&mut self, node: &mut PendingNode) -> Result<Option<AppliedSplit>> {
        while node.constant_feature_count < self.features.len() {
            let candidate_count = self.features.len() - node.constant_feature_count;
            let index = node.constant_feature_count + self.rng.next_below(candidate_count);
            let feature = self.features[index] as usize;
            self.load_values(feature, node.row_range.clone())?;
            let applied_split = match self.data.category_counts[feature] {
                0 => self.split_numeric(feature, node.row_range.clone())?,
                _ => self.split_categorical(feature, node.row_range.clone())?,
            };
            if applied_split.is_some() {
                return Ok(applied_split);
            }
            // Descendants only reorder later entries, so the prefix stays valid for both children.
            self.features.swap(index, node.constant_feature_count);
            node.constant_feature_count += 1;
        }
        Ok(None)
    }

    fn load_values(&mut self, feature: usize, row_range: Range<usize>) -> Result<()> {
        self.unchecked_read_count += row_range.len();
        if self.unchecked_read_count >= CANCELLATION_INTERVAL {
            self.unchecked_read_count = 0;
            self.job.check_cancelled()?;
        }
        let values = &mut self.values[..row_range.len()];
        self.data.matrix.gather_column(feature, &self.rows[row_range], values);
        Ok(())
    }

    fn split_numeric(
        &mut self,
        feature: usize,
        row_range: Range<usize>,
    ) -> Result<Option<AppliedSplit>> {
        let row_count = row_range.len();
        let values = &self.values[..row_count];
        let ValueRange { min, max, missing_count } = ValueRange::from_values(values);
        if min == f64::NEG_INFINITY || max == f64::INFINITY {
            return Err(Error::InfiniteValue { feature });
        }
        if missing_count == row_count || (min == max && missing_count == 0) {
            return Ok(None);
        }
        let mut threshold = max;
        let mut rule = SplitRule::NON_MISSING_LEFT;
        let mut missing_right = true;
        if min < max {
            let fraction = self.rng.next_f64();
            // `max - min` could overflow.
            threshold = ((1.0 - fraction) * min + fraction * max).clamp(min, max.next_down());
            rule = create_threshold_rule(values, threshold);
            missing_right = missing_count == 0 || self.rng.next_below(2) == 0;
        }
        let left_row_count = if missing_right {
            self.partition_rows(row_range, |value| value <= threshold)
        } else {
            self.partition_rows(row_range, |value| value <= threshold || value.is_nan())
        };
        if missing_count == 0 {
            // As in scikit-learn, a missing value then follows the majority of the rows.
            missing_right = 2 * left_row_count <= row_count;
        }
        let split = Split { feature, rule, missing_right };
        Ok(Some(AppliedSplit { split, left_row_count, absent_split: None }))
    }

    fn split_categorical(
        &mut self,
        feature: usize,
        row_range: Range<usize>,
    ) -> Result<Option<AppliedSplit>> {
        let category_count = self.data.category_counts[feature];
        let values = &self.values[..row_range.len()];
        let splits =
            CategoricalSplits::draw_splits(feature, category_count, values, &mut self.rng)?;
        Ok(splits.map(|splits| AppliedSplit {
            left_row_count: self.partition_rows(row_range, |value| splits.goes_left(value)),
            split: splits.split,
            absent_split: splits.absent_split,
        }))
    }

    /// Moves the rows whose loaded value goes left to the start of `row_range`, and returns their count.
    #[inline(always)]
    fn partition_rows(
        &mut self,
        row_range: Range<usize>,
        goes_left: impl Fn(f64) -> bool,
    ) -> usize {
        let rows = &mut self.rows[row_range];
        let right_rows = &mut self.right_rows[..rows.len()];
        let mut left_count = 0;
        // Both sides are written, because the branch would be unpredictable.
        for (index, &value) in self.values[..rows.len()].iter().enumerate() {
            let row = rows[index];
            rows[left_count] = row;
            right_rows[index - left_count] = row;
            left_count += usize::from(goes_left(value));
        }
        let right_count = rows.len() - left_count;
        rows[left_count..].copy_from_slice(&right_rows[..right_count]);
        left_count
    }
}

/// The extremes of the non-missing values. `min > max` if there are none.
struct ValueRange {
    min: f64,
    max: f64,
    missing_count: usize,
}

impl ValueRange {
    #[inline(always)]
    fn from_values(values: &[f64]) -> ValueRange {
        const LANE_COUNT: usize = 4;
        // Unlike `f64::min`, each selection is a single instruction. It also ignores a NaN `value`.
        let select_min = |min: f64, value: f64| if value < min { value } else { min };
        let select_max = |max: f64, value: f64| if value > max { value } else { max };
        let mut mins = [f64::INFINITY; LANE_COUNT];
        let mut maxes = [f64::NEG_INFINITY; LANE_COUNT];
        let (chunks, remainder) = values.as_chunks::<LANE_COUNT>();
        for chunk in chunks {
            for lane in 0..LANE_COUNT {
                mins[lane] = select_min(mins[lane], chunk[lane]);
                maxes[lane] = select_max(maxes[lane], chunk[lane]);
            }
        }
        let mut min = select_min(select_min(mins[0], mins[1]), select_min(mins[2], mins[3]));
        let mut max = select_max(select_max(maxes[0], maxes[1]), select_max(maxes[2], maxes[3]));
        for &value in remainder {
            min = select_min(min, value);
            max = select_max(max, value);
        }
        let mut missing_count = 0;
        for value in values {
            missing_count += usize::from(value.is_nan());
        }
        ValueRange { min, max, missing_count }
    }
}

/// Returns a rule that divides `values` exactly as `threshold` does. Both sides must have a value.
#[inline(always)]
fn create_threshold_rule(values: &[f64], threshold: f64) -> SplitRule {
    // Rounding is monotonic, so it can only move a value across the threshold by making them equal.
    let rounded_threshold = threshold as f32;
    let has_collision =
        values.iter().fold(false, |any, &value| any | (value as f32 == rounded_threshold));
    if !has_collision && rounded_threshold.is_finite() {
        return SplitRule::ThresholdF32(rounded_threshold);
    }
    let left_values = values.iter().copied().filter(|&value| value <= threshold);
    let right_values = values.iter().copied().filter(|&value| value > threshold);
    let low = left_values.fold(f64::NEG_INFINITY, f64::max);
    let high = right_values.fold(f64::INFINITY, f64::min);
    SplitRule::from_adjacent_values(low, high, threshold)
}
