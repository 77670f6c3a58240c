//! The rows that one thread owns during a fit, partitioned so that every node is a contiguous range.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::bin_matrix::BinStorage;
use super::feature_groups::{FeatureGroup, GroupedFeature};
use super::gradient_sum::GradientSum;
use super::histogram::clear_histogram;
use super::partition::{CodeSet, gather_dense_codes, partition_row_ids};
use super::row_gradients::RowGradients;
use super::row_sampling::RowSample;
use super::shard_rows::{MIN_PREFETCHED_MATRIX_ROWS, ShardRows};
use crate::error::Result;
use crate::memory::{try_resize, try_zeroed};
use crate::parallel::Job;

/// The number of rows that a histogram accumulates between two checks for cancellation.
const ROWS_PER_CANCELLATION_CHECK: usize = 1 << 18;

/// A split, in the form that partitions rows.
#[derive(Clone, Copy)]
pub(crate) struct PartitionRequest<'a> {
    pub node: usize,
    pub group: &'a FeatureGroup,
    pub feature: &'a GroupedFeature,
    /// Indexed by the bin of `feature`.
    pub goes_left: &'a [bool],
}

/// The alignment prevents false sharing between threads.
#[repr(align(128))]
pub(crate) struct RowShard {
    /// The index of its first row.
    pub row_offset: usize,
    pub gradients: RowGradients,
    pub total: GradientSum,
    /// The histogram of each matrix at the index of its first group, for nodes that are large enough
    /// to be row-parallel.
    pub histograms: Vec<Vec<GradientSum>>,
    row_count: usize,
    exceeds_cache: bool,
    /// Relative to `row_offset`, and ascending within each node.
    row_ids: Vec<u32>,
    right_buffer: Vec<u32>,
    /// Indexed by node.
    node_ranges: Vec<NodeRanges>,
}

/// A node's ranges of [`RowShard::row_ids`].
#[derive(Clone)]
struct NodeRanges {
    in_bag: Range<usize>,
    /// The rows that `subsample` omits. They are in no histogram, but get the value of their leaf.
    out_of_bag: Range<usize>,
}

impl RowShard {
    pub fn new(rows: Range<usize>, matrix_count: usize) -> Result<RowShard> {
        Ok(RowShard {
            row_offset: rows.start,
            gradients: RowGradients::new(rows.len())?,
            total: GradientSum::default(),
            histograms: Vec::new(),
            row_count: rows.len(),
            exceeds_cache: rows.len() * matrix_count >= MIN_PREFETCHED_MATRIX_ROWS,
            row_ids: try_zeroed(rows.len())?,
            right_buffer: try_zeroed(rows.len())?,
            node_ranges: Vec::new(),
        })
    }

    /// Assigns all rows to the root.
    #[inline(always)]
    pub fn reset_partition(&mut self) {
        self.row_ids.iter_mut().zip(0..).for_each(|(row_id, index)| *row_id = index);
        self.node_ranges.clear();
        self.node_ranges.push(NodeRanges { in_bag: 0..self.row_count, out_of_bag: 0..0 });
    }

    /// Restricts the root and `total` to the rows of `sample`.
    pub fn apply_sample(&mut self, sample: &RowSample) {
        let rows = self.row_offset..self.row_offset + self.row_count;
        let in_bag_count = sample.count_in_bag_rows(rows.clone());
        let mut in_bag_index = 0;
        let mut out_of_bag_index = in_bag_count;
        let mut row_id = 0;
        sample.for_each_row(rows, |is_in_bag| {
            let index = std::hint::select_unpredictable(is_in_bag, in_bag_index, out_of_bag_index);
            self.row_ids[index] = row_id;
            in_bag_index += usize::from(is_in_bag);
            out_of_bag_index += usize::from(!is_in_bag);
            row_id += 1;
        });
        self.node_ranges[0] =
            NodeRanges { in_bag: 0..in_bag_count, out_of_bag: in_bag_count..self.row_count };
        self.total = self.row_ids[in_bag_count..]
            .iter()
            .fold(self.total, |sum, &row_id| sum - self.gradients.get_row_sum(row_id as usize));
    }

    /// The in-bag rows of `node`, relative to `row_offset`.
    pub fn node_row_ids(&self, node: usize) -> &[u32] {
        &self.row_ids[self.node_ranges[node].in_bag.clone()]
    }

    /// The other rows of `node`.
    pub fn out_of_bag_row_ids(&self, node: usize) -> &[u32] {
        &self.row_ids[self.node_ranges[node].out_of_bag.clone()]
    }

    /// Iterates over the rows of `node`, in chunks between which a job checks for cancellation.
    #[inline(always)]
    pub fn iter_row_chunks(&self, node: usize) -> impl Iterator<Item = ShardRows<'_>> {
        self.node_row_ids(node).chunks(ROWS_PER_CANCELLATION_CHECK).map(|row_ids| ShardRows {
            row_offset: self.row_offset,
            row_ids,
            row_count: self.row_count,
            gradients: &self.gradients,
            exceeds_cache: self.exceeds_cache,
        })
    }

    /// Fills `self.histograms` with the rows of `node`.
    #[simd]
    pub fn build_histograms<S: Simd>(
        &mut self,
        simd: S,
        node: usize,
        groups: &[FeatureGroup],
        job: &Job,
    ) -> Result<()> {
        let mut histograms = std::mem::take(&mut self.histograms);
        histograms.resize(groups.len(), Vec::new());
        for (group, histogram) in groups.iter().zip(&mut histograms) {
            if group.first_bundle > 0 {
                continue;
            }
            try_resize(histogram, group.matrix.bin_count(), GradientSum::default())?;
            clear_histogram(histogram, &group.matrix.accumulated_ranges);
            for rows in self.iter_row_chunks(node) {
                job.check_cancelled()?;
                group.matrix.accumulate_rows(simd, rows, histogram);
            }
        }
        self.histograms = histograms;
        Ok(())
    }

    /// Partitions the rows of a node between two new nodes, which get the next two indices.
    #[simd]
    pub fn partition_node<S: Simd>(&mut self, simd: S, request: PartitionRequest) -> Result<()> {
        self.node_ranges.try_reserve(2)?;
        let mut left = self.node_ranges[request.node].clone();
        let mut right = left.clone();
        let range_pairs =
            [[&mut left.in_bag, &mut right.in_bag], [&mut left.out_of_bag, &mut right.out_of_bag]];
        for [left_range, right_range] in range_pairs {
            if left_range.start < left_range.end {
                left_range.end = self.partition_range(simd, request, left_range.clone());
                right_range.start = left_range.end;
            }
        }
        self.node_ranges.extend([left, right]);
        Ok(())
    }

    /// Partitions a `range` of `row_ids`, and returns the index of the first row that goes right.
    #[inline(always)]
    fn partition_range<S: Simd>(
        &mut self,
        simd: S,
        PartitionRequest { group, feature, goes_left, .. }: PartitionRequest,
        range: Range<usize>,
    ) -> usize {
        let row_ids = &mut self.row_ids[range.clone()];
        let right_buffer = &mut self.right_buffer[..];
        let left_count = match (&group.matrix.storage, &feature.bundle) {
            (BinStorage::Dense { .. }, Some(bundle)) => {
                let codes = &group.bundle_codes[bundle.index][self.row_offset..];
                let sides = bundle.bin_by_code.iter().map(|&bin| goes_left[usize::from(bin)]);
                let left_codes = CodeSet::from_members(sides);
                partition_row_ids(
                    simd,
                    row_ids,
                    right_buffer,
                    left_codes,
                    #[inline(always)]
                    |row_ids, output| gather_dense_codes(codes, row_ids, output),
                )
            }
            (BinStorage::Sparse { row_offsets, bins }, _) => {
                let offsets = &row_offsets[self.row_offset..];
                let start_bin = feature.bin_range.start;
                let implicit_goes_left = feature.implicit_bin.is_some_and(|bin| goes_left[bin]);
                let is_left = |row_id: usize| {
                    let row_bins = &bins[offsets[row_id]..offsets[row_id + 1]];
                    let index = row_bins.partition_point(|&bin| (bin as usize) < start_bin);
                    *row_bins
                        .get(index)
                        .and_then(|&bin| goes_left.get(bin as usize - start_bin))
                        .unwrap_or(&implicit_goes_left)
                };
                let left_codes = CodeSet::from_members([false, true].into_iter());
                partition_row_ids(simd, row_ids, right_buffer, left_codes, |row_ids, output| {
                    for (code, &row_id) in output.iter_mut().zip(row_ids) {
                        *code = is_left(row_id as usize).into();
                    }
                })
            }
            (BinStorage::Dense { .. }, None) => {
                unreachable!("every feature of a dense group is in a bundle")
            }
        };
        range.start + left_count
    }
}
