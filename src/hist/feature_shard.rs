//! The feature groups that one thread owns, with their cached histograms of the splittable leaves.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::category_sorter::CategorySorter;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_groups::FeatureGroup;
use super::gradient_sum::GradientSum;
use super::histogram::clear_histogram;
use super::row_shard::RowShard;
use super::splitter::{LeafSplitter, SplitInfo};
use crate::error::Result;
use crate::memory::try_resize;
use crate::parallel::Job;

/// The histograms and splits to compute for a node and its larger sibling.
pub(crate) struct HistogramRequest<'a> {
    pub node: usize,
    pub total: GradientSum,
    /// Whether the row shards have already accumulated the node's rows.
    pub built_by_row_shards: bool,
    /// The cache slot for the node's histogram.
    pub slot: usize,
    /// The cache slot of the parent's histogram, which subtraction turns into the sibling's.
    pub parent_slot: Option<usize>,
    /// For the node and its sibling, if they can be split.
    pub splitters: [Option<LeafSplitter<'a>>; 2],
}

/// The alignment prevents false sharing between threads.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct FeatureShard {
    pub group_range: Range<usize>,
    /// The best split for each splitter of the last request.
    pub best_splits: [SplitInfo; 2],
    /// Indexed by slot, then by group.
    cached_histograms: Vec<CumulativeHistogram>,
    histogram: Vec<GradientSum>,
    category_sorter: CategorySorter,
}

impl FeatureShard {
    pub fn new(group_range: Range<usize>) -> FeatureShard {
        FeatureShard { group_range, ..FeatureShard::default() }
    }

    pub fn cached_histogram(&self, slot: usize, group_index: usize) -> &CumulativeHistogram {
        &self.cached_histograms[self.cache_index(slot, group_index)]
    }

    #[cfg(test)]
    pub fn allocated_slot_count(&self) -> usize {
        self.cached_histograms.len() / self.group_range.len()
    }

    fn cache_index(&self, slot: usize, group_index: usize) -> usize {
        slot * self.group_range.len() + group_index - self.group_range.start
    }

    /// Builds and searches one group's histogram at a time, while it is in the CPU cache.
    #[simd]
    pub fn find_best_splits<S: Simd>(
        &mut self,
        simd: S,
        request: &HistogramRequest,
        groups: &[FeatureGroup],
        row_shards: &[RowShard],
        job: &Job,
    ) -> Result<()> {
        let cache_len =
            self.cached_histograms.len().max((request.slot + 1) * self.group_range.len());
        self.cached_histograms.try_reserve(cache_len - self.cached_histograms.len())?;
        self.cached_histograms.resize_with(cache_len, CumulativeHistogram::default);
        self.best_splits = Default::default();
        for group_index in self.group_range.clone() {
            let group = &groups[group_index];
            let node_index = self.cache_index(request.slot, group_index);
            let sibling_index =
                request.parent_slot.map_or(node_index, |slot| self.cache_index(slot, group_index));
            let histogram = &mut self.histogram;
            let bin_count = histogram.len().max(group.bin_count);
            try_resize(histogram, bin_count, GradientSum::default())?;
            clear_histogram(histogram, &group.accumulated_ranges);
            if request.built_by_row_shards {
                let first_index = groups[..=group_index]
                    .iter()
                    .rposition(|group| group.first_bundle == 0)
                    .unwrap_or(0);
                for shard in row_shards {
                    group.merge_histogram(&shard.histograms[first_index], histogram);
                }
            } else {
                for rows in row_shards.iter().flat_map(|shard| shard.iter_row_chunks(request.node))
                {
                    job.check_cancelled()?;
                    group.accumulate_rows(simd, rows, histogram);
                }
            }
            let cumulative = &mut self.cached_histograms[node_index];
            cumulative.resize(group.sum_count)?;
            group.compute_cumulative_histogram(simd, histogram, request.total, cumulative);
            let cache_indices = [node_index, sibling_index];
            if let Ok([child, parent]) = self.cached_histograms.get_disjoint_mut(cache_indices) {
                parent.subtract(child);
            }
            let searches = request.splitters.iter().zip(cache_indices);
            for ((splitter, cache_index), best_split) in searches.zip(&mut self.best_splits) {
                if let Some(splitter) = splitter {
                    splitter.find_best_split(
                        simd,
                        group_index,
                        group,
                        &self.cached_histograms[cache_index],
                        &mut self.category_sorter,
                        best_split,
                    )?;
                }
            }
        }
        Ok(())
    }
}
