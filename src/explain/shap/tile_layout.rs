//! The assignment of rows and quadrature points to vector lanes.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::quadrature::{LANE_COUNT, QuadraturePoints};

/// The shape of a *tile*, which holds one value for each quadrature point and row.
///
/// Lanes correspond to rows, and a tile has shape (points, groups of eight rows). With
/// `SINGLE_ROW`, lanes correspond to points and a tile is one vector. Both layouts give the same
/// bits, so a row's result does not depend on the other rows.
#[derive(Clone, Copy)]
pub(super) struct TileLayout<'a, S: Simd, const SINGLE_ROW: bool> {
    pub simd: S,
    pub points: &'a QuadraturePoints,
    pub padded_row_count: usize,
    /// Whether a row may follow both children of a split.
    pub is_fractional: bool,
}

impl<S: Simd, const SINGLE_ROW: bool> TileLayout<'_, S, SINGLE_ROW> {
    /// The number of vectors for one value per row.
    #[inline(always)]
    pub fn group_count(&self) -> usize {
        if SINGLE_ROW { 1 } else { self.padded_row_count / LANE_COUNT }
    }

    /// The number of vectors for one value per quadrature point, in one row group.
    #[inline(always)]
    pub fn point_count(&self) -> usize {
        if SINGLE_ROW { 1 } else { self.points.count }
    }

    #[inline(always)]
    pub fn tile_len(&self) -> usize {
        self.point_count() * self.group_count()
    }

    #[inline(always)]
    pub fn splat(&self, value: f64) -> f64x8<S> {
        f64x8::splat(self.simd, value)
    }

    /// The elements of `values_by_point` that correspond to the vectors of `point`.
    #[inline(always)]
    pub fn select_point(&self, values_by_point: &[f64; LANE_COUNT], point: usize) -> f64x8<S> {
        if SINGLE_ROW {
            f64x8::load_array_ref(self.simd, values_by_point)
        } else {
            self.splat(values_by_point[point % LANE_COUNT])
        }
    }

    /// The row groups at `index` of `vectors`, which has shape (any, row groups).
    #[inline(always)]
    pub fn get_groups<'b, T>(&self, vectors: &'b [T], index: usize) -> &'b [T] {
        &vectors[index * self.group_count()..][..self.group_count()]
    }

    #[inline(always)]
    pub fn get_groups_mut<'b, T>(&self, vectors: &'b mut [T], index: usize) -> &'b mut [T] {
        &mut vectors[index * self.group_count()..][..self.group_count()]
    }

    /// Adds a vector of a tile to the sums of its rows. `row_sums` has one element per padded row.
    #[inline(always)]
    pub fn add_to_rows(&self, row_sums: &mut [f64], group: usize, terms: f64x8<S>) {
        if SINGLE_ROW {
            row_sums[0] = add_lanes(row_sums[0], terms);
        } else {
            let sums = &mut row_sums.as_chunks_mut::<LANE_COUNT>().0[group];
            *sums = (f64x8::load_array_ref(self.simd, sums) + terms).to_array();
        }
    }

    /// Adds the elementwise product of two tiles to the sums of their rows.
    #[inline(always)]
    pub fn add_products_to_rows(
        &self,
        row_sums: &mut [f64],
        first_tile: &[f64x8<S>],
        second_tile: &[f64x8<S>],
    ) {
        if SINGLE_ROW {
            return self.add_to_rows(row_sums, 0, first_tile[0] * second_tile[0]);
        }
        let second_tile = &second_tile[..first_tile.len()];
        for (group, lanes) in row_sums.as_chunks_mut::<LANE_COUNT>().0.iter_mut().enumerate() {
            let mut sums = f64x8::load_array_ref(self.simd, lanes);
            let mut index = group;
            while index < first_tile.len() {
                sums += first_tile[index] * second_tile[index];
                index += self.group_count();
            }
            *lanes = sums.to_array();
        }
    }
}

/// Adds one term per quadrature point to `sum`, in the order that a block of rows uses.
#[inline(always)]
pub(super) fn add_lanes<S: Simd>(sum: f64, terms: f64x8<S>) -> f64 {
    terms.to_array().iter().fold(sum, |sum, term| sum + term)
}
