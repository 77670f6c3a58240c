//! The input of a kernel: the feature values of a block of rows, and their routing.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::tree_group::GroupTree;
use crate::error::Result;
use crate::explain::row_store::{RowStore, ValueLookup};
use crate::memory::{try_collect, try_resize};
use crate::parallel::Job;
use crate::simd::compute_padded_stride;
use crate::tree::{Node, Tree};

/// The number of rows that are transposed at once, so that they stay in the cache.
const TRANSPOSED_ROWS: usize = 64;

/// Some features of a range of rows, in column-major order.
#[derive(Default)]
pub(super) struct Columns {
    values: Vec<f64>,
    /// `values` rounded, which is how most splits read them.
    f32_values: Vec<f32>,
    rows: Range<usize>,
    stride: usize,
}

impl Columns {
    /// Copies `features` of `rows`, unless those rows are already loaded.
    pub fn load(
        &mut self,
        store: &RowStore,
        rows: Range<usize>,
        features: &[usize],
        job: &Job,
    ) -> Result<()> {
        if rows == self.rows {
            return Ok(());
        }
        self.stride = compute_padded_stride(rows.len());
        try_resize(&mut self.values, self.stride * features.len(), 0.0)?;
        for start in (0..rows.len()).step_by(TRANSPOSED_ROWS) {
            job.check_cancelled()?;
            let end = rows.len().min(start + TRANSPOSED_ROWS);
            for (column, &feature) in self.values.chunks_mut(self.stride).zip(features) {
                for (value, row) in column[start..end].iter_mut().zip(rows.start + start..) {
                    *value = store.get(row, feature + 1);
                }
            }
        }
        self.f32_values = try_collect(self.values.iter().map(|&value| value as f32))?;
        self.rows = rows;
        Ok(())
    }

    pub fn column_count(&self) -> usize {
        self.values.len() / self.stride
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    /// The row count with padding for whole vectors.
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The values that the split at `node` tests.
    #[inline(always)]
    pub fn get_split_column<'a>(&'a self, tree: &'a GroupTree, node: usize) -> SplitColumn<'a> {
        let offset = tree.column_by_node[node] as usize * self.stride;
        SplitColumn {
            tree: tree.tree,
            split: &tree.tree.nodes()[node],
            values: &self.values[offset..][..self.stride],
            f32_values: &self.f32_values[offset..][..self.stride],
        }
    }
}

/// A split, and the values of its feature, followed by padding.
pub(super) struct SplitColumn<'a> {
    tree: &'a Tree,
    split: &'a Node,
    pub values: &'a [f64],
    f32_values: &'a [f32],
}

impl SplitColumn<'_> {
    /// Routes one vector of consecutive rows.
    #[inline(always)]
    pub fn route_from<S: Simd>(&self, simd: S, start_row: usize) -> S::mask32s {
        let values = &self.values[start_row..][..S::f32s::LEN];
        let f32_values = &self.f32_values[start_row..][..S::f32s::LEN];
        SplitColumn { values, f32_values, ..*self }.route_rows(simd, |lane| lane)
    }

    /// Returns the lanes whose row, `get_row(lane)`, goes right.
    #[inline(always)]
    pub fn route_rows<S: Simd>(&self, simd: S, get_row: impl Fn(usize) -> usize) -> S::mask32s {
        if self.split.has_f32_threshold() {
            let values = S::f32s::from_fn(
                simd,
                #[inline(always)]
                |lane| self.f32_values[get_row(lane)],
            );
            self.tree.goes_right_simd(
                simd,
                self.split,
                #[inline(always)]
                |lane| values[lane].into(),
            )
        } else {
            self.tree.goes_right_simd(
                simd,
                self.split,
                #[inline(always)]
                |lane| self.values[get_row(lane)],
            )
        }
    }
}

/// The arguments of a kernel.
pub(super) struct KernelInput<'a> {
    pub tree: &'a GroupTree<'a>,
    pub rows: &'a Columns,
    pub background: &'a Columns,
    pub job: &'a Job,
}
