//! The output of one task: the SHAP values of a block of rows for a group of trees.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::tree_group::{GroupTree, Kernel, TreeGroup};
use crate::error::Result;
use crate::explain::shap::output_channels::OutputChannels;
use crate::memory::{try_with_capacity, try_zeroed};

/// The number of `f64` lanes in a vector of sums.
const LANE_COUNT: usize = 8;
/// The number of scattered sums that are loaded before any is stored, so that their latencies overlap.
const SCATTER_BATCH_LEN: usize = 4;

/// A non-zero entry of a leaf's prediction.
#[derive(Clone, Copy)]
struct ChannelValue {
    channel: usize,
    value: f64,
}

/// SHAP values by row, channel and column, summed over trees and background rows.
pub(super) struct ShapSums<'a> {
    sums: Vec<f64>,
    row_stride: usize,
    channel_stride: usize,
    column_stride: usize,
    channels: &'a OutputChannels,
    /// The prediction of the selected leaf.
    leaf_values: Vec<ChannelValue>,
}

/// The SHAP values of a leaf's indicator function, by pattern and slot.
pub(super) struct LeafTable<'a> {
    pub values: &'a [f64],
    /// The number of `values` per pattern.
    pub stride: usize,
    /// The column of each slot.
    pub columns: &'a [u32],
    /// The index of each row's pattern.
    pub pattern_indices: &'a [u32],
}

impl<'a> ShapSums<'a> {
    pub fn new(group: &TreeGroup, channels: &'a OutputChannels, row_count: usize) -> Result<Self> {
        let column_count = group.features.len().next_multiple_of(LANE_COUNT);
        // Only that kernel updates consecutive rows.
        let is_column_major = group.trees.iter().all(|tree| tree.kernel == Kernel::DensePatterns);
        Ok(ShapSums {
            sums: try_zeroed(column_count * channels.count * row_count)?,
            row_stride: if is_column_major { 1 } else { channels.count * column_count },
            channel_stride: if is_column_major { column_count * row_count } else { column_count },
            column_stride: if is_column_major { row_count } else { 1 },
            channels,
            leaf_values: try_with_capacity(channels.count)?,
        })
    }

    /// Selects the leaf that the `add` methods multiply by. Returns whether it has a non-zero value.
    #[inline(always)]
    pub fn select_leaf(&mut self, tree: &GroupTree, leaf: usize) -> bool {
        self.leaf_values.clear();
        self.channels.for_each_value(tree.tree.leaf_value(leaf), |channel, value| {
            if value != 0.0 {
                self.leaf_values
                    .push(ChannelValue { channel: tree.start_channel + channel, value });
            }
        });
        !self.leaf_values.is_empty()
    }

    /// Adds `weight` times the selected leaf to one feature of one row.
    #[inline(always)]
    pub fn add_weight(&mut self, row: usize, column: u32, weight: f64) {
        let offset = row * self.row_stride + column as usize * self.column_stride;
        for &ChannelValue { channel, value } in &self.leaf_values {
            self.sums[offset + channel * self.channel_stride] += value * weight;
        }
    }

    /// Adds `table` times the selected leaf to every row.
    pub fn add_to_all_rows(&mut self, table: &LeafTable) {
        for &ChannelValue { channel, value } in &self.leaf_values {
            for (slot, &column) in table.columns.iter().enumerate() {
                let offset = channel * self.channel_stride + column as usize * self.column_stride;
                let sums = &mut self.sums[offset..];
                let weights = &table.values[slot..];
                for (row, &index) in table.pattern_indices.iter().enumerate() {
                    sums[row * self.row_stride] += value * weights[index as usize * table.stride];
                }
            }
        }
    }

    /// Adds `table` times the selected leaf to `rows`. The layout must be row-major.
    pub fn scatter_to_rows(&mut self, table: &LeafTable, rows: &[u32]) {
        let (batches, tail) = table.columns.as_chunks::<SCATTER_BATCH_LEN>();
        self.update_rows(
            table,
            rows,
            #[inline(always)]
            |sums, weights, value| {
                scatter_batches(sums, batches, weights, value);
                scatter_batches(
                    sums,
                    tail.as_chunks::<1>().0,
                    &weights[batches.len() * SCATTER_BATCH_LEN..],
                    value,
                );
            },
        );
    }

    /// [`ShapSums::scatter_to_rows`] for a table in which slot `i` is column `i`.
    #[inline(always)]
    pub fn add_vectors_to_rows<S: Simd>(&mut self, simd: S, table: &LeafTable, rows: &[u32]) {
        self.update_rows(
            table,
            rows,
            #[inline(always)]
            |sums, weights, value| {
                let sums = sums[..weights.len()].as_chunks_mut::<LANE_COUNT>().0;
                for (index, weights) in weights.as_chunks().0.iter().enumerate() {
                    let terms = f64x8::load_array_ref(simd, weights) * value;
                    (f64x8::load_array_ref(simd, &sums[index]) + terms)
                        .store_array(&mut sums[index]);
                }
            },
        );
    }

    /// Calls `update` with a row's sums in one channel, its table entry, and the selected leaf's
    /// value in that channel.
    #[inline(always)]
    fn update_rows(
        &mut self,
        table: &LeafTable,
        rows: &[u32],
        update: impl Fn(&mut [f64], &[f64], f64),
    ) {
        debug_assert_eq!(self.column_stride, 1);
        for &ChannelValue { channel, value } in &self.leaf_values {
            let channel_sums = &mut self.sums[channel * self.channel_stride..];
            for (index, &row) in rows.iter().enumerate() {
                let offset = table.pattern_indices[index] as usize * table.stride;
                let weights = &table.values[offset..][..table.stride];
                update(&mut channel_sums[row as usize * self.row_stride..], weights, value);
            }
        }
    }

    #[inline(always)]
    pub fn get_sum(&self, column: usize, channel: usize, row: usize) -> f64 {
        self.sums
            [row * self.row_stride + channel * self.channel_stride + column * self.column_stride]
    }
}

/// Adds `value` times `weights` to the sums of `column_batches`, which must be distinct.
#[inline(always)]
fn scatter_batches<const LEN: usize>(
    sums: &mut [f64],
    column_batches: &[[u32; LEN]],
    weights: &[f64],
    value: f64,
) {
    for (batch, &columns) in column_batches.iter().enumerate() {
        let weights = &weights[batch * LEN..][..LEN];
        let mut new_sums = [0.0; LEN];
        for (index, sum) in new_sums.iter_mut().enumerate() {
            *sum = sums[columns[index] as usize] + value * weights[index];
        }
        for (index, &sum) in new_sums.iter().enumerate() {
            sums[columns[index] as usize] = sum;
        }
    }
}
