//! Converts the columns of a matrix to ranks, once per fit.

use std::ops::Range;

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;

use super::cardinality::find_high_cardinality_features;
use super::intern::Interner;
use super::order_key::{from_order_key, to_order_key};
use super::sort::ColumnSorter;
use super::unsorted_column::UnsortedColumn;
use super::{DenseMatrix, Matrix, RankedColumn, Ranks, SparseMatrix};
use crate::error::{Error, Result, ensure};
use crate::memory::{try_filled, try_from_iter};
use crate::parallel::Job;

/// Rows per tile. Not a power of two, so that the tile's columns use different cache sets.
const TILE_ROWS: usize = 136;
/// Maximum columns per pass over the rows. Narrower passes would use cache lines only partially.
const MAX_COLUMNS_PER_PASS: usize = 32;
/// Maximum columns per pass that are then sorted: a cache line of `f32`. Each takes memory for all
/// its values until it is ranked.
const MAX_SORTED_COLUMNS_PER_PASS: usize = 16;
/// Wide sparse matrices have many short columns, so they are batched to amortize task overhead.
const SPARSE_COLUMNS_PER_TASK: usize = 256;
/// Up to this row count, sorting is faster than initializing a hash table.
const MAX_ROWS_WITHOUT_INTERNING: usize = 200;

/// Fills some of the unranked columns of a dense matrix, for the rows at the given indices. The
/// remaining columns are then sorted.
pub(crate) type ColumnRanker<'a> =
    &'a dyn Fn(&dyn DenseMatrix, &[u32], &mut [Option<RankedColumn>]) -> Result<()>;

/// How the columns of a matrix are ranked.
#[derive(Clone, Copy)]
pub(crate) struct RankingOptions<'a> {
    pub ranker: ColumnRanker<'a>,
    /// Whether to apply [`RankedColumn::round_values`].
    pub rounds_values: bool,
}

impl RankingOptions<'_> {
    /// Exact values, and no [`ColumnRanker`].
    pub const EXACT: Self = RankingOptions { ranker: &|_, _, _| Ok(()), rounds_values: false };
}

/// What the ranking tasks need to know about the features.
#[derive(Clone, Copy)]
struct ColumnBuilder<'a> {
    is_categorical: &'a [bool],
    rounds_values: bool,
}

impl ColumnBuilder<'_> {
    /// Builds the column of `feature` from its `ranks` and its ascending distinct order `keys`.
    fn build_column(self, feature: usize, ranks: Ranks, keys: Vec<u64>) -> Result<RankedColumn> {
        // The element layouts are equal, so this reuses the allocation of `keys`.
        let values = Vec::from_iter(keys.into_iter().map(from_order_key));
        let column = RankedColumn::new(ranks, &values, self.is_categorical[feature])?;
        if self.should_round(feature) { column.round_values() } else { Ok(column) }
    }

    fn should_round(self, feature: usize) -> bool {
        self.rounds_values && !self.is_categorical[feature]
    }
}

/// Ranks every column. Row `i` of the result is row `row_indices[i]` of `matrix`.
pub(super) fn rank_columns(
    matrix: Matrix,
    row_indices: &[u32],
    is_categorical: &[bool],
    options: RankingOptions,
    job: &Job,
) -> Result<Vec<RankedColumn>> {
    let RankingOptions { ranker, rounds_values } = options;
    let builder = ColumnBuilder { is_categorical, rounds_values };
    let columns = match matrix {
        Matrix::Dense(dense) => rank_dense_columns(dense, row_indices, builder, ranker, job)?,
        Matrix::Sparse(sparse) => rank_sparse_columns(sparse, row_indices, builder, job)?,
    };
    match columns.iter().position(RankedColumn::has_infinity) {
        Some(feature) => Err(Error::InfiniteValue { feature }),
        None => Ok(columns),
    }
}

/// Splits `0..feature_count` into ranges of at most `batch_size` features.
fn split_into_batches(
    feature_count: usize,
    batch_size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    (0..feature_count)
        .step_by(batch_size)
        .map(move |start| start..feature_count.min(start + batch_size))
}

/// Returns a batch size of at most `max_size` that gives each thread the same number of batches.
fn compute_batch_size(feature_count: usize, max_size: usize, job: &Job) -> usize {
    let batch_count = feature_count.div_ceil(max_size).next_multiple_of(job.thread_count());
    feature_count.div_ceil(batch_count.max(1)).max(1)
}

/// Ranks the low-cardinality columns by interning, then the others by sorting.
fn rank_dense_columns(
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    builder: ColumnBuilder,
    ranker: ColumnRanker,
    job: &Job,
) -> Result<Vec<RankedColumn>> {
    let feature_count = dense.shape().1;
    let batch_size = compute_batch_size(feature_count, MAX_COLUMNS_PER_PASS, job);
    let interned_batches = job.map(split_into_batches(feature_count, batch_size), |features| {
        if row_indices.len() <= MAX_ROWS_WITHOUT_INTERNING {
            return Ok(features.map(|_| None).collect());
        }
        dispatch!(Level::new(), simd => {
            rank_by_interning(simd, dense, row_indices, features, builder, job)
        })
    })?;
    let mut columns = try_from_iter(interned_batches.into_iter().flatten())?;
    ranker(dense, row_indices, &mut columns)?;

    let unranked_features =
        try_from_iter((0..feature_count).filter(|&feature| columns[feature].is_none()))?;
    let batch_size = compute_batch_size(unranked_features.len(), MAX_SORTED_COLUMNS_PER_PASS, job);
    let batches = unranked_features
        .chunk_by(|previous, next| previous + 1 == *next)
        .flat_map(|consecutive_features| consecutive_features.chunks(batch_size))
        .map(|batch| batch[0]..batch[0] + batch.len());
    let sorted_batches = job.map_with(batches, ColumnSorter::default, |sorter, features| {
        dispatch!(Level::new(), simd => {
            rank_by_sorting(simd, dense, row_indices, features, builder, sorter, job)
        })
    })?;
    for (&feature, column) in unranked_features.iter().zip(sorted_batches.into_iter().flatten()) {
        columns[feature] = Some(column);
    }
    try_from_iter(columns.into_iter().flatten())
}

/// Reads the first tile of `row_indices` into `buffer`, and returns its columns.
#[inline(always)]
fn read_tile<'a>(
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    features: &Range<usize>,
    buffer: &'a mut [f64],
) -> impl Iterator<Item = &'a [f64]> + use<'a> {
    let row_count = row_indices.len().min(TILE_ROWS);
    let tile = &mut buffer[..row_count * features.len()];
    dense.read_tile(row_indices, features.clone(), tile);
    tile.chunks_exact(row_count)
}

/// Ranks `features` with an [`Interner`] each. The result is `None` for a feature that has too
/// many distinct values.
#[simd]
fn rank_by_interning<S: Simd>(
    _simd: S,
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    features: Range<usize>,
    builder: ColumnBuilder,
    job: &Job,
) -> Result<Vec<Option<RankedColumn>>> {
    let mut buffer = vec![0.0; TILE_ROWS * features.len()];
    let mut interners = find_high_cardinality_features(dense, row_indices, features.clone())
        .map(|is_high| (!is_high).then(|| Interner::new(row_indices.len())).transpose())
        .collect::<Result<Vec<_>>>()?;
    for start in (0..row_indices.len()).step_by(TILE_ROWS) {
        if interners.iter().all(Option::is_none) {
            break;
        }
        job.check_cancelled()?;
        let tile = read_tile(dense, &row_indices[start..], &features, &mut buffer);
        for (slot, values) in interners.iter_mut().zip(tile) {
            if let Some(interner) = slot
                && !interner.try_extend(values)
            {
                *slot = None;
            }
        }
    }
    let finish_column = |interner: Interner, feature: usize| {
        let (ranks, keys) = interner.into_ranks()?;
        builder.build_column(feature, ranks, keys)
    };
    features
        .zip(interners)
        .map(|(feature, slot)| slot.map(|interner| finish_column(interner, feature)).transpose())
        .collect()
}

/// Ranks `features` of any cardinality.
#[simd]
fn rank_by_sorting<S: Simd>(
    _simd: S,
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    features: Range<usize>,
    builder: ColumnBuilder,
    sorter: &mut ColumnSorter,
    job: &Job,
) -> Result<Vec<RankedColumn>> {
    let row_count = row_indices.len();
    let mut buffer = vec![0.0; TILE_ROWS * features.len()];
    let mut unsorted_columns = Vec::from_iter(features.clone().map(|_| UnsortedColumn::default()));
    for start in (0..row_count).step_by(TILE_ROWS) {
        job.check_cancelled()?;
        let tile = read_tile(dense, &row_indices[start..], &features, &mut buffer);
        for (column, values) in unsorted_columns.iter_mut().zip(tile) {
            column.append_values(values, row_count)?;
        }
    }
    let mut columns = Vec::with_capacity(features.len());
    for (feature, column) in features.zip(unsorted_columns) {
        let is_categorical = builder.is_categorical[feature];
        columns.push(sorter.rank_column(
            column,
            is_categorical,
            builder.should_round(feature),
            job,
        )?);
    }
    Ok(columns)
}

fn rank_sparse_columns(
    sparse: &SparseMatrix,
    row_indices: &[u32],
    builder: ColumnBuilder,
    job: &Job,
) -> Result<Vec<RankedColumn>> {
    ensure!(!sparse.is_csr(), "sparse X must be in CSC format for fitting, got CSR");
    let (input_row_count, feature_count) = sparse.shape();
    let mut row_by_input_row = try_filled(None, input_row_count)?;
    for (row, &input_row) in (0..).zip(row_indices) {
        row_by_input_row[input_row as usize] = Some(row);
    }
    let rank_column = |feature: usize| {
        let (ranks, keys) =
            rank_sparse_column(sparse, feature, &row_by_input_row, row_indices.len())?;
        builder.build_column(feature, ranks, keys)
    };
    let batches = split_into_batches(feature_count, SPARSE_COLUMNS_PER_TASK);
    let ranked_batches =
        job.map(batches, |features| features.map(rank_column).collect::<Result<Vec<_>>>())?;
    try_from_iter(ranked_batches.into_iter().flatten())
}

/// Returns the ranks of `feature` and its ascending distinct order keys. `row_by_input_row` is
/// `None` for omitted rows, and `row_count` is the number of other rows.
fn rank_sparse_column(
    sparse: &SparseMatrix,
    feature: usize,
    row_by_input_row: &[Option<u32>],
    row_count: usize,
) -> Result<(Ranks, Vec<u64>)> {
    let nonzeros = sparse
        .major_entries(feature)
        .filter(|&(_, value)| value != 0.0)
        .filter_map(|(input_row, value)| Some((row_by_input_row[input_row]?, to_order_key(value))));
    let mut nonzeros = try_from_iter(nonzeros)?;
    nonzeros.sort_unstable_by_key(|&(row, _)| row);
    nonzeros.dedup_by_key(|&mut (row, _)| row);
    let default_key = if nonzeros.len() < row_count { to_order_key(0.0) } else { nonzeros[0].1 };
    let mut keys = try_from_iter(nonzeros.iter().map(|&(_, key)| key).chain([default_key]))?;
    keys.sort_unstable();
    keys.dedup();
    let find_rank = |key| keys.partition_point(|&other_key| other_key < key) as u32;
    let entries = nonzeros
        .iter()
        .filter(|&&(_, key)| key != default_key)
        .map(|&(row, key)| (row, find_rank(key)));
    let entries = try_from_iter(entries)?.into();
    let default_rank = find_rank(default_key);
    Ok((Ranks::Sparse { entries, default_rank }, keys))
}
