//! Reads the ranks of one feature within one node.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::simd::{load, mask_first_lanes};

/// One rank per row: a bit field in each of the first `len` of `words`. Padding follows them.
#[derive(Clone, Copy)]
pub(super) struct RankView<'a> {
    pub words: &'a [u32],
    pub shift: u32,
    pub mask: u32,
    pub len: usize,
}

/// The range of a feature's non-missing ranks within a node.
#[derive(Clone, Copy, Default)]
pub(super) struct RankRange {
    pub low: u32,
    /// Less than `low` if all values are missing.
    pub high: u32,
    pub has_missing: bool,
}

impl<'a> RankView<'a> {
    /// A view of ranks that each occupy a full word.
    #[inline(always)]
    pub fn from_unpacked(words: &'a [u32], len: usize) -> Self {
        RankView { words, shift: 0, mask: u32::MAX, len }
    }

    /// The rank of the row at `index`.
    #[inline(always)]
    pub fn get(self, index: usize) -> u32 {
        self.words[index] >> self.shift & self.mask
    }

    /// The rank of each row.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = u32> {
        self.words[..self.len].iter().map(move |word| word >> self.shift & self.mask)
    }

    /// The vector of ranks that starts at `offset`. Lanes past the last row are unspecified.
    #[inline(always)]
    pub fn load_vector<S: Simd>(self, simd: S, offset: usize) -> S::u32s {
        (load::<S, S::u32s>(simd, self.words, offset) >> self.shift) & self.mask
    }

    /// The ranks of `rows`, one vector at a time.
    #[inline(always)]
    pub fn iter_vectors<S: Simd>(
        self,
        simd: S,
        rows: Range<usize>,
    ) -> impl Iterator<Item = S::u32s> {
        let words = &self.words[rows.start..][..rows.len().next_multiple_of(S::u32s::LEN)];
        words.chunks_exact(S::u32s::LEN).map(
            #[inline(always)]
            move |words| (S::u32s::from_slice(simd, words) >> self.shift) & self.mask,
        )
    }

    /// The last vector, with its padding replaced by the first rank, and its offset.
    #[inline(always)]
    fn load_tail<S: Simd>(self, simd: S) -> (S::u32s, usize) {
        let offset = (self.len - 1) / S::u32s::LEN * S::u32s::LEN;
        let is_valid = mask_first_lanes(simd, self.len - offset);
        let tail = self.load_vector(simd, offset);
        (is_valid.select(tail, S::u32s::splat(simd, self.get(0))), offset)
    }

    /// Whether at least two ranks differ.
    #[inline(always)]
    pub fn has_distinct_ranks<S: Simd>(self, simd: S) -> bool {
        let first_rank = self.get(0);
        let (tail, tail_offset) = self.load_tail(simd);
        let mut has_distinct = tail.simd_ne(first_rank).any_true();
        for ranks in self.iter_vectors(simd, 0..tail_offset) {
            has_distinct |= ranks.simd_ne(first_rank).any_true();
            if has_distinct {
                break;
            }
        }
        has_distinct
    }

    /// Whether any rank is zero.
    #[inline(always)]
    pub fn has_zero<S: Simd>(self, simd: S) -> bool {
        let (mut min_ranks, tail_offset) = self.load_tail(simd);
        for ranks in self.iter_vectors(simd, 0..tail_offset) {
            min_ranks = min_ranks.min(ranks);
        }
        min_ranks.simd_eq(0).any_true()
    }

    /// The range of the ranks, excluding rank 0 if `zero_is_missing`.
    #[inline(always)]
    pub fn compute_range<S: Simd>(self, simd: S, zero_is_missing: bool) -> RankRange {
        let (tail, tail_offset) = self.load_tail(simd);
        let mut min_ranks = tail;
        let mut max_ranks = tail;
        // Subtracting 1 wraps a missing value around to `u32::MAX`.
        let mut min_decremented = tail - 1;
        for ranks in self.iter_vectors(simd, 0..tail_offset) {
            min_ranks = min_ranks.min(ranks);
            max_ranks = max_ranks.max(ranks);
            min_decremented = min_decremented.min(ranks - 1);
        }
        let low = min_ranks.reduce_min();
        let high = max_ranks.reduce_max();
        if zero_is_missing && low == 0 {
            let low = min_decremented.reduce_min().saturating_add(1);
            RankRange { low, high, has_missing: true }
        } else {
            RankRange { low, high, has_missing: false }
        }
    }
}
