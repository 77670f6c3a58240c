//! Predicts batches with the bit-sliced tops of the trees, and traverses the nodes below them.

use std::ops::Range;

use fearless_simd::Level;

use super::batching::{
    balance_batch_rows, compute_max_batch_rows, compute_row_bytes, is_wide_sparse,
};
use super::class_sum::ClassSum;
use super::leaf_sums::{divide_sums, fill_baseline};
use super::preload::{is_cache_cold, preload_tree};
use super::row_batch::RowBatch;
use super::vector_traversal::{LeafId, StartNodes, VectorTraversal};
use crate::compiled::{BitslicedTrees, TILE_ROWS, TileIndices, TileScratch};
use crate::data::Matrix;
use crate::error::Result;
use crate::memory::try_resize;
use crate::model::Model;
use crate::parallel::Job;

/// The number of trees that are evaluated while the bitmap index of a tile is in the cache.
pub(super) const MAX_GROUP_TREES: usize = 16;
/// A group has fewer trees if its exits would exceed half an L2 cache.
const MAX_GROUP_EXITS: usize = 1 << 16;
/// No model is faster with fewer rows in a tile.
const MIN_TILE_ROWS: usize = 8;
/// Limits the rows of a tile, and the bitmap indices of a batch.
const MAX_BUFFER_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
pub(super) struct TiledModel<'a> {
    pub model: &'a Model,
    pub compiled: &'a BitslicedTrees,
    pub simd_level: Level,
}

/// A batch of rows and their bitmap indices.
#[derive(Default)]
pub(super) struct IndexedBatch {
    pub rows: RowBatch,
    indices: TileIndices,
}

#[derive(Default)]
pub(super) struct TaskBuffers {
    pub batch: IndexedBatch,
    scratch: LeafScratch,
    tile_sums: Vec<f64>,
}

/// Scratch space for [`TiledModel::for_each_value_index`].
#[derive(Default)]
pub(super) struct LeafScratch {
    tile: TileScratch,
    exits: Vec<u32>,
    start_nodes: Vec<u32>,
}

fn compute_max_tile_rows(model: &Model) -> usize {
    (MAX_BUFFER_BYTES / compute_row_bytes(model, size_of::<f64>())).min(TILE_ROWS)
}

impl<'a> TiledModel<'a> {
    /// Returns the compiled `model`, if it is faster than traversal for `matrix`.
    pub fn select_for_input(model: &'a Model, matrix: Matrix, job: &Job) -> Result<Option<Self>> {
        let row_count = matrix.shape().0;
        let tile_rows = row_count.min(compute_max_tile_rows(model));
        if tile_rows < MIN_TILE_ROWS || is_wide_sparse(matrix) {
            return Ok(None);
        }
        let sizes = model.get_tree_sizes();
        // With few rows per node, the time goes to cache misses below the tops. The interleaved
        // traversal overlaps those across trees.
        let batch_rows = row_count.min(compute_max_batch_rows(model, matrix, size_of::<f64>()));
        if !sizes.keeps_whole_trees()
            && is_cache_cold(sizes.node_count / sizes.tree_count, batch_rows)
        {
            return Ok(None);
        }
        let break_even_rows = sizes.estimate_break_even_rows();
        let compile = || BitslicedTrees::compile_trees(model.trees(), sizes, job);
        let compiled =
            model.bitsliced_trees().get_or_compile(row_count, break_even_rows, compile)?;
        let compiled = compiled.filter(|compiled| tile_rows >= compiled.min_tile_rows());
        Ok(compiled.map(|compiled| TiledModel { model, compiled, simd_level: Level::new() }))
    }

    /// Writes the prediction for each row to `output`, whose length the caller has validated.
    pub fn predict(self, matrix: Matrix, output: &mut [f64], job: &Job) -> Result<()> {
        let prediction_len = self.model.prediction_len();
        let batch_rows = self.compute_batch_rows(matrix, size_of::<f64>(), job.thread_count());
        let tasks = output.chunks_mut(batch_rows * prediction_len).zip((0..).step_by(batch_rows));
        job.map_with(tasks, TaskBuffers::default, |buffers, (sums, start_row)| {
            self.load_batch(
                matrix,
                start_row..start_row + sums.len() / prediction_len,
                &mut buffers.batch,
            )?;
            match self.compiled.dense_width() {
                Some(width) => self.sum_tile(width, buffers, sums)?,
                None => {
                    fill_baseline(self.model, sums);
                    self.add_trees(buffers, 0..self.model.trees().len(), None, sums, job)?;
                }
            }
            divide_sums(self.model, sums);
            Ok(())
        })?;
        Ok(())
    }

    /// Returns the rows per batch that balance the work of `thread_count` threads. Each element of
    /// a prediction takes `sum_bytes`.
    pub fn compute_batch_rows(
        self,
        matrix: Matrix,
        sum_bytes: usize,
        thread_count: usize,
    ) -> usize {
        let row_count = matrix.shape().0;
        let tile_rows = compute_max_tile_rows(self.model);
        if self.compiled.dense_width().is_some() {
            return balance_batch_rows(row_count, tile_rows, thread_count);
        }
        let max_tiles = (MAX_BUFFER_BYTES / self.compiled.tile_bytes())
            .min(compute_max_batch_rows(self.model, matrix, sum_bytes) / TILE_ROWS);
        balance_batch_rows(row_count, tile_rows.max(max_tiles * TILE_ROWS), thread_count)
    }

    /// Indexes `rows`, and copies them if necessary. An infinite value is an error.
    pub fn load_batch(
        self,
        matrix: Matrix,
        rows: Range<usize>,
        batch: &mut IndexedBatch,
    ) -> Result<()> {
        let TiledModel { model, compiled, simd_level } = self;
        let row_count = rows.len();
        let IndexedBatch { rows: row_batch, indices } = batch;
        // The traversal below the tops needs a copy.
        if !compiled.has_split_exits()
            && let Some(values) = row_batch.borrow_f32_rows(matrix, rows.clone())
        {
            return compiled.index_rows(simd_level, values, matrix.shape().1, row_count, indices);
        }
        row_batch.load_layouts(model, matrix, rows, compiled.has_split_exits())?;
        let stride = row_batch.stride;
        // Feature 0 follows the sentinel. `f32_rows` has all values, even if some are missing.
        if row_batch.f64_rows.is_filled {
            compiled.index_rows(
                simd_level,
                &row_batch.f64_rows.values[1..],
                stride,
                row_count,
                indices,
            )
        } else {
            compiled.index_rows(
                simd_level,
                &row_batch.f32_rows.values[1..],
                stride,
                row_count,
                indices,
            )
        }
    }

    /// Calls `on_values` with the index of a tree in `trees`, elements of `rows`, and the value index
    /// of each one's leaf. Each row is reported in tree order. `rows` must be ascending.
    #[inline]
    pub fn for_each_value_index(
        self,
        batch: &IndexedBatch,
        trees: Range<usize>,
        rows: &[u32],
        scratch: &mut LeafScratch,
        job: &Job,
        mut on_values: impl FnMut(usize, &[u32], &[u32]),
    ) -> Result<()> {
        let TiledModel { model, compiled, simd_level } = self;
        let LeafScratch { tile, exits, start_nodes } = scratch;
        let row_count = batch.rows.row_count();
        let vector_rows = compiled.has_split_exits().then(|| batch.rows.get_vector_rows());
        let mut traversal = VectorTraversal::new(LeafId::ValueIndex);
        let group_len = (MAX_GROUP_EXITS / row_count).clamp(1, MAX_GROUP_TREES);
        for first_tree in trees.clone().step_by(group_len) {
            job.check_cancelled()?;
            let group = first_tree..trees.end.min(first_tree + group_len);
            try_resize(exits, group.len() * row_count, 0)?;
            compiled.find_exits(simd_level, &batch.indices, group.clone(), tile, exits)?;
            for (tree_index, mut exits) in group.zip(exits.chunks(row_count)) {
                if rows.len() < row_count {
                    try_resize(start_nodes, rows.len(), 0)?;
                    start_nodes
                        .iter_mut()
                        .zip(rows)
                        .for_each(|(node, &row)| *node = exits[row as usize]);
                    exits = start_nodes;
                }
                let Some(vector_rows) = vector_rows else {
                    on_values(tree_index, rows, exits);
                    continue;
                };
                let tree = &model.trees()[tree_index];
                preload_tree(tree, rows.len());
                let on_leaf = &mut |rows: &[u32], value_indices: &[u32]| {
                    on_values(tree_index, rows, value_indices)
                };
                let starts = StartNodes { rows, nodes: exits };
                traversal.traverse_to_leaves(simd_level, vector_rows, tree, starts, on_leaf);
            }
        }
        Ok(())
    }

    /// Adds the predictions of `trees` for the ascending `rows` of the loaded batch, or else for all.
    pub fn add_trees<T: ClassSum>(
        self,
        buffers: &mut TaskBuffers,
        trees: Range<usize>,
        rows: Option<&[u32]>,
        sums: &mut [T],
        job: &Job,
    ) -> Result<()> {
        let TaskBuffers { batch, scratch, .. } = buffers;
        let rows = rows.unwrap_or(&batch.rows.row_indices);
        self.for_each_value_index(
            batch,
            trees,
            rows,
            scratch,
            job,
            |tree_index, rows, value_indices| {
                T::add_leaves(self.model, tree_index, rows, value_indices, sums);
            },
        )
    }

    /// Writes the sums of all trees for the loaded batch, which is one tile.
    pub fn sum_tile(self, width: usize, buffers: &mut TaskBuffers, sums: &mut [f64]) -> Result<()> {
        let TaskBuffers { batch, scratch, tile_sums, .. } = buffers;
        let tree_output_count = self.model.outputs().prediction_len();
        let group_len = TILE_ROWS * width;
        let prediction_len = self.model.prediction_len();
        try_resize(tile_sums, prediction_len / tree_output_count * group_len, 0.0)?;
        // A boosted model has a group for each output. An average has one group, and no baseline.
        for (group_sums, baseline) in tile_sums.chunks_mut(group_len).zip(self.model.baseline()) {
            group_sums.fill(baseline);
        }
        self.compiled.add_leaf_values(
            self.simd_level,
            &batch.indices,
            &mut scratch.tile,
            tile_sums,
        )?;
        for output in 0..prediction_len {
            let start = output / tree_output_count * group_len + output % tree_output_count;
            let output_sums = tile_sums[start..].iter().step_by(width);
            for (row_sums, &sum) in sums.chunks_exact_mut(prediction_len).zip(output_sums) {
                row_sums[output] = sum;
            }
        }
        Ok(())
    }
}
