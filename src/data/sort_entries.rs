//! Sorts rows by 32-bit keys.
//!
//! From its highest bits, an entry holds a key, [`NEW_VALUE_FLAG`] and a row index.

use super::radix::scatter_by_digit;
use crate::error::Result;
use crate::memory::try_grow;
use crate::parallel::Job;

/// Marks an entry whose value differs from that of its predecessor, although their keys are equal.
pub(super) const NEW_VALUE_FLAG: u64 = 1 << 31;
/// Below this row count, a comparison sort is faster than zeroing the radix sort's counters.
const MIN_RADIX_ROWS: usize = 220;
/// Below this row count, a fourth radix pass is faster than summing the counters of wider digits.
const MIN_WIDE_DIGIT_ROWS: usize = 1600;
/// The maximum row count that is sorted between two cancellation checks.
pub(super) const MAX_RADIX_ROWS: usize = 1 << 20;

#[inline(always)]
pub(super) fn create_entry(key: u32, row: usize) -> u64 {
    u64::from(key) << u32::BITS | row as u64
}

#[inline(always)]
pub(super) fn extract_key(entry: u64) -> u32 {
    (entry >> u32::BITS) as u32
}

#[inline(always)]
pub(super) fn extract_row(entry: u64) -> usize {
    (entry % NEW_VALUE_FLAG) as usize
}

#[inline(always)]
pub(super) fn has_same_key(a: &u64, b: &u64) -> bool {
    extract_key(*a) == extract_key(*b)
}

/// Sorts by key, in steps of bounded size with a cancellation check before each.
pub(super) fn sort_entries(entries: &mut [u64], scratch: &mut Vec<u64>, job: &Job) -> Result<()> {
    job.check_cancelled()?;
    match entries.len() {
        ..MIN_RADIX_ROWS => entries.sort_unstable(),
        MIN_RADIX_ROWS..MIN_WIDE_DIGIT_ROWS => radix_sort::<4, 256>(entries, scratch)?,
        MIN_WIDE_DIGIT_ROWS..MAX_RADIX_ROWS => radix_sort::<3, 2048>(entries, scratch)?,
        len => {
            let (lower, _, upper) = entries.select_nth_unstable(len / 2);
            sort_entries(lower, scratch, job)?;
            sort_entries(upper, scratch, job)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn radix_sort<const PASS_COUNT: usize, const RADIX: usize>(
    entries: &mut [u64],
    scratch: &mut Vec<u64>,
) -> Result<()> {
    try_grow(scratch, entries.len(), 0)?;
    let scratch = &mut scratch[..entries.len()];
    let extract_digit = |entry: u64, pass: usize| {
        (extract_key(entry) >> (pass as u32 * RADIX.ilog2())) as usize % RADIX
    };
    let is_odd = PASS_COUNT % 2 == 1;
    let mut digit_counts = [[0u32; RADIX]; PASS_COUNT];
    for (&entry, copy) in entries.iter().zip(&mut *scratch) {
        if is_odd {
            *copy = entry;
        }
        (0..PASS_COUNT).for_each(|pass| digit_counts[pass][extract_digit(entry, pass)] += 1);
    }
    // The last pass writes to `entries`.
    let [mut source, mut destination] =
        if is_odd { [scratch, entries] } else { [entries, scratch] };
    for (pass, counts) in digit_counts.iter_mut().enumerate() {
        scatter_by_digit(source, destination, counts, |entry| extract_digit(entry, pass));
        std::mem::swap(&mut source, &mut destination);
    }
    Ok(())
}
