//! A feature's distinct values in four bytes each.

use super::sorted_values::SortedValues;
use crate::error::Result;
use crate::memory::{try_collect, try_from_iter};
use crate::simd::prefetch;
use crate::tree::round_down_to_f32;

/// Fewer values take little memory, and are not rounded. The tests round their small problems too.
const MIN_ROUNDED_VALUES: usize = if cfg!(test) { 16 } else { 257 };
/// At most one in this many values may equal its successor as `f32`, or rounding saves no memory.
const MIN_VALUES_PER_COLLISION: usize = 8;

/// Ascending values, rounded to `f32` unless several round to the same one.
///
/// A split between two different `f32` compares rounded values, so it needs no more precision.
pub(super) struct F32Values {
    values: SortedValues<f32>,
    /// The ranks and the exact values of those that collide with a neighbor, ascending.
    collisions: Box<[(u32, f64)]>,
}

/// Whether each of `values` is zero, NaN, or well inside the normal range of `f32`.
#[inline(always)]
pub(super) fn is_in_f32_range(values: &[f64]) -> bool {
    let is_outside = |value: f64| {
        let magnitude = value.abs();
        (magnitude >= f64::from(f32::MAX) / 2.0)
            | (magnitude < f32::MIN_POSITIVE.into()) & (magnitude > 0.0)
    };
    !values.iter().fold(false, |has_outlier, &value| has_outlier | is_outside(value))
}

/// Whether to round `value_count` values, of which `tie_count` equal their successor as `f32`.
pub(super) fn is_rounding_worthwhile(value_count: usize, tie_count: usize) -> bool {
    value_count >= MIN_ROUNDED_VALUES && tie_count * MIN_VALUES_PER_COLLISION <= value_count
}

impl F32Values {
    /// `collisions` must have the rank and the exact value of both elements of each adjacent pair
    /// of equal `values`.
    pub fn new(values: Vec<f32>, mut collisions: Vec<(u32, f64)>) -> F32Values {
        collisions.dedup_by_key(|&mut (rank, _)| rank);
        F32Values { values: SortedValues::new(values), collisions: collisions.into() }
    }

    /// Rounds `exact_values`, or returns `None` if that is not possible or not worthwhile.
    pub fn try_round(exact_values: &[f64]) -> Result<Option<F32Values>> {
        let is_tie = |&[low, high]: &[f64; 2]| low as f32 == high as f32;
        let tie_count = exact_values.array_windows().filter(|pair| is_tie(pair)).count();
        if !is_rounding_worthwhile(exact_values.len(), tie_count) || !is_in_f32_range(exact_values)
        {
            return Ok(None);
        }
        let ties = (0..).zip(exact_values.array_windows()).filter(|(_, pair)| is_tie(pair));
        let collisions = ties.flat_map(|(rank, &[low, high])| [(rank, low), (rank + 1, high)]);
        let values = try_collect(exact_values.iter().map(|&value| value as f32))?;
        Ok(Some(F32Values::new(values, try_from_iter(collisions)?)))
    }

    /// The number of values.
    pub fn count_values(&self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn get(&self, rank: u32) -> f64 {
        let index = rank as usize;
        if self.collisions.is_empty() {
            return self.values[index].into();
        }
        match self.values.get(index.wrapping_sub(1)..index + 2) {
            Some(&[previous, value, next]) if previous < value && value < next => value.into(),
            _ => self.search_collisions(rank),
        }
    }

    #[cold]
    fn search_collisions(&self, rank: u32) -> f64 {
        match self.collisions.binary_search_by_key(&rank, |&(other_rank, _)| other_rank) {
            Ok(index) => self.collisions[index].1,
            Err(_) => self.values[rank as usize].into(),
        }
    }

    #[inline(always)]
    pub fn prefetch_value(&self, rank: u32) {
        prefetch(&self.values[rank as usize]);
    }

    /// Returns the last rank whose value is at most `threshold`, or 0 if there is none.
    #[inline(always)]
    pub fn find_last_at_most(&self, threshold: f64) -> u32 {
        if self.collisions.is_empty() {
            return self.values.find_last_at_most(round_down_to_f32(threshold)) as u32;
        }
        let rounded_threshold = threshold as f32;
        let rank = self.values.find_last_at_most(rounded_threshold) as u32;
        if rank == 0 || self.values[rank as usize] < rounded_threshold {
            return rank;
        }
        // Only the values that round like `threshold` may exceed it.
        let end = self.collisions.partition_point(|&(_, value)| value <= threshold);
        match self.collisions.get(end) {
            Some(&(first_greater_rank, _)) if first_greater_rank <= rank => {
                first_greater_rank.saturating_sub(1)
            }
            _ => rank - u32::from(self.get(rank) > threshold),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn rounded_values_stay_distinct_and_match_linear_search() {
        let mut rng = RngKey(0).to_rng();
        let mut exact_values = Vec::from_iter((0..400).map(|_| rng.next_f64() - 0.5));
        exact_values.sort_by(f64::total_cmp);
        for index in [0, 0, 0, 7, 8, 200, 200, 399] {
            exact_values.push(exact_values[index] + 1e-12 * rng.next_f64());
        }
        exact_values.sort_by(f64::total_cmp);
        let values = F32Values::try_round(&exact_values).unwrap().unwrap();
        let stored = Vec::from_iter((0..exact_values.len() as u32).map(|rank| values.get(rank)));
        assert!(stored.is_sorted_by(|low, high| low < high));
        assert_ne!(stored, exact_values);
        for (&stored_value, &exact_value) in stored.iter().zip(&exact_values) {
            assert_eq!(stored_value as f32, exact_value as f32);
            let thresholds = [stored_value.next_down(), stored_value, stored_value.next_up()];
            for threshold in thresholds.into_iter().chain([exact_value, exact_value + 1e-4]) {
                let expected = stored.iter().rposition(|&value| value <= threshold).unwrap_or(0);
                assert_eq!(values.find_last_at_most(threshold) as usize, expected);
            }
        }
    }

    #[test]
    fn values_that_collide_or_leave_the_f32_range_are_not_rounded() {
        let create_values = |first: f64, step: f64| {
            Vec::from_iter((0..300).map(|index| first + step * f64::from(index)))
        };
        assert!(F32Values::try_round(&create_values(0.0, 0.1)).unwrap().is_some());
        for (first, step) in [(1.7e9, 1.0), (0.0, 1e37), (1e-50, 0.1)] {
            assert!(F32Values::try_round(&create_values(first, step)).unwrap().is_none());
        }
    }
}
