//! Median and mode imputation of a ranked feature.

use super::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::try_zeroed;

/// Replaces missing values by the weighted median, or by the mode of a categorical feature.
pub(super) fn impute_missing(
    mut column: RankedColumn,
    row_count: usize,
    weights: Option<&[f64]>,
) -> Result<RankedColumn> {
    let rank_weights = sum_weights_by_rank(&column, row_count, weights)?;
    let imputed_value = if column.is_categorical {
        compute_mode(&column, &rank_weights)
    } else {
        compute_median(&column, &rank_weights)
    };
    drop(rank_weights);
    if column.has_missing
        && let Some(imputed_value) = imputed_value
    {
        column = replace_missing(&column, row_count, imputed_value)?;
    }
    column.imputed_value = imputed_value;
    Ok(column)
}

fn replace_missing(
    column: &RankedColumn,
    row_count: usize,
    imputed_value: f64,
) -> Result<RankedColumn> {
    let mut values = column.distinct_values()?;
    // Removing the NaN frees the capacity that inserting `imputed_value` needs.
    values.remove(0);
    let imputed_rank = values.partition_point(|&value| value < imputed_value);
    let is_new_value = values[imputed_rank] != imputed_value;
    if is_new_value {
        values.insert(imputed_rank, imputed_value);
    }
    let ranks = column.ranks.map_ranks(row_count, values.len(), |rank| match rank {
        0 => imputed_rank as u32,
        _ => rank - 1 + u32::from(is_new_value && rank as usize > imputed_rank),
    })?;
    RankedColumn::new(ranks, &values, column.is_categorical)
}

fn sum_weights_by_rank(
    column: &RankedColumn,
    row_count: usize,
    weights: Option<&[f64]>,
) -> Result<Vec<f64>> {
    let mut rank_weights = try_zeroed::<f64>(column.rank_count as usize)?;
    column.ranks.for_each_entry(row_count, |row, rank| {
        rank_weights[rank as usize] += weights.map_or(1.0, |weights| weights[row as usize]);
    });
    if let Ranks::Sparse { default_rank, .. } = column.ranks {
        let total_weight = weights.map_or(row_count as f64, |weights| weights.iter().sum());
        rank_weights[default_rank as usize] = total_weight - rank_weights.iter().sum::<f64>();
    }
    Ok(rank_weights)
}

/// Ties go to the lowest category. Returns `None` if all values are missing.
fn compute_mode(column: &RankedColumn, rank_weights: &[f64]) -> Option<f64> {
    let non_missing_ranks = u32::from(column.has_missing)..column.rank_count;
    non_missing_ranks
        .rev()
        .max_by(|&a, &b| rank_weights[a as usize].total_cmp(&rank_weights[b as usize]))
        .map(|rank| column.value(rank))
}

/// Returns `None` if all values are missing.
fn compute_median(column: &RankedColumn, rank_weights: &[f64]) -> Option<f64> {
    let mut non_missing_ranks = u32::from(column.has_missing)..column.rank_count;
    let get_weight = |rank: u32| rank_weights[rank as usize];
    let half_weight = non_missing_ranks.clone().map(get_weight).sum::<f64>() / 2.0;
    let mut cumulative_weight = 0.0;
    let lower_rank = non_missing_ranks.find(|&rank| {
        cumulative_weight += get_weight(rank);
        cumulative_weight >= half_weight
    })?;
    let is_tie = cumulative_weight == half_weight;
    let upper_rank = (lower_rank + u32::from(is_tie)).min(column.rank_count - 1);
    Some(column.value(lower_rank).midpoint(column.value(upper_rank)))
}
