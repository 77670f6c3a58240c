//! Operations on the `V` vectors that hold one value for each row of a node.

use fearless_simd::prelude::*;

use crate::cart::rank_view::RankView;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::simd::{load, mask_first_lanes};

/// Loads the first `len` of `values`, and fills the remaining lanes with `padding`.
#[inline(always)]
pub(super) fn load_padded<S: Simd, const V: usize>(
    simd: S,
    values: &CompactedRows,
    len: usize,
    padding: u32,
) -> [S::u32s; V] {
    let mut vectors = [S::u32s::splat(simd, padding); V];
    for vector in 0..V {
        let offset = S::u32s::LEN * vector;
        let is_valid = mask_first_lanes(simd, len.saturating_sub(offset));
        vectors[vector] =
            is_valid.select(load::<S, S::u32s>(simd, &values.0, offset), vectors[vector]);
    }
    vectors
}

/// Loads the `values` of `rows` into consecutive lanes, and fills the remaining lanes with zero.
#[inline(always)]
pub(super) fn load_selected<S: Simd, const V: usize>(
    simd: S,
    values: &CompactedRows,
    rows: RowMask,
) -> [S::u32s; V] {
    let mut selected = CompactedRows::default();
    rows.compact_column(simd, RankView::from_unpacked(&values.0, MAX_SUBTREE_ROWS), &mut selected);
    load_padded::<S, V>(simd, &selected, rows.row_count(), 0)
}

/// Like [`Iterator::any`], but without a branch per vector.
#[inline(always)]
pub(super) fn any_vector<T, const V: usize>(
    vectors: [T; V],
    predicate: impl Fn(T) -> bool,
) -> bool {
    let mut has_match = false;
    for vector in vectors {
        has_match |= predicate(vector);
    }
    has_match
}
