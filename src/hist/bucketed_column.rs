//! Converts the buckets of one column to coarse ranks, by sorting only the buckets at a quantile.

use super::bucket_map::{BucketMap, MISSING_BUCKET};
use super::quantile_cursor::QuantileCursor;
use crate::data::{DenseMatrix, RankedColumn, Ranks, from_order_key, select_rows, to_order_key};
use crate::error::Result;
use crate::memory::{try_collect, try_with_capacity, try_zeroed};
use crate::parallel::Job;

/// A column with the bucket of each row.
pub(super) struct BucketedColumn {
    pub feature: usize,
    pub map: BucketMap,
    pub buckets: Vec<u16>,
}

/// The buckets of a column, without its missing values.
struct BucketCounts {
    row_counts: Vec<u32>,
    /// Whether each bucket may hold the smallest or the largest value of a bin.
    is_sorted: Vec<bool>,
    /// The number of rows in those buckets.
    sorted_count: usize,
    value_count: usize,
}

/// A row of a sorted bucket.
#[derive(Clone, Copy)]
struct SortedRow {
    order_key: u64,
    row: u32,
}

impl BucketedColumn {
    /// Returns `None` if the column needs its full ranks. Its rows are those of `dense` at
    /// `row_indices`.
    pub fn into_coarse_ranks(
        mut self,
        dense: &dyn DenseMatrix,
        row_indices: &[u32],
        max_bins: usize,
        job: &Job,
    ) -> Result<Option<RankedColumn>> {
        let counts = self.count_buckets(max_bins)?;
        // Per row, the sort of a whole column is more than twice as fast.
        if 2 * counts.sorted_count > self.buckets.len() {
            return Ok(None);
        }
        job.check_cancelled()?;
        let sorted_rows = self.sort_rows(dense, row_indices, &counts)?;
        job.check_cancelled()?;

        let has_missing = counts.value_count < self.buckets.len();
        let mut values = Vec::from_iter(has_missing.then_some(f64::NAN));
        let mut rank_by_bucket = try_zeroed::<u16>(counts.row_counts.len())?;
        let mut sorted_ranks = try_with_capacity(sorted_rows.len())?;
        let mut cursor = QuantileCursor::new(counts.value_count as u64, max_bins);
        let mut follows_boundary = true;
        for (bucket, &row_count) in counts.row_counts.iter().enumerate() {
            if !counts.is_sorted[bucket] {
                cursor.add_weight(row_count.into());
                rank_by_bucket[bucket] = values.len().saturating_sub(1) as u16;
                continue;
            }
            let bucket_rows = &sorted_rows[sorted_ranks.len()..][..row_count as usize];
            for run in bucket_rows.chunk_by(|a, b| a.order_key == b.order_key) {
                let is_boundary = cursor.add_weight(run.len() as u64);
                if is_boundary || follows_boundary {
                    values.push(from_order_key(run[0].order_key));
                }
                follows_boundary = is_boundary;
                sorted_ranks.extend(run.iter().map(|_| (values.len() - 1) as u16));
            }
        }
        // Binning would treat so few ranks as distinct values, and give each its own bin.
        if values.len() - usize::from(has_missing) <= max_bins {
            return Ok(None);
        }
        self.buckets.iter_mut().for_each(|bucket| *bucket = rank_by_bucket[usize::from(*bucket)]);
        for (sorted_row, rank) in sorted_rows.iter().zip(sorted_ranks) {
            self.buckets[sorted_row.row as usize] = rank;
        }
        RankedColumn::new(Ranks::U16(self.buckets.into()), &values, false).map(Some)
    }

    fn count_buckets(&self, max_bins: usize) -> Result<BucketCounts> {
        let mut row_counts = try_zeroed::<u32>(self.map.bucket_count())?;
        self.buckets.iter().for_each(|&bucket| row_counts[usize::from(bucket)] += 1);
        let missing_count = std::mem::take(&mut row_counts[usize::from(MISSING_BUCKET)]);
        let value_count = self.buckets.len() - missing_count as usize;
        let mut cursor = QuantileCursor::new(value_count as u64, max_bins);
        let mut follows_boundary = true;
        let mut sorted_count = 0;
        let is_sorted = try_collect(row_counts.iter().map(|&row_count| {
            let is_boundary = cursor.add_weight(row_count.into());
            let is_sorted = (is_boundary | follows_boundary) & (row_count > 0);
            follows_boundary = is_boundary | (follows_boundary & (row_count == 0));
            sorted_count += usize::from(is_sorted) * row_count as usize;
            is_sorted
        }))?;
        Ok(BucketCounts { row_counts, is_sorted, sorted_count, value_count })
    }

    /// Returns the rows of the sorted buckets, in ascending order of their values.
    fn sort_rows(
        &self,
        dense: &dyn DenseMatrix,
        row_indices: &[u32],
        counts: &BucketCounts,
    ) -> Result<Vec<SortedRow>> {
        let mut rows = try_zeroed::<u32>(counts.sorted_count + 1)?;
        let mut len = 0;
        for (row, &bucket) in self.buckets.iter().enumerate() {
            rows[len] = row as u32;
            len += usize::from(counts.is_sorted[usize::from(bucket)]);
        }
        let mut values = try_zeroed(len)?;
        dense.gather_column(self.feature, &select_rows(row_indices, &rows[..len])?, &mut values);
        let create_row = |(&value, row)| SortedRow { order_key: to_order_key(value), row };
        let mut sorted_rows = try_collect(values.iter().zip(rows).map(create_row))?;
        sorted_rows.sort_unstable_by_key(|row| row.order_key);
        Ok(sorted_rows)
    }
}
