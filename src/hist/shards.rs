//! Divides the rows and the feature groups among threads, and runs each parallel step of a tree.

use std::ops::Add;

use fearless_simd::dispatch;

use super::bin_matrix::BinMatrix;
use super::context::BoostingContext;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_groups::{FeatureGroup, iter_matrices};
use super::feature_shard::{FeatureShard, HistogramRequest};
use super::gradient_sum::GradientSum;
use super::objective::Objective;
use super::quantization::GradientMoments;
use super::row_gradients::GradientRequest;
use super::row_sampling::RowSample;
use super::row_shard::{PartitionRequest, RowShard};
use super::splitter::SplitInfo;
use crate::error::Result;
use crate::parallel::TaskScheduler;

/// Histograms are built row-parallel if each row shard has this many entries per bin to merge.
const MIN_ENTRIES_PER_BIN: usize = 1;

/// The row shards and the feature shards of one tree grower.
pub(super) struct Shards {
    pub row_shards: Vec<RowShard>,
    pub feature_shards: Vec<FeatureShard>,
    /// The minimum row count of a node whose histograms the row shards build.
    pub row_parallel_min_rows: usize,
}

impl Shards {
    pub fn new(
        groups: &[FeatureGroup],
        objective: &Objective,
        thread_count: usize,
    ) -> Result<Self> {
        let row_count = objective.row_count;
        let matrix_count = iter_matrices(groups).count();
        let shard_rows = objective.rows_per_thread(thread_count);
        let row_shards = (0..row_count)
            .step_by(shard_rows)
            .map(|start| RowShard::new(start..row_count.min(start + shard_rows), matrix_count))
            .collect::<Result<_>>()?;
        let feature_shard_count = thread_count.min(groups.len());
        let get_start_group = |shard: usize| shard * groups.len() / feature_shard_count;
        let feature_shards = (0..feature_shard_count)
            .map(|shard| FeatureShard::new(get_start_group(shard)..get_start_group(shard + 1)))
            .collect();
        let row_parallel_min_rows = if thread_count > 1 && matrix_count < 2 * thread_count {
            let ranges = groups.iter().flat_map(|group| &group.accumulated_ranges);
            let bin_count: usize = ranges.map(|range| range.len()).sum();
            let entry_count: usize = iter_matrices(groups).map(BinMatrix::entry_count).sum();
            let min_entry_count = MIN_ENTRIES_PER_BIN * thread_count * bin_count;
            min_entry_count.saturating_mul(objective.sample_count) / entry_count.max(1)
        } else {
            usize::MAX
        };
        Ok(Shards { row_shards, feature_shards, row_parallel_min_rows })
    }

    /// Assigns all rows to the root and computes their gradients. Returns the moments of all rows.
    pub fn compute_gradients(
        &mut self,
        context: &BoostingContext,
        request: GradientRequest,
        scheduler: &TaskScheduler,
    ) -> Result<GradientMoments> {
        scheduler.for_each_task(self.row_shards.iter_mut(), |shard| {
            dispatch!(context.simd_level, simd => {
                shard.reset_partition();
                shard.total = shard.gradients.compute_gradients(simd, request, shard.row_offset)?;
                Ok(())
            })
        })?;
        let page_moments =
            self.row_shards.iter().flat_map(|shard| &shard.gradients.moments).copied();
        Ok(page_moments.fold(GradientMoments::default(), GradientMoments::add))
    }

    /// Restricts the root to the rows of `sample`.
    pub fn apply_sample(&mut self, sample: &RowSample, scheduler: &TaskScheduler) -> Result<()> {
        scheduler.for_each_task(self.row_shards.iter_mut(), |shard| {
            shard.apply_sample(sample);
            Ok(())
        })
    }

    /// Returns the sum over the rows of the root.
    pub fn sum_gradients(&self) -> GradientSum {
        self.row_shards.iter().fold(GradientSum::default(), |sum, shard| sum + shard.total)
    }

    /// Runs the row-parallel step: applies `partition`, and builds the histograms of `histogram_node`.
    pub fn process_rows(
        &mut self,
        context: &BoostingContext,
        partition: Option<PartitionRequest>,
        histogram_node: Option<usize>,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let job = scheduler.job;
        scheduler.for_each_task(self.row_shards.iter_mut(), |shard| {
            dispatch!(context.simd_level, simd => {
                if let Some(partition) = partition {
                    shard.partition_node(simd, partition)?;
                }
                match histogram_node {
                    Some(node) => shard.build_histograms(simd, node, &context.feature_groups, job),
                    None => job.check_cancelled(),
                }
            })
        })
    }

    /// Runs the feature-parallel step. Returns the best split for each splitter of `request`.
    pub fn find_best_splits(
        &mut self,
        context: &BoostingContext,
        request: &HistogramRequest,
        scheduler: &TaskScheduler,
    ) -> Result<[SplitInfo; 2]> {
        let job = scheduler.job;
        let groups = &context.feature_groups;
        let row_shards = &self.row_shards;
        scheduler.for_each_task(self.feature_shards.iter_mut(), |shard| {
            dispatch!(context.simd_level, simd => {
                shard.find_best_splits(simd, request, groups, row_shards, job)
            })
        })?;
        let mut best_splits = [SplitInfo::default(); 2];
        for shard in &self.feature_shards {
            for (best_split, candidate) in best_splits.iter_mut().zip(shard.best_splits) {
                best_split.update_if_better(candidate);
            }
        }
        Ok(best_splits)
    }

    pub fn cached_histogram(&self, slot: usize, group_index: usize) -> &CumulativeHistogram {
        let owner =
            self.feature_shards.iter().find(|shard| shard.group_range.contains(&group_index));
        owner.expect("every group is in a feature shard").cached_histogram(slot, group_index)
    }
}
