//! Accumulates leaf values in the row-major sums of a batch.

use std::ops::AddAssign;

use crate::model::{Aggregation, Model};
use crate::tree::LeafValueStore;

/// The rows whose addresses are computed before any is written. Where speculative store bypass is
/// disabled, as in many virtual machines, a load waits for the addresses of all earlier stores.
const GROUP_SIZE: usize = 8;

pub(super) fn fill_baseline(model: &Model, sums: &mut [f64]) {
    match model.aggregation() {
        Aggregation::Mean => sums.fill(0.0),
        Aggregation::Sum(baseline) => {
            sums.iter_mut().zip(baseline.iter().cycle()).for_each(|(sum, value)| *sum = *value);
        }
    }
}

pub(super) fn divide_sums(model: &Model, sums: &mut [f64]) {
    let divisor = model.divisor();
    sums.iter_mut().for_each(|sum| *sum /= divisor);
}

/// Adds the leaf value at each of `value_indices` to the corresponding row of `sums`.
pub(super) fn add_leaf_values(
    model: &Model,
    tree_index: usize,
    rows: &[u32],
    value_indices: &[u32],
    sums: &mut [f64],
) {
    let stride = model.prediction_len();
    let sums = &mut sums[model.prediction_range(tree_index).start..];
    let value_store = model.trees()[tree_index].values();
    match value_store {
        LeafValueStore::Regression { output_count: 1, values } => {
            let values = values.as_slice();
            for_each_row(
                rows,
                value_indices,
                |row, index| (row * stride, values[index as usize]),
                |(offset, value)| sums[offset] += value,
            );
        }
        &LeafValueStore::Probabilities { class_count, .. }
            if value_indices.iter().fold(true, |all, &index| all & (index < class_count)) =>
        {
            add_pure_leaves(rows, value_indices, stride, sums);
        }
        _ => for_each_row(
            rows,
            value_indices,
            |row, index| (row * stride, index),
            |(offset, index)| {
                value_store.get(index).add_to(&mut sums[offset..], 1.0);
            },
        ),
    }
}

/// Adds 1 to the sum of each of `classes` in the corresponding row. A row has `stride` sums.
#[inline(always)]
pub(super) fn add_pure_leaves<T: AddAssign + From<u8>>(
    rows: &[u32],
    classes: &[u32],
    stride: usize,
    sums: &mut [T],
) {
    for_each_row(
        rows,
        classes,
        |row, class| row * stride + class as usize,
        |offset| sums[offset] += 1.into(),
    );
}

/// Calls `prepare` with a group of rows and value indices, before `update` with their results.
#[inline(always)]
fn for_each_row<T>(
    rows: &[u32],
    value_indices: &[u32],
    prepare: impl Fn(usize, u32) -> T,
    mut update: impl FnMut(T),
) {
    let (row_groups, remaining_rows) = rows.as_chunks::<GROUP_SIZE>();
    let (index_groups, remaining_indices) = value_indices.as_chunks::<GROUP_SIZE>();
    for (rows, indices) in row_groups.iter().zip(index_groups) {
        let updates: [T; GROUP_SIZE] =
            std::array::from_fn(|lane| prepare(rows[lane] as usize, indices[lane]));
        updates.into_iter().for_each(&mut update);
    }
    for (&row, &index) in remaining_rows.iter().zip(remaining_indices) {
        update(prepare(row as usize, index));
    }
}
