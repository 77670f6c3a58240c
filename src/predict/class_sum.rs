//! The sums over trees that select a row's class.

use super::leaf_sums::{add_leaf_values, add_pure_leaves, divide_sums};
use crate::model::Model;

/// The number of classes that are compared at a time: an SSE2 vector of vote counts.
const LANE_COUNT: usize = 8;

/// The sum of one class's probabilities in a row's leaves.
pub(super) trait ClassSum: Copy + Default + PartialOrd + Into<f64> + Send {
    /// No sum is lower.
    const MIN: Self;

    /// As [`add_leaf_values`].
    fn add_leaves(
        model: &Model,
        tree_index: usize,
        rows: &[u32],
        value_indices: &[u32],
        sums: &mut [Self],
    );

    /// Gives `sums` the order and the ties of the model's probabilities.
    fn normalize_sums(model: &Model, sums: &mut [Self]);
}

impl ClassSum for f64 {
    const MIN: f64 = f64::NEG_INFINITY;

    fn add_leaves(
        model: &Model,
        tree_index: usize,
        rows: &[u32],
        value_indices: &[u32],
        sums: &mut [f64],
    ) {
        add_leaf_values(model, tree_index, rows, value_indices, sums);
    }

    /// The division can round different sums to the same probability.
    fn normalize_sums(model: &Model, sums: &mut [f64]) {
        divide_sums(model, sums);
    }
}

/// A vote count, for models whose leaves are all pure. It is signed, because SSE2 has only that maximum.
impl ClassSum for i16 {
    const MIN: i16 = i16::MIN;

    fn add_leaves(model: &Model, _: usize, rows: &[u32], classes: &[u32], sums: &mut [i16]) {
        add_pure_leaves(rows, classes, model.prediction_len(), sums);
    }

    fn normalize_sums(_: &Model, _: &mut [i16]) {}
}

// No sum is NaN, so each of these is one instruction.
#[inline(always)]
fn select_min<T: ClassSum>(left: T, right: T) -> T {
    if left < right { left } else { right }
}

#[inline(always)]
fn select_max<T: ClassSum>(left: T, right: T) -> T {
    if left > right { left } else { right }
}

/// The two highest sums of a row.
#[derive(Clone, Copy)]
pub(super) struct TopSums<T> {
    pub first: T,
    pub second: T,
}

impl<T: ClassSum> TopSums<T> {
    #[inline(always)]
    fn insert_sum(&mut self, sum: T) {
        self.second = select_max(select_min(sum, self.first), self.second);
        self.first = select_max(sum, self.first);
    }

    #[inline(always)]
    pub fn from_row(sums: &[T]) -> Self {
        let (chunks, remainder) = sums.as_chunks::<LANE_COUNT>();
        let mut top = TopSums { first: T::MIN, second: T::MIN };
        if let [first_chunk, other_chunks @ ..] = chunks {
            let mut firsts = *first_chunk;
            let mut seconds = [T::MIN; LANE_COUNT];
            for chunk in other_chunks {
                for lane in 0..LANE_COUNT {
                    seconds[lane] =
                        select_max(select_min(chunk[lane], firsts[lane]), seconds[lane]);
                    firsts[lane] = select_max(chunk[lane], firsts[lane]);
                }
            }
            top.second = seconds.into_iter().fold(T::MIN, select_max);
            firsts.into_iter().for_each(|sum| top.insert_sum(sum));
        }
        remainder.iter().for_each(|&sum| top.insert_sum(sum));
        top
    }
}

/// Writes the index of the first maximum of each row of `sums` to `classes`.
pub(super) fn write_top_classes<T: ClassSum>(sums: &[T], classes: &mut [i64]) {
    let class_count = sums.len().checked_div(classes.len()).unwrap_or(1);
    for (class, row) in classes.iter_mut().zip(sums.chunks_exact(class_count)) {
        *class = if let [first, second] = row {
            i64::from(second > first)
        } else {
            let max_sum = TopSums::from_row(row).first;
            row.iter().position(|&sum| sum == max_sum).unwrap_or(0) as i64
        };
    }
}
