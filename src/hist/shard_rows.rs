//! The loop over the rows of a node, which the histogram kernels share.

use std::mem::replace;

use super::row_gradients::RowGradients;
use crate::simd::prefetch;

/// The number of rows between the prefetch of a row and its use.
const PREFETCH_DISTANCE: usize = 64;
/// The number of rows times bin matrices below which a shard's gradients and codes fit in a 1 MB
/// cache, and need no prefetch.
pub(super) const MIN_PREFETCHED_MATRIX_ROWS: usize = 1 << 15;

/// A subset of the rows of a row shard.
#[derive(Clone, Copy)]
pub(crate) struct ShardRows<'a> {
    /// The index of the shard's first row.
    pub row_offset: usize,
    /// Relative to `row_offset`, and ascending.
    pub row_ids: &'a [u32],
    /// The number of rows of the shard.
    pub row_count: usize,
    pub gradients: &'a RowGradients,
    /// Whether the shard reaches [`MIN_PREFETCHED_MATRIX_ROWS`].
    pub exceeds_cache: bool,
}

impl ShardRows<'_> {
    /// Calls `visit` with each row's element of `gradients`, and its row-major `codes`.
    #[inline(always)]
    pub(super) fn for_each_dense_row<Gradient: Copy, const BUNDLE_COUNT: usize>(
        self,
        gradients: &[Gradient],
        codes: &[u8],
        mut visit: impl FnMut(Gradient, RowCodes<BUNDLE_COUNT>),
    ) {
        let ShardRows { row_offset, row_ids, row_count, .. } = self;
        let gradients = &gradients[..row_count];
        let codes = &codes.as_chunks::<BUNDLE_COUNT>().0[row_offset..][..row_count];
        let id_span = row_ids.last().map_or(0, |last_id| last_id - row_ids[0]);
        // The hardware prefetches rows that are nearly consecutive.
        let is_scattered = id_span as usize > 2 * row_ids.len();
        let prefetched_ids = match row_ids.get(PREFETCH_DISTANCE..) {
            Some(ids) if is_scattered && self.exceeds_cache => ids,
            _ => &[],
        };
        let Some((&first_id, next_ids)) = row_ids.split_first() else { return };
        // Each row is loaded one iteration before its use, which shortens the dependency chains.
        let mut gradient = gradients[first_id as usize];
        let mut row_codes = RowCodes::new(&codes[first_id as usize]);
        for (&next_id, &prefetched_id) in next_ids.iter().zip(prefetched_ids) {
            prefetch(&gradients[prefetched_id as usize]);
            prefetch(&codes[prefetched_id as usize]);
            let next_codes = RowCodes::new(&codes[next_id as usize]);
            visit(
                replace(&mut gradient, gradients[next_id as usize]),
                replace(&mut row_codes, next_codes),
            );
        }
        for &next_id in &next_ids[prefetched_ids.len()..] {
            let next_codes = RowCodes::new(&codes[next_id as usize]);
            visit(
                replace(&mut gradient, gradients[next_id as usize]),
                replace(&mut row_codes, next_codes),
            );
        }
        visit(gradient, row_codes);
    }
}

/// The codes of one row. Histograms are limited by their memory operations, so it reads several codes
/// with one load.
#[derive(Clone, Copy)]
pub(super) struct RowCodes<'a, const BUNDLE_COUNT: usize> {
    codes: &'a [u8; BUNDLE_COUNT],
    first_codes: u64,
}

impl<'a, const BUNDLE_COUNT: usize> RowCodes<'a, BUNDLE_COUNT> {
    /// The number of bytes in `first_codes`.
    const WORD_LEN: usize = if BUNDLE_COUNT >= 8 { 8 } else { 1 << BUNDLE_COUNT.ilog2() };

    #[inline(always)]
    fn new(codes: &'a [u8; BUNDLE_COUNT]) -> Self {
        let mut bytes = [0; 8];
        bytes[..Self::WORD_LEN].copy_from_slice(&codes[..Self::WORD_LEN]);
        RowCodes { codes, first_codes: u64::from_le_bytes(bytes) }
    }

    #[inline(always)]
    pub fn get_code(self, bundle: usize) -> usize {
        usize::from(if bundle < Self::WORD_LEN {
            (self.first_codes >> (8 * bundle)) as u8
        } else {
            self.codes[bundle]
        })
    }
}
