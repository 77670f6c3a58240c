//! The distinct values of a feature, and the search for the rank of any value among them.

use std::ops::Deref;
use std::sync::OnceLock;

use super::search_index::{FANOUT, SearchIndex};

/// Ascending values, of which the first may be NaN.
pub(super) struct SortedValues<T> {
    values: Box<[T]>,
    /// Built on first use, because only random thresholds need it. `None` if its allocation failed.
    index: OnceLock<Option<Box<SearchIndex<T>>>>,
}

impl<T> Deref for SortedValues<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T: Copy + PartialOrd> SortedValues<T> {
    pub fn new(values: Vec<T>) -> Self {
        SortedValues { values: values.into(), index: OnceLock::new() }
    }

    /// Returns the index of the last value that is at most `threshold`, or 0 if there is none.
    #[inline(always)]
    pub fn find_last_at_most(&self, threshold: T) -> usize {
        let build_index = || SearchIndex::new(&self.values).ok().map(Box::new);
        if self.values.len() >= FANOUT
            && let Some(index) = self.index.get_or_init(build_index)
        {
            return index.find_last_at_most(&self.values, threshold);
        }
        self.values[1..].partition_point(|&value| value <= threshold)
    }
}
