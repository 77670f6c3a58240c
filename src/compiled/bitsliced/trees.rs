//! The compiled tops of a model's trees, and their evaluation for a batch of rows.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::bitmap::{Bitmap, TILE_ROWS};
use super::evaluation::{BOUNDARY_BLOCK_LEN, ExitIndices, MAX_EXIT_COUNT, find_exits};
use super::index_builder::TileRows;
use super::index_layout::IndexLayout;
use super::leaf_values::DenseLeafValues;
use super::tree_compiler::{CompiledTree, ExitKind, compile_in_parallel};
use super::tree_sizes::TreeSizes;
use crate::error::Result;
use crate::memory::try_resize;
use crate::parallel::Job;
use crate::tree::Tree;

/// The trees of a model, compiled for tiles of rows.
pub(crate) struct BitslicedTrees {
    layout: IndexLayout,
    trees: Vec<CompiledTree>,
    exit_kind: ExitKind,
    max_exit_count: usize,
    min_tile_rows: usize,
    cycles_per_tile: usize,
    cycles_per_row: usize,
}

/// The bitmap indices of the tiles of a batch.
#[derive(Default)]
pub(crate) struct TileIndices {
    bitmaps: Vec<Bitmap>,
    category_rows: Vec<Bitmap>,
    row_count: usize,
}

/// Scratch space for the evaluation of a tree.
#[derive(Default)]
pub(crate) struct TileScratch {
    boundaries: Vec<Bitmap>,
}

impl BitslicedTrees {
    /// Compiles `trees`, or returns `None` if they are unsupported or traversal is faster.
    pub fn compile_trees(
        trees: &[Arc<Tree>],
        sizes: TreeSizes,
        job: &Job,
    ) -> Result<Option<BitslicedTrees>> {
        let compiled = Self::compile_tops(trees, sizes.select_top_divisor(), job)?;
        Ok(compiled.filter(|compiled| compiled.min_tile_rows <= TILE_ROWS))
    }

    /// Compiles the splits that have at least `1 / top_divisor` of their tree below them, or else
    /// whole trees.
    pub fn compile_tops(
        trees: &[Arc<Tree>],
        top_divisor: Option<usize>,
        job: &Job,
    ) -> Result<Option<BitslicedTrees>> {
        if trees.iter().any(|tree| tree.header().splits_missing_fractionally) {
            return Ok(None);
        }
        let is_whole = |tree: &Arc<Tree>| tree.node_count() / 2 < MAX_EXIT_COUNT;
        let exit_kind = if top_divisor.is_none() && trees.iter().all(is_whole) {
            DenseLeafValues::select_width(trees)
                .map_or(ExitKind::ValueIndex, |width| ExitKind::DenseValues { width })
        } else {
            ExitKind::NodeIndex
        };
        let Some((layout, compiled_trees)) =
            compile_in_parallel(trees, top_divisor, exit_kind, job)?
        else {
            return Ok(None);
        };
        let mut max_exit_count = 0;
        let mut cycles_per_tile = layout.estimate_cycles(0);
        let mut saved_cycles_per_row = 0;
        for (tree, compiled) in trees.iter().zip(&compiled_trees) {
            let exit_count = compiled.splits.len() + 1;
            max_exit_count = max_exit_count.max(exit_count);
            // Cycles are as measured on AVX2. A whole tree also saves a traversal's overhead.
            cycles_per_tile += 5 * compiled.splits.len() + 160;
            let step_cycles = if tree.has_only_f32_splits() { 5 } else { 10 };
            saved_cycles_per_row += step_cycles * exit_count.ilog2() as usize;
            saved_cycles_per_row += if top_divisor.is_none() { 14 } else { 0 };
        }
        let index_cycles_per_row =
            (layout.estimate_cycles(TILE_ROWS) - layout.estimate_cycles(0)) / TILE_ROWS;
        let net_savings = saved_cycles_per_row.saturating_sub(index_cycles_per_row);
        Ok(Some(BitslicedTrees {
            layout,
            trees: compiled_trees,
            exit_kind,
            max_exit_count,
            min_tile_rows: cycles_per_tile.checked_div(net_savings).unwrap_or(usize::MAX),
            cycles_per_tile,
            cycles_per_row: index_cycles_per_row + 2 * trees.len(),
        }))
    }

    /// Estimates the cycles that `row_count` rows take, without traversals below the tops.
    pub fn estimate_cycles(&self, row_count: usize) -> usize {
        let tile_cycles = row_count.div_ceil(TILE_ROWS).saturating_mul(self.cycles_per_tile);
        tile_cycles.saturating_add(row_count.saturating_mul(self.cycles_per_row))
    }

    /// The row count from which a tile is faster than traversal.
    pub fn min_tile_rows(&self) -> usize {
        self.min_tile_rows
    }

    /// Whether some rows must be traversed further.
    pub fn has_split_exits(&self) -> bool {
        self.exit_kind == ExitKind::NodeIndex
    }

    /// The size of one tile's bitmap index.
    pub fn tile_bytes(&self) -> usize {
        self.layout.bitmap_count * size_of::<Bitmap>()
    }

    /// The number of sums per row that a tree adds to in [`BitslicedTrees::add_leaf_values`],
    /// including padding. `None` if the trees need [`BitslicedTrees::find_exits`] instead.
    pub fn dense_width(&self) -> Option<usize> {
        let ExitKind::DenseValues { width } = self.exit_kind else { return None };
        Some(width)
    }

    /// Indexes `row_count` rows, which start at intervals of `stride` in `values`.
    pub fn index_rows<T: Copy + Into<f64>>(
        &self,
        simd_level: Level,
        values: &[T],
        stride: usize,
        row_count: usize,
        indices: &mut TileIndices,
    ) -> Result<()> {
        let layout = &self.layout;
        let category_counts =
            layout.categorical_features.iter().map(|feature| feature.category_count + 1);
        try_resize(&mut indices.category_rows, category_counts.max().unwrap_or(0), Bitmap::EMPTY)?;
        let bitmap_count = row_count.div_ceil(TILE_ROWS) * layout.bitmap_count;
        try_resize(&mut indices.bitmaps, bitmap_count, Bitmap::EMPTY)?;
        indices.row_count = row_count;
        let tiles = indices.bitmaps.chunks_mut(layout.bitmap_count).zip((0..).step_by(TILE_ROWS));
        for (index, start_row) in tiles {
            let rows = TileRows {
                values: &values[start_row * stride..],
                stride,
                row_count: TILE_ROWS.min(row_count - start_row),
            };
            let category_rows = &mut indices.category_rows;
            dispatch!(simd_level, simd => layout.build_index(simd, rows, category_rows, index));
        }
        Ok(())
    }

    /// Writes the exit of each indexed row in each of `trees` to `output`, with shape (trees, rows).
    /// An exit is a node index if [`BitslicedTrees::has_split_exits`], and otherwise a value index.
    pub fn find_exits(
        &self,
        simd_level: Level,
        indices: &TileIndices,
        trees: Range<usize>,
        scratch: &mut TileScratch,
        output: &mut [u32],
    ) -> Result<()> {
        let boundaries = self.get_boundaries(scratch)?;
        dispatch!(simd_level, simd => self.write_exits(simd, indices, trees, boundaries, output));
        Ok(())
    }

    /// Adds the predictions of all trees for one indexed tile to `sums`, which has shape
    /// (groups, [`TILE_ROWS`], dense width). Tree `i` adds to group `i % groups`.
    pub fn add_leaf_values(
        &self,
        simd_level: Level,
        indices: &TileIndices,
        scratch: &mut TileScratch,
        sums: &mut [f64],
    ) -> Result<()> {
        let boundaries = self.get_boundaries(scratch)?;
        dispatch!(simd_level, simd => self.sum_trees(simd, indices, boundaries, sums));
        Ok(())
    }

    fn get_boundaries<'a>(&self, scratch: &'a mut TileScratch) -> Result<&'a mut [Bitmap]> {
        try_resize(
            &mut scratch.boundaries,
            self.max_exit_count + BOUNDARY_BLOCK_LEN,
            Bitmap::EMPTY,
        )?;
        Ok(&mut scratch.boundaries)
    }

    /// Writes the exit indices of one tile in `tree`, which must be one of `self.trees`.
    #[inline(always)]
    fn evaluate_tree<S: Simd>(
        &self,
        simd: S,
        tree: &CompiledTree,
        index: &[Bitmap],
        boundaries: &mut [Bitmap],
        exit_indices: &mut ExitIndices,
    ) {
        assert!(index.len() == self.layout.bitmap_count);
        // SAFETY: `index` has the length of the layout that the tree's conditions refer to.
        unsafe { find_exits(simd, &tree.splits, index, boundaries, exit_indices) };
    }

    #[simd]
    fn write_exits<S: Simd>(
        &self,
        simd: S,
        indices: &TileIndices,
        trees: Range<usize>,
        boundaries: &mut [Bitmap],
        output: &mut [u32],
    ) {
        let mut exit_indices = ExitIndices([0; _]);
        let tiles = indices.bitmaps.chunks(self.layout.bitmap_count).zip((0..).step_by(TILE_ROWS));
        for (index, start_row) in tiles {
            for (tree, output) in
                self.trees[trees.clone()].iter().zip(output.chunks_mut(indices.row_count))
            {
                self.evaluate_tree(simd, tree, index, boundaries, &mut exit_indices);
                let exits = &tree.exits[..=tree.splits.len()];
                for (exit, exit_index) in output[start_row..].iter_mut().zip(&exit_indices.0) {
                    // SAFETY: the index is at most the split count. A volatile read prevents a hardware gather.
                    *exit = unsafe { exits.as_ptr().add(*exit_index as usize).read_volatile() };
                }
            }
        }
    }

    #[simd]
    fn sum_trees<S: Simd>(
        &self,
        simd: S,
        indices: &TileIndices,
        boundaries: &mut [Bitmap],
        sums: &mut [f64],
    ) {
        let width = self.dense_width().expect("the caller has checked for dense values");
        let group_len = TILE_ROWS * width;
        let mut exit_indices = ExitIndices([0; _]);
        let mut group_start = 0;
        for tree in &self.trees {
            self.evaluate_tree(simd, tree, &indices.bitmaps, boundaries, &mut exit_indices);
            let group_sums = &mut sums[group_start..][..group_len];
            // SAFETY: the tree has a vector for each exit.
            unsafe {
                tree.leaf_values.add_values(
                    simd,
                    width,
                    &exit_indices.0,
                    indices.row_count,
                    group_sums,
                );
            }
            group_start += group_len;
            group_start = if group_start == sums.len() { 0 } else { group_start };
        }
    }
}
