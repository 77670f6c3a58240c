//! Maps the ranks of a feature to histogram bins.

use super::quantile_cursor::QuantileCursor;
use super::rare_categories::{MIN_RARE_ROWS, RareCategories};
use crate::data::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_with_capacity};
use crate::weights::quantize_weight;

/// Rare categories that need more than a byte per row get bins only if they hold at least one in
/// this many rows. Otherwise they would slow every histogram and affect few predictions.
const MAX_ROWS_PER_RARE_ROW: usize = 20;

/// Consecutive rows increment different counters, because an increment has to wait for the previous
/// one of the same counter.
const COUNTERS_PER_RANK: usize = 8;

/// The smallest and the largest training value in a bin.
pub(crate) struct ValueRange {
    pub min: f64,
    pub max: f64,
}

/// The feature values that each bin represents.
pub(crate) enum BinEdges {
    /// Missing values, if any, have an additional bin before those of `value_ranges`.
    Numeric { value_ranges: Vec<ValueRange>, has_missing: bool },
    /// The category of each bin after the first, which holds missing values and all other
    /// categories. The first `frequent_count` are frequent, and the others are [`RareCategories`].
    Categorical { categories: Vec<u32>, frequent_count: usize },
}

impl BinEdges {
    pub fn bin_count(&self) -> usize {
        match self {
            BinEdges::Numeric { value_ranges, has_missing } => {
                value_ranges.len() + usize::from(*has_missing)
            }
            BinEdges::Categorical { categories, .. } => categories.len() + 1,
        }
    }

    /// The length of the cumulative histogram: one sum per candidate split, or one per category.
    pub fn sum_count(&self) -> usize {
        match self {
            BinEdges::Numeric { value_ranges, has_missing: true } => 2 * value_ranges.len() - 1,
            BinEdges::Numeric { value_ranges, has_missing: false } => value_ranges.len() - 1,
            BinEdges::Categorical { .. } => self.bin_count(),
        }
    }
}

/// A feature that has at least one valid split.
pub(crate) struct BinnedFeature {
    pub feature: usize,
    pub edges: BinEdges,
    /// Each row's bin.
    pub bins: Ranks,
    /// The bin with the most rows.
    pub most_frequent_bin: u32,
    pub rare_categories: Option<RareCategories>,
}

/// The parameters of binning.
#[derive(Clone, Copy)]
pub(crate) struct BinMapper<'a> {
    pub row_count: usize,
    pub weights: Option<&'a [f64]>,
    /// The weight of one sample, if a row counts as several.
    pub sample_weight: Option<f64>,
    pub sample_count: usize,
    pub max_bins: usize,
    pub min_samples_leaf: usize,
    /// The minimum row count of a frequent category.
    pub min_category_rows: usize,
}

impl BinMapper<'_> {
    /// Bins the feature at `index`. Returns `None` if no split of it satisfies `min_samples_leaf`.
    pub fn bin_feature(&self, index: usize, column: RankedColumn) -> Result<Option<BinnedFeature>> {
        let has_distinct_values = column.rank_count as usize == self.row_count
            && !matches!(column.ranks, Ranks::Sparse { .. });
        let row_counts = if has_distinct_values {
            try_filled(1, self.row_count)?
        } else {
            self.count_rows(&column)?
        };
        let sample_counts = self.weights.zip(self.sample_weight).map(|(weights, unit)| {
            self.sum_by_rank(&column, self.sample_count as u32, |row| (weights[row] / unit) as u32)
        });
        let sample_counts = sample_counts.transpose()?;
        let counts = sample_counts.as_ref().unwrap_or(&row_counts);
        if column.is_categorical {
            let mut bin_by_rank = try_filled(0u32, counts.len())?;
            let (edges, rare_categories) =
                self.bin_categorical(index, &column, &row_counts, &mut bin_by_rank)?;
            let feature = self.map_rows(index, column, edges, counts, &bin_by_rank)?;
            return Ok(feature.map(|feature| BinnedFeature { rare_categories, ..feature }));
        }
        // Rows read this table in random order, and bytes keep more of it in the cache.
        let mut bin_by_rank = try_filled(0u8, counts.len())?;
        let edges = self.bin_numeric(&column, counts, &mut bin_by_rank)?;
        self.map_rows(index, column, edges, counts, &bin_by_rank)
    }

    /// Maps each row to its bin. `counts` has the sample count of each rank.
    fn map_rows<Bin: Copy + PartialEq + Into<u32>>(
        &self,
        index: usize,
        column: RankedColumn,
        edges: BinEdges,
        counts: &[u32],
        bin_by_rank: &[Bin],
    ) -> Result<Option<BinnedFeature>> {
        let mut bin_sizes = try_filled(0, edges.bin_count())?;
        let mut remaining_counts = counts;
        for run in bin_by_rank.chunk_by(Bin::eq) {
            let (run_counts, later_counts) = remaining_counts.split_at(run.len());
            bin_sizes[run[0].into() as usize] += run_counts.iter().sum::<u32>() as usize;
            remaining_counts = later_counts;
        }
        let most_frequent_bin = (0..bin_sizes.len()).max_by_key(|&bin| bin_sizes[bin]).unwrap_or(0);
        if self.sample_count - bin_sizes[most_frequent_bin] < self.min_samples_leaf {
            return Ok(None);
        }
        let bin_count = bin_sizes.len();
        let get_bin = |rank: u32| bin_by_rank[rank as usize].into();
        let is_identity = (0..column.rank_count).all(|rank| get_bin(rank) == rank);
        let bins = match column.ranks {
            ranks if is_identity => ranks,
            Ranks::U8(ranks) => {
                Ranks::from_dense(ranks.iter().map(|&rank| get_bin(rank.into())), bin_count)?
            }
            Ranks::U16(ranks) => {
                Ranks::from_dense(ranks.iter().map(|&rank| get_bin(rank.into())), bin_count)?
            }
            Ranks::U32(ranks) => {
                Ranks::from_dense(ranks.iter().map(|&rank| get_bin(rank)), bin_count)?
            }
            ranks @ Ranks::Sparse { .. } => ranks.map_ranks(self.row_count, bin_count, get_bin)?,
        };
        Ok(Some(BinnedFeature {
            feature: index,
            bins,
            edges,
            most_frequent_bin: most_frequent_bin as u32,
            rare_categories: None,
        }))
    }

    /// Returns the row count of each rank.
    fn count_rows(&self, column: &RankedColumn) -> Result<Vec<u32>> {
        let rank_count = column.rank_count as usize;
        match &column.ranks {
            Ranks::U8(ranks) if ranks.len() >= COUNTERS_PER_RANK * rank_count => {
                count_ranks(ranks, rank_count)
            }
            Ranks::U16(ranks) if ranks.len() >= COUNTERS_PER_RANK * rank_count => {
                count_ranks(ranks, rank_count)
            }
            _ => self.sum_by_rank(column, self.row_count as u32, |_| 1),
        }
    }

    /// Sums `get_term` over the rows of each rank. `total` is its sum over all rows.
    fn sum_by_rank<T>(
        &self,
        column: &RankedColumn,
        total: T,
        get_term: impl Fn(usize) -> T,
    ) -> Result<Vec<T>>
    where
        T: Copy + Default + std::ops::AddAssign + std::ops::Sub<Output = T> + std::iter::Sum,
    {
        let mut sums = try_filled(T::default(), column.rank_count as usize)?;
        column.ranks.for_each_entry(self.row_count, |row, rank| {
            sums[rank as usize] += get_term(row as usize)
        });
        if let Ranks::Sparse { default_rank, .. } = column.ranks {
            sums[default_rank as usize] = total - sums.iter().copied().sum();
        }
        Ok(sums)
    }

    fn bin_categorical(
        &self,
        index: usize,
        column: &RankedColumn,
        row_counts: &[u32],
        bin_by_rank: &mut [u32],
    ) -> Result<(BinEdges, Option<RareCategories>)> {
        let get_row_count = |rank: u32| row_counts[rank as usize] as usize;
        let select_ranks = |range: std::ops::Range<usize>| {
            (u32::from(column.has_missing)..column.rank_count)
                .filter(move |&rank| range.contains(&get_row_count(rank)))
        };
        let mut ranks = try_with_capacity(row_counts.len())?;
        ranks.extend(select_ranks(self.min_category_rows..usize::MAX));
        let frequent_count = ranks.len();
        ranks.extend(select_ranks(MIN_RARE_ROWS..self.min_category_rows));
        let rare_row_count: usize =
            ranks[frequent_count..].iter().copied().map(get_row_count).sum();
        if ranks.len() > usize::from(u8::MAX)
            && rare_row_count * MAX_ROWS_PER_RARE_ROW < self.row_count
        {
            ranks.truncate(frequent_count);
        }
        let rare_categories = match &ranks[frequent_count..] {
            [] => None,
            rare_ranks => Some(RareCategories::new(index, column, rare_ranks, row_counts)?),
        };
        ranks.iter().zip(1..).for_each(|(&rank, bin)| bin_by_rank[rank as usize] = bin);
        let categories = try_collect(ranks.iter().map(|&rank| column.value(rank) as u32))?;
        Ok((BinEdges::Categorical { categories, frequent_count }, rare_categories))
    }

    /// Gives each value its own bin if there are at most `max_bins`, or else uses weighted quantiles.
    fn bin_numeric(
        &self,
        column: &RankedColumn,
        counts: &[u32],
        bin_by_rank: &mut [u8],
    ) -> Result<BinEdges> {
        let has_missing = column.has_missing;
        // Missing values have rank 0 and bin 0.
        let first_rank = usize::from(has_missing);
        let missing_count = first_rank * counts[0] as usize;
        let has_few_values = counts.len() - first_rank <= self.max_bins;
        let rank_weights = self.weights.filter(|_| !has_few_values).map(|weights| {
            let get_row_weight = |row: usize| quantize_weight(weights[row]);
            self.sum_by_rank(column, (0..self.row_count).map(get_row_weight).sum(), get_row_weight)
        });
        let rank_weights = rank_weights.transpose()?;
        let get_rank_weight = |rank: usize| {
            rank_weights.as_ref().map_or(counts[rank].into(), |weights| weights[rank])
        };
        let total_weight = (first_rank..counts.len()).map(get_rank_weight).sum();
        let mut value_ranges = Vec::new();
        let mut bin_start = first_rank;
        let mut cumulative_count = 0;
        let mut cursor = QuantileCursor::new(total_weight, self.max_bins);
        for rank in first_rank..counts.len() {
            bin_by_rank[rank] = (first_rank + value_ranges.len()) as u8;
            cumulative_count += counts[rank] as usize;
            let is_boundary = has_few_values || cursor.add_weight(get_rank_weight(rank));
            let is_valid_split = cumulative_count + missing_count >= self.min_samples_leaf
                && self.sample_count - cumulative_count >= self.min_samples_leaf;
            if is_boundary && is_valid_split || rank + 1 == counts.len() {
                let min = column.value(bin_start as u32);
                let max = column.value(rank as u32);
                value_ranges.push(ValueRange { min, max });
                bin_start = rank + 1;
            }
        }
        Ok(BinEdges::Numeric { value_ranges, has_missing })
    }
}

/// Returns the number of occurrences of each rank below `rank_count`.
fn count_ranks<Rank: Copy + Into<usize>>(ranks: &[Rank], rank_count: usize) -> Result<Vec<u32>> {
    let mut counters = try_filled([0u32; COUNTERS_PER_RANK], rank_count)?;
    let mut count_chunk = |chunk: &[Rank]| {
        chunk.iter().enumerate().for_each(|(index, &rank)| counters[rank.into()][index] += 1)
    };
    let (chunks, remainder) = ranks.as_chunks::<COUNTERS_PER_RANK>();
    chunks.iter().for_each(|chunk| count_chunk(chunk));
    count_chunk(remainder);
    try_collect(counters.iter().map(|counts| counts.iter().sum()))
}
