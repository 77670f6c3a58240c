//! Divides a SHAP computation into tasks, and sums their results in a fixed order.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};

use super::output_block::OutputBlock;
use super::output_channels::OutputChannels;
use super::partial_values::{PartialShapValues, ShapKind, count_pairs};
use super::quadrature::{LANE_COUNT, QuadraturePoints, compute_quadrature_rule};
use super::traversal::ShapTraversal;
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::explain::row_store::RowStore;
use crate::memory::{try_collect, try_resize};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::{validate_matrix, validate_output_len};

/// Rows per traversal, which amortize its scalar work. Measured: 64 rows are 15% slower, and 256
/// are no faster, because fewer tiles fit in the L1 cache.
const MAX_BLOCK_ROWS: usize = 16 * LANE_COUNT;
/// The minimum node count of a task's trees, which amortizes adding its result to the output.
const NODES_PER_TASK: usize = 1 << 15;
/// The same per sum of a row's interactions. It also keeps the sums of a block's tasks within a few
/// times the size of the model.
const NODES_PER_INTERACTION_SUM: usize = 8;
/// Blocks get fewer rows to stay below this number of sums: 16 MiB, a typical L3 cache.
const MAX_BLOCK_SUMS: usize = 1 << 21;
/// SHAP values have few sums per split, so for them fewer rows than this never pay.
const MIN_VALUE_BLOCK_ROWS: usize = 4 * LANE_COUNT;
/// With this many blocks per thread, the blocks alone balance the load.
const BLOCKS_PER_THREAD: usize = 8;

/// Computes SHAP values or interaction values for the predictions of a model.
pub struct ShapExplainer<'a> {
    model: &'a Model,
    kind: ShapKind,
    channels: OutputChannels,
    /// For each tree, the number of quadrature points at which the result is exact.
    point_counts: Vec<usize>,
    /// By point count.
    quadrature_rules: BTreeMap<usize, Vec<QuadraturePoints>>,
    simd_level: Level,
}

/// A block of rows and a range of trees.
struct ShapTask {
    rows: Range<usize>,
    trees: Range<usize>,
}

impl<'a> ShapExplainer<'a> {
    /// With `is_hard_voting`, the explained prediction is the fraction of votes for each class.
    pub fn new(
        model: &'a Model,
        kind: ShapKind,
        is_hard_voting: bool,
        simd_level: Level,
        job: &Job,
    ) -> Result<ShapExplainer<'a>> {
        let point_counts = job.map_with(model.trees(), Vec::new, |split_counts, tree| {
            Ok(tree.max_path_feature_count(split_counts)?.div_ceil(2).max(1))
        })?;
        let mut quadrature_rules = BTreeMap::new();
        for &point_count in &point_counts {
            if let Entry::Vacant(entry) = quadrature_rules.entry(point_count) {
                entry.insert(compute_quadrature_rule(point_count, job)?);
            }
        }
        let channels = OutputChannels::new(model, is_hard_voting);
        Ok(ShapExplainer { model, kind, channels, point_counts, quadrature_rules, simd_level })
    }

    /// Writes the attributions to `output`, which must be zeroed. Its shape is (rows, features,
    /// prediction entries), with a second axis of features for [`ShapKind::Interactions`]. Returns
    /// the expected prediction. Progress is reported in rows.
    pub fn compute_shap_values(
        &self,
        matrix: Matrix,
        output: &mut [f64],
        job: &Job,
    ) -> Result<Vec<f64>> {
        let model = self.model;
        let row_count = matrix.shape().0;
        let values_per_row =
            self.kind.count_attributions(model.feature_count()) * model.prediction_len();
        validate_matrix(model, matrix)?;
        ensure!(row_count > 0, "X has 0 rows, expected at least 1");
        validate_output_len(output.len(), matrix, values_per_row)?;
        let min_node_count = match self.kind {
            ShapKind::Values => NODES_PER_TASK,
            ShapKind::Interactions => {
                NODES_PER_TASK.max(NODES_PER_INTERACTION_SUM * self.bound_sum_count())
            }
        };
        let tree_ranges = split_tree_ranges(model, min_node_count);
        let min_block_count = job.thread_count().div_ceil(tree_ranges.len().max(1));
        let block_rows = self.select_block_rows(row_count.div_ceil(min_block_count));
        let mut baseline = model.baseline();
        if self.channels.is_binary {
            baseline[0] = 1.0;
        }
        let block_values = output.chunks_mut(block_rows * values_per_row);
        let mut blocks =
            try_collect(block_values.enumerate().map(|(index, values)| OutputBlock {
                model,
                channels: &self.channels,
                rows: index * block_rows..row_count.min((index + 1) * block_rows),
                values,
                expected_values: baseline.clone(),
            }))?;
        if tree_ranges.len() == 1 || blocks.len() >= BLOCKS_PER_THREAD * job.thread_count() {
            self.run_blocks_in_parallel(matrix, &tree_ranges, &mut blocks, job)?;
        } else {
            self.run_tasks_in_parallel(matrix, &tree_ranges, &mut blocks, job)?;
        }
        Ok(blocks.swap_remove(0).expected_values)
    }

    /// Runs all tasks of a block on one thread, which also writes its output.
    fn run_blocks_in_parallel(
        &self,
        matrix: Matrix,
        tree_ranges: &[Range<usize>],
        blocks: &mut [OutputBlock],
        job: &Job,
    ) -> Result<()> {
        job.map_with(blocks, Vec::new, |feature_indices, block| {
            tree_ranges.iter().try_for_each(|trees| {
                let task = ShapTask { rows: block.rows.clone(), trees: trees.clone() };
                block.add_partial_values(&self.run_task(matrix, task, feature_indices, job)?, job)
            })
        })?;
        Ok(())
    }

    /// Runs the tasks of a block on several threads, and adds their results in the same order as
    /// [`ShapExplainer::run_blocks_in_parallel`].
    fn run_tasks_in_parallel(
        &self,
        matrix: Matrix,
        tree_ranges: &[Range<usize>],
        blocks: &mut [OutputBlock],
        job: &Job,
    ) -> Result<()> {
        let row_ranges = try_collect(blocks.iter().map(|block| block.rows.clone()))?;
        let tasks = row_ranges.iter().enumerate().flat_map(|(block_index, rows)| {
            tree_ranges.iter().map(move |trees| {
                (block_index, ShapTask { rows: rows.clone(), trees: trees.clone() })
            })
        });
        let mut status = Ok(());
        job.fold_in_order(
            tasks,
            Vec::new,
            |feature_indices, (block_index, task)| {
                Ok((block_index, self.run_task(matrix, task, feature_indices, job)?))
            },
            |(block_index, partial)| {
                if status.is_ok() {
                    status = blocks[block_index].add_partial_values(&partial, job);
                }
            },
        )?;
        status
    }

    /// An upper bound on the number of sums that a task has for each row.
    fn bound_sum_count(&self) -> usize {
        let feature_count = self.model.feature_count();
        let entry_count = match self.kind {
            ShapKind::Values => feature_count,
            ShapKind::Interactions => {
                // Half of the nodes are splits, and a path has at most two features per point.
                let trees = self.model.trees().iter().zip(&self.point_counts);
                let pair_counts = trees.map(|(tree, point_count)| tree.node_count() * point_count);
                count_pairs(feature_count).min(pair_counts.sum())
            }
        };
        entry_count * self.channels.count
    }

    /// The rows per block, which are full vectors or a single row. `preferred_rows` balances the
    /// load of the threads.
    fn select_block_rows(&self, preferred_rows: usize) -> usize {
        let min_rows = if self.kind == ShapKind::Values { MIN_VALUE_BLOCK_ROWS } else { 1 };
        let max_rows =
            (MAX_BLOCK_SUMS / self.bound_sum_count().max(1)).clamp(min_rows, MAX_BLOCK_ROWS);
        let group_count = preferred_rows.div_ceil(LANE_COUNT).min(max_rows / LANE_COUNT);
        (group_count * LANE_COUNT).max(1)
    }

    /// `feature_indices` is scratch space that holds only zeros between successful calls.
    fn run_task(
        &self,
        matrix: Matrix,
        task: ShapTask,
        feature_indices: &mut Vec<u32>,
        job: &Job,
    ) -> Result<PartialShapValues> {
        try_resize(feature_indices, self.model.feature_count(), 0)?;
        let rows = RowStore::from_matrix(matrix, task.rows.clone(), job)?;
        let partial = dispatch!(self.simd_level, simd => match task.rows.len() {
            1 => self.traverse_trees::<_, true>(simd, &rows, &task, feature_indices, job),
            _ => self.traverse_trees::<_, false>(simd, &rows, &task, feature_indices, job),
        })?;
        job.add_progress(if task.trees.start == 0 { task.rows.len() } else { 0 });
        Ok(partial)
    }

    #[inline(always)]
    fn traverse_trees<S: Simd, const SINGLE_ROW: bool>(
        &self,
        simd: S,
        rows: &RowStore,
        task: &ShapTask,
        feature_indices: &mut [u32],
        job: &Job,
    ) -> Result<PartialShapValues> {
        let mut traversal = ShapTraversal::<S, SINGLE_ROW>::new(
            self.kind,
            rows,
            task.rows.len(),
            &self.channels,
            feature_indices,
        );
        for tree_index in task.trees.clone() {
            let tree = &self.model.trees()[tree_index];
            let start_channel = self.model.prediction_range(tree_index).start;
            let rule = &self.quadrature_rules[&self.point_counts[tree_index]];
            traversal.add_tree(simd, tree, start_channel, rule, job)?;
        }
        Ok(traversal.finish())
    }
}

/// Divides the trees among tasks. The ranges do not depend on the rows or the thread count.
pub(super) fn split_tree_ranges(model: &Model, min_node_count: usize) -> Vec<Range<usize>> {
    let mut tree_ranges = Vec::new();
    let mut start = 0;
    let mut node_count = 0;
    for (tree, end) in model.trees().iter().zip(1..) {
        node_count += tree.node_count();
        if node_count >= min_node_count || end == model.trees().len() {
            tree_ranges.push(start..end);
            start = end;
            node_count = 0;
        }
    }
    tree_ranges
}
