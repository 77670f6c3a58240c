//! Compact storage for the ranks of one feature.

use crate::error::Result;
use crate::memory::{try_collect, try_from_iter, try_zeroed};
use crate::simd::prefetch;

/// For each row, the index of its value among the feature's sorted distinct values, in the
/// narrowest integer type that can represent it.
pub(crate) enum Ranks {
    U8(Box<[u8]>),
    U16(Box<[u16]>),
    U32(Box<[u32]>),
    /// `(row, rank)` pairs, sorted by row, for the rows whose rank is not `default_rank`.
    Sparse {
        entries: Box<[(u32, u32)]>,
        default_rank: u32,
    },
}

impl Ranks {
    /// Stores `ranks`, which must all be less than `rank_count`.
    pub fn from_dense(
        ranks: impl ExactSizeIterator<Item = u32>,
        rank_count: usize,
    ) -> Result<Ranks> {
        Ok(match rank_count {
            0..=0x100 => Ranks::U8(try_collect(ranks.map(|rank| rank as u8))?.into()),
            0x101..=0x1_0000 => Ranks::U16(try_collect(ranks.map(|rank| rank as u16))?.into()),
            _ => Ranks::U32(try_collect(ranks)?.into()),
        })
    }

    /// [`Ranks::from_dense`] for one `(row, rank)` pair per row, in any order. 32-bit ranks
    /// are stored in `buffer`, if it has one element per row.
    #[inline(always)]
    pub fn from_unordered_rows(
        row_ranks: impl ExactSizeIterator<Item = (usize, u32)>,
        rank_count: usize,
        buffer: Vec<u32>,
    ) -> Result<Ranks> {
        #[inline(always)]
        fn scatter_ranks<T>(
            mut ranks: Vec<T>,
            row_ranks: impl ExactSizeIterator<Item = (usize, u32)>,
            narrow_rank: impl Fn(u32) -> T,
        ) -> Box<[T]> {
            for (row, rank) in row_ranks {
                ranks[row] = narrow_rank(rank);
            }
            ranks.into()
        }
        let row_count = row_ranks.len();
        if rank_count > 0x1_0000 && buffer.len() == row_count {
            return Ok(Ranks::U32(scatter_ranks(buffer, row_ranks, |rank| rank)));
        }
        drop(buffer);
        Ok(match rank_count {
            0..=0x100 => {
                Ranks::U8(scatter_ranks(try_zeroed(row_count)?, row_ranks, |rank| rank as u8))
            }
            0x101..=0x1_0000 => {
                Ranks::U16(scatter_ranks(try_zeroed(row_count)?, row_ranks, |rank| rank as u16))
            }
            _ => Ranks::U32(scatter_ranks(try_zeroed(row_count)?, row_ranks, |rank| rank)),
        })
    }

    /// Returns the rank of `row`. Hot loops should match on the variant once instead.
    pub fn get(&self, row: u32) -> u32 {
        match self {
            Ranks::U8(ranks) => ranks[row as usize].into(),
            Ranks::U16(ranks) => ranks[row as usize].into(),
            Ranks::U32(ranks) => ranks[row as usize],
            Ranks::Sparse { entries, default_rank } => entries
                .binary_search_by_key(&row, |&(entry_row, _)| entry_row)
                .map_or(*default_rank, |index| entries[index].1),
        }
    }

    /// Prefetches the first entries of a sparse column.
    #[inline(always)]
    pub fn prefetch(&self) {
        const ENTRIES_PER_CACHE_LINE: usize = 8;
        /// The hardware prefetcher covers the rest of a longer column.
        const MAX_CACHE_LINES: usize = 12;
        if let Ranks::Sparse { entries, .. } = self
            && let Some(last_index) = entries.len().checked_sub(1)
        {
            let line_count = (last_index / ENTRIES_PER_CACHE_LINE + 1).min(MAX_CACHE_LINES);
            (0..line_count).for_each(|line| prefetch(&entries[ENTRIES_PER_CACHE_LINE * line]));
        }
    }

    /// Calls `visit` with the row and rank of every stored entry.
    pub fn for_each_entry(&self, row_count: usize, mut visit: impl FnMut(u32, u32)) {
        match self {
            Ranks::Sparse { entries, .. } => {
                entries.iter().for_each(|&(row, rank)| visit(row, rank))
            }
            _ => (0..row_count as u32).for_each(|row| visit(row, self.get(row))),
        }
    }

    /// Returns a copy with `map_rank` applied to each rank. Its results must be less than
    /// `rank_count`.
    pub fn map_ranks(
        &self,
        row_count: usize,
        rank_count: usize,
        map_rank: impl Fn(u32) -> u32,
    ) -> Result<Ranks> {
        let Ranks::Sparse { entries, default_rank } = self else {
            let ranks = (0..row_count as u32).map(|row| map_rank(self.get(row)));
            return Ranks::from_dense(ranks, rank_count);
        };
        let default_rank = map_rank(*default_rank);
        let entries = entries
            .iter()
            .map(|&(row, rank)| (row, map_rank(rank)))
            .filter(|&(_, rank)| rank != default_rank);
        Ok(Ranks::Sparse { entries: try_from_iter(entries)?.into(), default_rank })
    }
}
