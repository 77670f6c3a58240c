//! Sorts a node's rows by rank, for the sorted scan.

use crate::data::scatter_by_digit;

/// Up to this many rows, a branchless enumeration sort is faster than any other sort.
const MAX_ENUMERATION_SORT_ROWS: usize = 48;
/// Below this many rows a comparison sort is faster than a radix sort.
const MIN_RADIX_ROWS: usize = 256;

/// A row's key and its index in the node, packed into one word that sorts by key.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SortEntry(u64);

impl SortEntry {
    #[inline]
    pub fn key(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub fn row_index(self) -> usize {
        self.0 as u32 as usize
    }
}

#[derive(Default)]
pub(super) struct RowSorter {
    entries: Vec<SortEntry>,
    scratch: Vec<SortEntry>,
    bucket_offsets: Vec<u32>,
}

impl RowSorter {
    /// Returns the rows in ascending order of their `keys`, which are at most `max_key`.
    #[inline(always)]
    pub fn sort_rows(&mut self, keys: &[u32], max_key: u32) -> &mut [SortEntry] {
        self.entries.clear();
        self.entries.extend(
            keys.iter()
                .zip(0..)
                .map(|(&key, row_index)| SortEntry(u64::from(key) << 32 | row_index)),
        );
        self.scratch.resize(keys.len(), SortEntry::default());
        if keys.len() <= MAX_ENUMERATION_SORT_ROWS {
            for &entry in &self.entries {
                let is_smaller =
                    self.entries.iter().map(|other| usize::from((other.0 as i64) < entry.0 as i64));
                self.scratch[is_smaller.sum::<usize>()] = entry;
            }
            return &mut self.scratch;
        }
        if keys.len() < MIN_RADIX_ROWS && max_key as usize > 4 * keys.len() {
            self.entries.sort_unstable();
            return &mut self.entries;
        }
        // A digit has about as many values as there are rows, but its counts must fit the cache.
        let key_bits = max_key.bit_width().max(1);
        let max_digit_bits = (keys.len().ilog2() + 3).min(11);
        let pass_count = key_bits.div_ceil(max_digit_bits);
        let digit_bits = key_bits.div_ceil(pass_count);
        for shift in (0..key_bits).step_by(digit_bits as usize) {
            let get_digit =
                |entry: SortEntry| (entry.key() >> shift) as usize & ((1 << digit_bits) - 1);
            self.bucket_offsets.clear();
            self.bucket_offsets.resize(1 << digit_bits, 0);
            let digit_counts = &mut self.bucket_offsets[..];
            self.entries.iter().for_each(|&entry| digit_counts[get_digit(entry)] += 1);
            scatter_by_digit(&self.entries, &mut self.scratch, digit_counts, get_digit);
            std::mem::swap(&mut self.entries, &mut self.scratch);
        }
        &mut self.entries
    }
}
