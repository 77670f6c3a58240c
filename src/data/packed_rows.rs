//! A row-major copy of the ranks. The rows of a small node are far apart, so in the columns each of
//! its ranks is in another cache line. Here, a subtree reads the same few lines at every depth.

use super::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_zeroed};
use crate::parallel::Job;

/// The number of rows that are transposed at a time: a cache line of the narrowest ranks.
const TILE_ROWS: usize = 64;
/// The number of rows per parallel task.
const TASK_ROWS: usize = 16 * TILE_ROWS;

/// The position of a feature's rank within a row.
#[derive(Clone, Copy)]
pub(crate) struct RowField {
    /// The offset of a little-endian `u32` that holds the whole rank.
    pub byte_offset: usize,
    pub shift: u32,
    pub mask: u32,
}

/// The ranks of each row as a bit stream.
pub(crate) struct PackedRows {
    /// `row_count` rows of `row_bytes`, and one `u32` of padding.
    bytes: Vec<u8>,
    row_bytes: usize,
    row_count: usize,
    /// Each `byte_offset` is less than `row_bytes`.
    fields: Vec<RowField>,
}

impl PackedRows {
    /// Packs dense `columns`.
    pub fn new(columns: &[RankedColumn], row_count: usize, job: &Job) -> Result<PackedRows> {
        let mut end_bit = 0usize;
        let fields = try_collect(columns.iter().map(|column| {
            let bit_count = column.count_rank_bits();
            let is_within_word = (end_bit % 8) as u32 + bit_count <= u32::BITS;
            let start_bit = if is_within_word { end_bit } else { end_bit.next_multiple_of(8) };
            end_bit = start_bit + bit_count as usize;
            let mask = u32::MAX >> (u32::BITS - bit_count);
            RowField { byte_offset: start_bit / 8, shift: (start_bit % 8) as u32, mask }
        }))?;
        let row_bytes = end_bit.div_ceil(u32::BITS as usize) * size_of::<u32>();
        let mut bytes = try_zeroed(row_count * row_bytes + size_of::<u32>())?;
        let tasks = bytes[..row_count * row_bytes].chunks_mut(TASK_ROWS * row_bytes).enumerate();
        job.map(tasks, |(task_index, output)| {
            pack_rows(columns, &fields, task_index * TASK_ROWS, row_bytes, output)
        })?;
        Ok(PackedRows { bytes, row_bytes, row_count, fields })
    }

    pub fn row_count(&self) -> usize {
        self.row_count
    }

    #[inline(always)]
    pub fn get_field(&self, feature: u32) -> RowField {
        self.fields[feature as usize]
    }

    /// Returns the word of `field` in `row`.
    ///
    /// # Safety
    /// `row` must be below [`PackedRows::row_count`], and `field` must be one of this table's.
    #[inline(always)]
    pub unsafe fn read_word(&self, row: u32, field: RowField) -> u32 {
        let offset = row as usize * self.row_bytes;
        // SAFETY: the word starts within a row, and ends at most in the padding after the last one.
        let bytes = unsafe {
            self.bytes.as_ptr().add(field.byte_offset).add(offset).cast::<[u8; 4]>().read()
        };
        u32::from_le_bytes(bytes)
    }
}

/// Writes the rows from `first_row` on to `output`.
fn pack_rows(
    columns: &[RankedColumn],
    fields: &[RowField],
    first_row: usize,
    row_bytes: usize,
    output: &mut [u8],
) -> Result<()> {
    // One array per word of a row, and one for the empty overflow of the last word.
    let mut tile = try_filled([0; TILE_ROWS], row_bytes / size_of::<u32>() + 1)?;
    for (output, start) in
        output.chunks_mut(TILE_ROWS * row_bytes).zip((first_row..).step_by(TILE_ROWS))
    {
        tile.fill([0; TILE_ROWS]);
        for (column, field) in columns.iter().zip(fields) {
            match &column.ranks {
                Ranks::U8(ranks) => insert_field(&mut tile, &ranks[start..], field),
                Ranks::U16(ranks) => insert_field(&mut tile, &ranks[start..], field),
                Ranks::U32(ranks) => insert_field(&mut tile, &ranks[start..], field),
                Ranks::Sparse { .. } => unreachable!("sparse columns are not packed"),
            }
        }
        for (row, row_output) in (0..TILE_ROWS).zip(output.chunks_exact_mut(row_bytes)) {
            for (bytes, words) in row_output.as_chunks_mut().0.iter_mut().zip(&tile) {
                *bytes = words[row].to_le_bytes();
            }
        }
    }
    Ok(())
}

/// Adds the first of `ranks` to the one or two words of `tile` that `field` overlaps.
#[inline(always)]
fn insert_field<T: Copy + Into<u32>>(tile: &mut [[u32; TILE_ROWS]], ranks: &[T], field: &RowField) {
    let (words, next_words) = tile[field.byte_offset / size_of::<u32>()..].split_at_mut(1);
    let shift = 8 * (field.byte_offset % size_of::<u32>()) as u32 + field.shift;
    for (word, &rank) in words[0].iter_mut().zip(ranks) {
        *word |= rank.into() << shift;
    }
    if shift + field.mask.count_ones() > u32::BITS {
        for (word, &rank) in next_words[0].iter_mut().zip(ranks) {
            *word |= rank.into() >> (u32::BITS - shift);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn packed_rows_hold_ranks_of_any_width() {
        let row_count = TASK_ROWS + TILE_ROWS + 5;
        let mut rng = RngKey(0).to_rng();
        let columns = Vec::from_iter([3, 31, 1, 8, 27, 13, 17, 26, 26, 16, 7].map(|bit_count| {
            let rank_count = 1 << bit_count;
            let ranks = (0..row_count).map(|_| rng.next_below(rank_count) as u32);
            let ranks = Ranks::from_dense(ranks, rank_count).unwrap();
            let mut column = RankedColumn::new(ranks, &[0.0], false).unwrap();
            column.rank_count = rank_count as u32;
            column
        }));
        let rows = PackedRows::new(&columns, row_count, &Job::inline()).unwrap();
        for (column, feature) in columns.iter().zip(0..) {
            let field = rows.get_field(feature);
            for row in 0..row_count as u32 {
                // SAFETY: `row` is below the row count, and `field` is from `rows`.
                let word = unsafe { rows.read_word(row, field) };
                assert_eq!(word >> field.shift & field.mask, column.ranks.get(row));
            }
        }
    }
}
