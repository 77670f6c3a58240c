//! Finds the rank of a value in a long column with about one cache miss.

use crate::error::Result;
use crate::memory::{try_collect, try_grow};

/// The number of values that one entry of the next level represents: a cache line of `f32`.
pub(super) const FANOUT: usize = 16;

/// A static B-tree over at least [`FANOUT`] ascending values. Each level has every [`FANOUT`]-th
/// value of the one before it, so the levels are small enough to stay in the cache.
pub(super) struct SearchIndex<T> {
    /// The last level repeats its last value, so that it has a whole group.
    levels: Vec<Vec<T>>,
}

/// Returns the index of the last value that is at most `threshold` in the group at `group_index`,
/// or that of the group's first value if there is none. The comparisons are vectorized.
#[inline(always)]
fn search_group<T: Copy + PartialOrd>(values: &[T], group_index: usize, threshold: T) -> usize {
    // An incomplete group is extended to the left.
    let start = (group_index * FANOUT).min(values.len() - FANOUT);
    let group = &values[start..][..FANOUT];
    let greater_count: u32 = group.iter().map(|&value| u32::from(value > threshold)).sum();
    start + (FANOUT - 1).saturating_sub(greater_count as usize)
}

impl<T: Copy + PartialOrd> SearchIndex<T> {
    pub fn new(values: &[T]) -> Result<SearchIndex<T>> {
        let mut levels = Vec::new();
        let mut step = FANOUT;
        while step < values.len() {
            let mut level = try_collect(values.iter().step_by(step).copied())?;
            let last_value = level[level.len() - 1];
            try_grow(&mut level, FANOUT, last_value)?;
            levels.push(level);
            step *= FANOUT;
        }
        Ok(SearchIndex { levels })
    }

    /// Returns the index of the last of `values` that is at most `threshold`, or 0 if there is none.
    /// `values` must be those of [`SearchIndex::new`]. The first may be NaN.
    #[inline(always)]
    pub fn find_last_at_most(&self, values: &[T], threshold: T) -> usize {
        let mut group_index = 0;
        for level in self.levels.iter().rev() {
            group_index = search_group(level, group_index, threshold);
        }
        search_group(values, group_index, threshold)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn search_index_matches_linear_search() {
        for len in [16, 17, 255, 256, 257, 5000] {
            let mut values = Vec::from_iter((0..len).map(|index| index as f32));
            values[0] = f32::NAN;
            let index = SearchIndex::new(&values).unwrap();
            for threshold in (-2..2 * len + 2).map(|half_steps| half_steps as f32 / 2.0) {
                let expected = (threshold as usize).min(values.len() - 1);
                assert_eq!(index.find_last_at_most(&values, threshold), expected);
            }
        }
    }
}
