//! Ranks a column by sorting all its rows.

use bytemuck::cast_vec;

use super::f32_values::{F32Values, is_rounding_worthwhile};
use super::order_key::from_f32_order_key;
use super::sort_entries::{
    NEW_VALUE_FLAG, create_entry, extract_key, extract_row, has_same_key, sort_entries,
};
use super::unsorted_column::{KeyEncoding, UnsortedColumn};
use super::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::{try_reserve, try_with_capacity};
use crate::parallel::Job;

/// One thread's buffers. Allocating them for each column would cost as much as a radix pass.
#[derive(Default)]
pub(super) struct ColumnSorter {
    entries: Vec<u64>,
    scratch: Vec<u64>,
}

/// Whether `entry` has another value than the one before it.
#[inline(always)]
fn starts_rank(&[previous_entry, entry]: &[u64; 2]) -> bool {
    entry ^ (previous_entry & !NEW_VALUE_FLAG) >= NEW_VALUE_FLAG
}

impl ColumnSorter {
    /// Ranks `column`. If `rounds_values`, the result is that of [`RankedColumn::round_values`].
    #[inline(always)]
    pub fn rank_column(
        &mut self,
        column: UnsortedColumn,
        is_categorical: bool,
        rounds_values: bool,
        job: &Job,
    ) -> Result<RankedColumn> {
        let UnsortedColumn { encoding, keys, remainders } = column;
        self.entries.clear();
        try_reserve(&mut self.entries, keys.len())?;
        self.entries.extend(keys.iter().enumerate().map(|(row, &key)| create_entry(key, row)));
        sort_entries(&mut self.entries, &mut self.scratch, job)?;
        let mut tie_count = 0;
        if encoding != KeyEncoding::F32 {
            tie_count = self.sort_by_remainder(&remainders, job)?;
        }
        let entries = &self.entries[..];
        let distinct_count = 1 + entries.array_windows().filter(|pair| starts_rank(pair)).count();
        let decode_value =
            |entry: u64| encoding.decode_value(extract_key(entry), remainders[extract_row(entry)]);
        let is_rounded = encoding == KeyEncoding::RoundedF32
            && rounds_values
            && is_rounding_worthwhile(distinct_count, tie_count);
        if encoding != KeyEncoding::F32 && !is_rounded {
            drop(keys);
            let mut values = try_with_capacity(distinct_count)?;
            values.push(decode_value(entries[0]));
            let first_pairs = entries.array_windows().filter(|pair| starts_rank(pair));
            values.extend(first_pairs.map(|&[_, entry]| decode_value(entry)));
            let ranks = Ranks::from_unordered_rows(
                iter_ranks(entries, |_, _| ()),
                distinct_count,
                remainders,
            )?;
            return Ok(RankedColumn::from_f64_values(ranks, values, is_categorical));
        }
        let collisions = list_collisions(entries, tie_count, decode_value)?;
        let mut values: Vec<f32> = cast_vec(keys);
        values.truncate(distinct_count);
        let row_ranks = iter_ranks(entries, |entry, rank| {
            values[rank as usize] = from_f32_order_key(extract_key(entry));
        });
        let ranks = Ranks::from_unordered_rows(row_ranks, distinct_count, remainders)?;
        Ok(RankedColumn::from_f32_values(ranks, F32Values::new(values, collisions), is_categorical))
    }

    /// Sorts each run of equal keys by its remainders, and sets [`NEW_VALUE_FLAG`] where they change.
    /// Returns the number of flags.
    fn sort_by_remainder(&mut self, remainders: &[u32], job: &Job) -> Result<usize> {
        let get_remainder = |entry: u64| remainders[extract_row(entry)];
        let is_collision = |[previous_entry, entry]: &[u64; 2]| {
            has_same_key(previous_entry, entry)
                && get_remainder(*previous_entry) != get_remainder(*entry)
        };
        let mut flag_count = 0;
        let mut entries = &mut self.entries[..];
        while let Some(index) = entries.array_windows().position(is_collision) {
            let key = extract_key(entries[index]);
            let has_key = |entry: &&u64| extract_key(**entry) == key;
            let start = index - entries[..index].iter().rev().take_while(has_key).count();
            let end = index + entries[index..].iter().take_while(has_key).count();
            let run;
            (run, entries) = entries[start..].split_at_mut(end - start);
            for entry in run.iter_mut() {
                *entry = create_entry(get_remainder(*entry), extract_row(*entry));
            }
            sort_entries(run, &mut self.scratch, job)?;
            let mut previous_entry = run[0];
            for entry in run {
                let is_new_value = !has_same_key(&previous_entry, entry);
                flag_count += usize::from(is_new_value);
                previous_entry = *entry;
                *entry = create_entry(key, extract_row(*entry))
                    | (NEW_VALUE_FLAG * u64::from(is_new_value));
            }
        }
        Ok(flag_count)
    }
}

/// Returns the collisions for [`F32Values::new`], from the `tie_count` flags in `entries`. Unlike
/// [`F32Values::try_round`], it needs no `f64` copy of the values.
fn list_collisions(
    entries: &[u64],
    tie_count: usize,
    decode_value: impl Fn(u64) -> f64,
) -> Result<Vec<(u32, f64)>> {
    let mut collisions = try_with_capacity(2 * tie_count)?;
    if tie_count > 0 {
        let mut rank = 0;
        for pair @ &[previous_entry, entry] in entries.array_windows() {
            rank += u32::from(starts_rank(pair));
            if entry & NEW_VALUE_FLAG != 0 {
                collisions.push((rank - 1, decode_value(previous_entry)));
                collisions.push((rank, decode_value(entry)));
            }
        }
    }
    Ok(collisions)
}

/// The row and the rank of each of the sorted `entries`, which is also passed to `visit`.
#[inline(always)]
fn iter_ranks(
    entries: &[u64],
    mut visit: impl FnMut(u64, u32),
) -> impl ExactSizeIterator<Item = (usize, u32)> {
    let mut previous_entry = entries[0];
    let mut rank = 0;
    entries.iter().map(move |&entry| {
        rank += u32::from(starts_rank(&[std::mem::replace(&mut previous_entry, entry), entry]));
        visit(entry, rank);
        (extract_row(entry), rank)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::sort_entries::MAX_RADIX_ROWS;
    use crate::data::to_order_key;
    use crate::rng::RngKey;

    fn assert_ranks_match_comparison_sort(sorter: &mut ColumnSorter, values: &[f64]) {
        let keys = Vec::from_iter(values.iter().copied().map(to_order_key));
        let create_column = || {
            let mut unsorted_column = UnsortedColumn::default();
            for tile in values.chunks(7) {
                unsorted_column.append_values(tile, values.len()).unwrap();
            }
            unsorted_column
        };
        let job = &Job::inline();
        let rounded_column = sorter.rank_column(create_column(), false, true, job).unwrap();
        let column = sorter.rank_column(create_column(), false, false, job).unwrap();
        let mut expected_keys = keys.clone();
        expected_keys.sort_unstable();
        expected_keys.dedup();
        let list_keys = |column: &RankedColumn| {
            Vec::from_iter(column.distinct_values().unwrap().into_iter().map(to_order_key))
        };
        assert_eq!(list_keys(&column), expected_keys);
        let get_key = |row: usize| to_order_key(column.value(column.ranks.get(row as u32)));
        assert!((0..values.len()).map(get_key).eq(keys));
        let mut rows = 0..values.len() as u32;
        assert!(rows.all(|row| rounded_column.ranks.get(row) == column.ranks.get(row)));
        assert_eq!(list_keys(&rounded_column), list_keys(&column.round_values().unwrap()));
    }

    #[test]
    fn rank_column_ranks_f64_values_that_differ_in_any_bits() {
        let mut rng = RngKey(0).to_rng();
        let mut sorter = ColumnSorter::default();
        let masks = [0, 0xff, u64::MAX, 1 << 63 | 0xfff, 0xffff << 20, 1 << 63 | 1 << 30 | 1];
        let cases = masks.into_iter().flat_map(|mask| [(mask, 1), (mask, 90), (mask, 3000)]);
        for (mask, row_count) in cases.chain([(1 << 63 | 0xfff, MAX_RADIX_ROWS + 9)]) {
            let values = (0..row_count).map(|_| f64::from_bits(rng.next_u64() & mask));
            assert_ranks_match_comparison_sort(&mut sorter, &Vec::from_iter(values));
        }
    }

    #[test]
    fn rank_column_ranks_f64_values_that_collide_as_f32() {
        let mut rng = RngKey(0).to_rng();
        let mut sorter = ColumnSorter::default();
        for (level_count, row_count) in [(1e1, 900), (1e3, 300), (3e3, 3000), (1e6, 80_000)] {
            let mut draw = |count: f64| (rng.next_f64() * count).floor();
            let mut values = Vec::from_iter(
                (0..row_count)
                    .map(|_| (draw(level_count) / level_count - 0.5) * (1.0 + 1e-12 * draw(1.1))),
            );
            for last_value in [0.0, f64::NAN, 1e-60, -1e300] {
                values.push(last_value);
                assert_ranks_match_comparison_sort(&mut sorter, &values);
            }
        }
    }

    #[test]
    fn rank_column_ranks_f64_values_that_follow_f32_values() {
        let mut values = [f64::NAN, -0.0, 0.5, -3.0, 0.0].repeat(5);
        values.extend([0.1, 0.5, 0.5 + 1e-12, f64::NAN]);
        assert_ranks_match_comparison_sort(&mut ColumnSorter::default(), &values);
    }

    #[test]
    fn rank_column_ranks_f32_values_that_differ_in_any_bits() {
        let mut rng = RngKey(0).to_rng();
        let mut sorter = ColumnSorter::default();
        for mask in [0, 1 << 31, u32::MAX, 1 << 31 | 0xfff, 0xff80_0001] {
            for row_count in [70_000, 1, 90, 3000] {
                let values = (0..row_count).map(|_| f32::from_bits(rng.next_u64() as u32 & mask));
                assert_ranks_match_comparison_sort(
                    &mut sorter,
                    &Vec::from_iter(values.map(f64::from)),
                );
            }
        }
    }
}
