//! Pages of rows, whose floats are summed in the same order on any thread count and SIMD level.

use fearless_simd::prelude::*;

/// Floats are summed within each page of this many rows, and then over the pages in order, so the
/// result does not depend on the thread count.
pub(crate) const PAGE_ROWS: usize = 128;
/// The lane count of the widest vector.
pub(super) const ACCUMULATOR_COUNT: usize = 8;

/// Returns the page from `page_start` of `values`, which are padded to whole pages.
#[inline(always)]
pub(super) fn get_page(values: &[f64], page_start: usize) -> &[f64; PAGE_ROWS] {
    values[page_start..].first_chunk().expect("the values are padded to whole pages")
}

/// Iterates over the offset of each vector in a page.
#[inline(always)]
pub(super) fn iter_page_offsets<S: Simd>() -> impl Iterator<Item = usize> {
    (0..PAGE_ROWS / S::f64s::LEN).map(|index| index * S::f64s::LEN)
}

/// Eight accumulators, so that vectors of two, four or eight lanes add in the same order.
#[derive(Clone, Copy)]
pub(super) struct PageSum<S: Simd>([S::f64s; ACCUMULATOR_COUNT / 2]);

impl<S: Simd> PageSum<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        PageSum([S::f64s::splat(simd, 0.0); ACCUMULATOR_COUNT / 2])
    }

    /// Adds the `terms` of the rows from `offset` on.
    #[inline(always)]
    pub fn add_terms(&mut self, offset: usize, terms: S::f64s) {
        self.0[offset % ACCUMULATOR_COUNT / S::f64s::LEN] += terms;
    }

    #[inline(always)]
    pub fn compute_total(self) -> f64 {
        (0..ACCUMULATOR_COUNT).map(|index| self.0[index / S::f64s::LEN][index % S::f64s::LEN]).sum()
    }
}
