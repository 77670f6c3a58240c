//! The ranks of a subset of the rows, derived from those of all rows without sorting again.

use super::{RankedColumn, RankedFeatures, Ranks, select_rows};
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_filled, try_from_iter, try_with_capacity};
use crate::parallel::Job;

/// The new index of a row that the subset omits.
const OMITTED: u32 = u32::MAX;

impl RankedFeatures {
    /// Returns the rows whose index in the input matrix satisfies `is_selected`, ranked as if the
    /// others had a weight of zero. Missing values must use [`super::MissingStrategy::Learn`].
    pub(crate) fn filter_rows(
        &self,
        is_selected: impl Fn(usize) -> bool,
        job: &Job,
    ) -> Result<RankedFeatures> {
        let rows = try_from_iter(
            (0..self.row_count() as u32)
                .filter(|&row| is_selected(self.input_row_indices[row as usize] as usize)),
        )?;
        ensure!(!rows.is_empty(), "the subset has 0 rows, expected at least 1");
        let mut new_indices = try_filled(OMITTED, self.row_count())?;
        rows.iter().zip(0..).for_each(|(&row, index)| new_indices[row as usize] = index);
        let columns = job.map(&self.columns, |column| {
            compact_ranks(column, &select_ranks(column, &rows, &new_indices)?, rows.len())
        })?;
        let input_row_indices = select_rows(&self.input_row_indices, &rows)?;
        RankedFeatures::from_columns(
            columns,
            input_row_indices,
            self.input_row_count,
            self.missing_strategy,
        )
    }
}

fn select_ranks(column: &RankedColumn, rows: &[u32], new_indices: &[u32]) -> Result<Ranks> {
    let Ranks::Sparse { entries, default_rank } = &column.ranks else {
        let ranks = rows.iter().map(|&row| column.ranks.get(row));
        return Ranks::from_dense(ranks, column.rank_count as usize);
    };
    let entries = entries
        .iter()
        .map(|&(row, rank)| (new_indices[row as usize], rank))
        .filter(|&(row, _)| row != OMITTED);
    Ok(Ranks::Sparse { entries: try_from_iter(entries)?.into(), default_rank: *default_rank })
}

/// Returns a column with only those values of `column` that occur in `ranks`.
fn compact_ranks(column: &RankedColumn, ranks: &Ranks, row_count: usize) -> Result<RankedColumn> {
    let mut is_used = try_filled(false, column.rank_count as usize)?;
    ranks.for_each_entry(row_count, |_, rank| is_used[rank as usize] = true);
    if let Ranks::Sparse { entries, default_rank } = ranks {
        is_used[*default_rank as usize] = entries.len() < row_count;
    }
    let mut values = try_with_capacity(is_used.len())?;
    // An unused default rank of a sparse column maps to a used one.
    let new_ranks = try_collect(is_used.iter().enumerate().map(|(rank, &is_used)| {
        values.extend(is_used.then(|| column.value(rank as u32)));
        values.len().saturating_sub(1) as u32
    }))?;
    let ranks = ranks.map_ranks(row_count, values.len(), |rank| new_ranks[rank as usize])?;
    RankedColumn::new(ranks, &values, column.is_categorical)
}
