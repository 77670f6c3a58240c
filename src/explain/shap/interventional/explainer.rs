//! Divides the computation into tasks, and sums their results in a fixed order.

use std::ops::Range;

use fearless_simd::{Level, dispatch};

use super::bit_sets::MASK_ROWS;
use super::columns::{Columns, KernelInput};
use super::dense_patterns::DensePatterns;
use super::pruned_patterns::PrunedPatterns;
use super::row_pairs::RowPairs;
use super::shap_sums::ShapSums;
use super::tree_group::{Kernel, TreeGroup};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::explain::row_store::RowStore;
use crate::explain::shap::explainer::split_tree_ranges;
use crate::explain::shap::output_channels::OutputChannels;
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::{validate_matrix, validate_output_len};

/// The minimum node count of a task's trees, which amortizes copying its rows and its result.
const NODES_PER_TASK: usize = 1 << 11;
/// Enough rows for most patterns at a leaf to repeat, and few enough to stay in the L2 cache.
const PREFERRED_BLOCK_ROWS: usize = 2048;
/// Limits each buffer that is proportional to the rows of a block to a few MiB.
const MAX_BLOCK_VALUES: usize = 1 << 20;

/// Computes SHAP values of a model's predictions against background rows.
pub struct InterventionalExplainer<'a> {
    model: &'a Model,
    channels: OutputChannels,
    background: RowStore,
    background_count: usize,
    groups: Vec<TreeGroup<'a>>,
    simd_level: Level,
}

/// The result of one task.
struct PartialValues<'a> {
    rows: Range<usize>,
    group_index: usize,
    sums: ShapSums<'a>,
}

impl<'a> InterventionalExplainer<'a> {
    /// With `is_hard_voting`, the explained prediction is the fraction of votes for each class.
    pub fn new(
        model: &'a Model,
        background: Matrix,
        is_hard_voting: bool,
        simd_level: Level,
        job: &Job,
    ) -> Result<InterventionalExplainer<'a>> {
        let background_count = background.shape().0;
        validate_matrix(model, background)?;
        ensure!(background_count > 0, "background has 0 rows, expected at least 1");
        let tree_ranges = split_tree_ranges(model, NODES_PER_TASK);
        let groups = job.map_with(tree_ranges, Vec::new, |split_counts, trees| {
            TreeGroup::new(model, trees, background_count, split_counts)
        })?;
        Ok(InterventionalExplainer {
            model,
            channels: OutputChannels::new(model, is_hard_voting),
            background: RowStore::from_matrix(background, 0..background_count, job)?,
            background_count,
            groups,
            simd_level,
        })
    }

    /// Writes the SHAP values to `output`, which has shape (rows, features, prediction entries) and
    /// must be zeroed. Progress is reported in rows.
    pub fn compute_shap_values(&self, matrix: Matrix, output: &mut [f64], job: &Job) -> Result<()> {
        let row_count = matrix.shape().0;
        let prediction_len = self.model.prediction_len();
        let values_per_row = self.model.feature_count() * prediction_len;
        validate_matrix(self.model, matrix)?;
        ensure!(row_count > 0, "X has 0 rows, expected at least 1");
        validate_output_len(output.len(), matrix, values_per_row)?;
        let block_rows = self.select_block_rows(row_count, job.thread_count());
        let group_count = self.groups.len();
        let run_task = |(): &mut (), task: usize| {
            let start_row = task / group_count * block_rows;
            let rows = start_row..row_count.min(start_row + block_rows);
            let group_index = task % group_count;
            let sums = self.sum_group(&self.groups[group_index], matrix, rows.clone(), job)?;
            let count_finished_rows = |groups: usize| rows.len() * groups / group_count;
            job.add_progress(
                count_finished_rows(group_index + 1) - count_finished_rows(group_index),
            );
            Ok(PartialValues { rows, group_index, sums })
        };
        let divisor = self.model.divisor() * self.background_count as f64;
        let add_partial_values = |partial: PartialValues| {
            let features = &self.groups[partial.group_index].features;
            for (block_row, row) in partial.rows.enumerate() {
                for (column, &feature) in features.iter().enumerate() {
                    let values = &mut output[row * values_per_row + feature * prediction_len..];
                    for channel in 0..self.channels.count {
                        let value = partial.sums.get_sum(column, channel, block_row) / divisor;
                        self.channels.add_to_prediction(values, channel, value);
                    }
                }
            }
        };
        let task_count = row_count.div_ceil(block_rows) * group_count;
        job.fold_in_order(0..task_count, || (), run_task, add_partial_values)
    }

    /// The block size affects only the speed, not the result.
    fn select_block_rows(&self, row_count: usize, thread_count: usize) -> usize {
        let mut values_per_row = self.model.feature_count();
        let mut preferred_rows = PREFERRED_BLOCK_ROWS;
        for group in &self.groups {
            values_per_row = values_per_row.max(group.features.len() * self.channels.count);
            for tree in &group.trees {
                values_per_row = values_per_row.max(tree.tree.depth());
                if tree.kernel == Kernel::DensePatterns {
                    // That kernel recomputes the background's patterns for each block.
                    preferred_rows = preferred_rows.max(self.background_count);
                }
            }
        }
        let max_rows = preferred_rows.min(MAX_BLOCK_VALUES.div_ceil(values_per_row));
        let min_block_count = thread_count.div_ceil(self.groups.len());
        row_count.div_ceil(row_count.div_ceil(max_rows).next_multiple_of(min_block_count))
    }

    /// Sums the SHAP values of `rows` over the trees of `group` and the background rows.
    fn sum_group(
        &self,
        group: &TreeGroup,
        matrix: Matrix,
        rows: Range<usize>,
        job: &Job,
    ) -> Result<ShapSums<'_>> {
        let store = RowStore::from_matrix(matrix, rows.clone(), job)?;
        let mut sums = ShapSums::new(group, &self.channels, rows.len())?;
        let mut row_columns = Columns::default();
        row_columns.load(&store, 0..rows.len(), &group.features, job)?;
        let mut background = Columns::default();
        let mut dense_patterns = DensePatterns::default();
        let mut pruned_patterns = PrunedPatterns::default();
        let mut row_pairs = RowPairs::default();
        for tree in group.trees.iter().filter(|tree| tree.tree.node_count() > 1) {
            let is_chunked = tree.kernel != Kernel::DensePatterns;
            let chunk_rows = if is_chunked { MASK_ROWS } else { self.background_count };
            for start_row in (0..self.background_count).step_by(chunk_rows) {
                let chunk = start_row..self.background_count.min(start_row + chunk_rows);
                background.load(&self.background, chunk, &group.features, job)?;
                let input = &KernelInput { tree, rows: &row_columns, background: &background, job };
                let sums = &mut sums;
                let level = self.simd_level;
                match tree.kernel {
                    Kernel::DensePatterns => {
                        dispatch!(level, simd => dense_patterns.add_tree(simd, input, sums))
                    }
                    Kernel::PrunedPatterns => {
                        dispatch!(level, simd => pruned_patterns.add_tree(simd, input, sums))
                    }
                    Kernel::RowPairs => {
                        dispatch!(level, simd => row_pairs.add_tree(simd, input, sums))
                    }
                }?;
            }
        }
        Ok(sums)
    }
}
