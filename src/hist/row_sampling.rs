//! Draws the rows that one tree is fitted to, under `subsample`.

use std::ops::Range;

use super::page::PAGE_ROWS;
use crate::rng::RngKey;

/// The child of a tree's key that samples its rows. The children from 0 on belong to its nodes.
const SAMPLE_KEY_INDEX: u64 = u64::MAX;

/// A sample without replacement, stratified by page so that row shards can draw independently.
#[derive(Clone, Copy)]
pub(crate) struct RowSample {
    key: RngKey,
    row_count: usize,
    in_bag_count: usize,
    /// A random number below `row_count`, which makes the rounding of each page's count unbiased.
    rounding_offset: usize,
}

impl RowSample {
    /// Returns the sample of the tree with `tree_key`, or `None` if it has all rows.
    pub fn new(subsample: f64, row_count: usize, tree_key: RngKey) -> Option<RowSample> {
        let key = tree_key.child(SAMPLE_KEY_INDEX);
        let in_bag_count = ((subsample * row_count as f64) as usize).max(1);
        let rounding_offset = key.to_rng().next_below(row_count);
        (in_bag_count < row_count).then_some(RowSample {
            key,
            row_count,
            in_bag_count,
            rounding_offset,
        })
    }

    /// Returns the number of in-bag `rows`, which must consist of whole pages.
    pub fn count_in_bag_rows(&self, rows: Range<usize>) -> usize {
        let count_before = |row| (row * self.in_bag_count + self.rounding_offset) / self.row_count;
        count_before(rows.end) - count_before(rows.start)
    }

    /// Calls `visit` with whether each of `rows` is in the bag, by Knuth's algorithm S in each page.
    #[inline(always)]
    pub fn for_each_row(&self, rows: Range<usize>, mut visit: impl FnMut(bool)) {
        for start in rows.clone().step_by(PAGE_ROWS) {
            let page = start..rows.end.min(start + PAGE_ROWS);
            let mut rng = self.key.child(start as u64).to_rng();
            let mut missing_count = self.count_in_bag_rows(page.clone());
            for remaining_count in (1..=page.len()).rev() {
                let is_in_bag = rng.next_below(remaining_count) < missing_count;
                missing_count -= usize::from(is_in_bag);
                visit(is_in_bag);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sample_has_exact_size_and_uniform_inclusion_probability() {
        const ROW_COUNT: usize = 300;
        const TREE_COUNT: u64 = 3000;
        for (subsample, expected_size) in [(0.001, 1), (0.5, 150), (0.9, 270)] {
            let mut draw_counts = [0.0; ROW_COUNT];
            for tree in 0..TREE_COUNT {
                let sample = RowSample::new(subsample, ROW_COUNT, RngKey(tree)).unwrap();
                let mut mask = Vec::new();
                sample.for_each_row(0..ROW_COUNT, |is_in_bag| mask.push(is_in_bag));
                assert_eq!(mask.iter().filter(|&&is_in_bag| is_in_bag).count(), expected_size);
                for (count, is_in_bag) in draw_counts.iter_mut().zip(mask) {
                    *count += f64::from(is_in_bag);
                }
            }
            let probability = expected_size as f64 / ROW_COUNT as f64;
            let mean = TREE_COUNT as f64 * probability;
            let tolerance = 5.0 * (mean * (1.0 - probability)).sqrt();
            assert!(draw_counts.iter().all(|count| (count - mean).abs() < tolerance));
            assert!(draw_counts[2 * PAGE_ROWS..].iter().any(|&count| count > 0.0));
        }
    }
}
