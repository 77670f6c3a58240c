//! Validates the input matrix and divides its rows into batches.

use super::feature_value::{FeatureValue, InterleavedF32};
use super::row_batch::{RowBatch, WIDE_SPARSE_FEATURE_COUNT};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Node;

/// Each batch streams every tree through the cache, and each tree accesses the batch at random.
/// A batch therefore has about the size of the trees, from this size to about that of an L2 cache.
const MIN_BATCH_BYTES: usize = 192 << 10;
const CACHED_BATCH_BYTES: usize = 640 << 10;
/// A batch is larger, up to [`MAX_BATCH_BYTES`], if it would have more nodes of one tree per row.
const MAX_NODES_PER_ROW: usize = 3;
const MAX_BATCH_BYTES: usize = 4 << 20;

/// Checks that `matrix` has the feature count of `model` and is stored by rows if it is sparse.
pub(crate) fn validate_matrix(model: &Model, matrix: Matrix) -> Result<()> {
    let feature_count = matrix.shape().1;
    let expected_count = model.feature_count();
    ensure!(
        feature_count == expected_count,
        "X has {feature_count} features, expected n_features={expected_count}"
    );
    let is_csc = matches!(matrix, Matrix::Sparse(sparse) if !sparse.is_csr());
    ensure!(!is_csc, "sparse X is in CSC format, expected CSR for prediction");
    Ok(())
}

/// Checks that an output buffer of `output_len` values has `values_per_row` for each row.
pub(crate) fn validate_output_len(
    output_len: usize,
    matrix: Matrix,
    values_per_row: usize,
) -> Result<()> {
    let expected_len = matrix.shape().0 * values_per_row;
    ensure!(
        output_len == expected_len,
        "the output buffer has {output_len} values, expected {expected_len}"
    );
    Ok(())
}

/// Validates `matrix`, and returns the rows per batch that balance the work of `thread_count` threads.
pub(crate) fn compute_batch_rows(
    model: &Model,
    matrix: Matrix,
    thread_count: usize,
) -> Result<usize> {
    validate_matrix(model, matrix)?;
    let row_count = matrix.shape().0;
    ensure!(
        row_count <= u32::MAX as usize,
        "X has {row_count} rows; the limit for one call is {}",
        u32::MAX
    );
    Ok(balance_batch_rows(
        row_count,
        compute_max_batch_rows(model, matrix, size_of::<f64>()),
        thread_count,
    ))
}

/// Whether the rows of `matrix` are sparse, and too long to be copied as dense rows.
pub(super) fn is_wide_sparse(matrix: Matrix) -> bool {
    matches!(matrix, Matrix::Sparse(_)) && matrix.shape().1 > WIDE_SPARSE_FEATURE_COUNT
}

/// The size of one row's features and sums in a batch. Each sum takes `sum_bytes`.
pub(super) fn compute_row_bytes(model: &Model, sum_bytes: usize) -> usize {
    let value_bytes =
        if model.requirements().needs_f64 { size_of::<f64>() } else { size_of::<f32>() };
    value_bytes * (model.feature_count() + 1) + sum_bytes * model.prediction_len()
}

pub(super) fn compute_max_batch_rows(model: &Model, matrix: Matrix, sum_bytes: usize) -> usize {
    let row_bytes = compute_row_bytes(model, sum_bytes);
    if is_wide_sparse(matrix) {
        return (64 * MAX_BATCH_BYTES / row_bytes).clamp(1, InterleavedF32::INTERLEAVED_ROWS);
    }
    let node_count = model.requirements().node_count;
    let cached_bytes = (node_count * size_of::<Node>()).clamp(MIN_BATCH_BYTES, CACHED_BATCH_BYTES);
    let min_rows = node_count / model.trees().len() / MAX_NODES_PER_ROW;
    min_rows.clamp(cached_bytes / row_bytes, MAX_BATCH_BYTES / row_bytes).max(8)
}

/// Returns a batch size of at most `max_rows` that gives each thread the same number of batches.
pub(super) fn balance_batch_rows(row_count: usize, max_rows: usize, thread_count: usize) -> usize {
    let batch_count = row_count.div_ceil(max_rows).max(1).next_multiple_of(thread_count);
    row_count.div_ceil(batch_count).max(1)
}

/// Loads `matrix` in batches, in parallel. `process_batch` receives each batch, the index of its
/// first row, and its slice of `output`, which has the same number of elements for every row.
pub(crate) fn for_each_batch<T: Send>(
    model: &Model,
    matrix: Matrix,
    output: &mut [T],
    job: &Job,
    process_batch: impl Fn(&RowBatch, usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let row_count = matrix.shape().0;
    let batch_rows = compute_batch_rows(model, matrix, job.thread_count())?;
    if output.is_empty() {
        return Ok(());
    }
    let values_per_row = output.len() / row_count;
    let start_rows = (0..row_count).step_by(batch_rows);
    let tasks = output.chunks_mut(batch_rows * values_per_row).zip(start_rows);
    job.map_with(tasks, RowBatch::default, |batch, (batch_output, start_row)| {
        batch.load(model, matrix, start_row..row_count.min(start_row + batch_rows))?;
        process_batch(batch, start_row, batch_output)
    })?;
    Ok(())
}
