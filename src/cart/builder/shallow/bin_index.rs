//! Each feature's rows in sorted order, divided into bins of similar size.

use std::ops::Range;

use crate::cart::params::{ThresholdMode, TreeParams};
use crate::data::{MissingStrategy, RankedColumn, RankedFeatures};
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_zeroed};
use crate::parallel::Job;
use crate::tree::Criterion;

/// A bin index is a `u8`.
pub(super) const MAX_BINS: usize = 256;
/// Each split reads the node index of every row, so the cost grows with the leaf count.
const MAX_LEAVES: usize = 256;
/// The limit on leaves times features, which keeps the histograms of a tree below about 300 MB.
const MAX_FEATURE_HISTOGRAMS: usize = 1 << 16;
/// Histograms cover all features, which is slower than sorting a smaller fraction of them.
const MIN_FEATURE_FRACTION: f64 = 1.0 / 8.0;

/// A range of consecutive ranks.
pub(super) struct Bin {
    /// The positions of its rows in [`FeatureBins::sorted_rows`].
    pub positions: Range<u32>,
    pub min_rank: u32,
    pub max_rank: u32,
}

/// A row index, and in the lowest bit whether the next row in sorted order has a higher rank. A
/// scan thereby knows each rank without a random access.
#[derive(Clone, Copy)]
pub(super) struct SortedRow(u32);

impl SortedRow {
    #[inline(always)]
    pub fn row(self) -> u32 {
        self.0 >> 1
    }

    /// The rank of the next row minus that of this one: 0 or 1.
    #[inline(always)]
    pub fn rank_increment(self) -> u32 {
        self.0 & 1
    }
}

/// The bins of one feature. Missing values, if any, have the first bin to themselves.
pub(super) struct FeatureBins {
    pub bins: Vec<Bin>,
    /// The bin of each row.
    pub row_bins: Vec<u8>,
    /// All rows, by ascending rank.
    pub sorted_rows: Vec<SortedRow>,
}

/// The bins of all features.
pub(crate) struct BinIndex {
    pub(super) features: Vec<FeatureBins>,
}

impl BinIndex {
    /// Whether the shallow kernel supports these inputs, and is faster than the general builder.
    pub fn is_applicable(features: &RankedFeatures, params: &TreeParams) -> bool {
        // The pattern has no `..`, so a new parameter does not compile until it is handled here.
        let TreeParams {
            criterion,
            threshold_mode,
            max_depth,
            max_features,
            max_leaf_nodes,
            ccp_alpha,
            monotonic_cst,
            // Supported by the kernel.
            min_samples_split: _,
            min_samples_leaf: _,
            min_weight_fraction_leaf: _,
            min_impurity_decrease: _,
        } = params;
        let feature_count = features.columns.len();
        let leaf_count = (1 << max_depth.min(&16)).min(max_leaf_nodes.unwrap_or(usize::MAX)).max(2);
        let mean_node_rows = features.row_count() * leaf_count.ilog2() as usize / leaf_count;
        *criterion == Criterion::SquaredError
            && *threshold_mode == ThresholdMode::Exact
            && *ccp_alpha == 0.0
            && monotonic_cst.is_empty()
            && features.missing_strategy == MissingStrategy::Learn
            && !features.is_sparse()
            && features
                .columns
                .iter()
                .all(|column| !column.is_categorical || column.rank_count as usize <= MAX_BINS)
            && leaf_count <= MAX_LEAVES
            && leaf_count * feature_count <= MAX_FEATURE_HISTOGRAMS
            && mean_node_rows >= MAX_BINS / 2
            && *max_features as f64 >= MIN_FEATURE_FRACTION * feature_count as f64
    }

    pub fn new(features: &RankedFeatures, job: &Job) -> Result<BinIndex> {
        let row_count = features.row_count();
        let features = job.map(&features.columns, |column| FeatureBins::new(column, row_count))?;
        Ok(BinIndex { features })
    }
}

impl FeatureBins {
    fn new(column: &RankedColumn, row_count: usize) -> Result<FeatureBins> {
        let ranks = try_collect((0..row_count as u32).map(|row| column.ranks.get(row)))?;
        let mut rank_counts = try_zeroed::<u32>(column.rank_count as usize)?;
        ranks.iter().for_each(|&rank| rank_counts[rank as usize] += 1);

        let mut max_bin_rows =
            if rank_counts.len() <= MAX_BINS { 0 } else { row_count.div_ceil(MAX_BINS - 2) };
        let bins = loop {
            match group_ranks(&rank_counts, max_bin_rows, column.has_missing) {
                Some(bins) => break bins,
                None => max_bin_rows += max_bin_rows.div_ceil(16),
            }
        };
        let mut rank_bins = Vec::new();
        rank_bins.try_reserve_exact(rank_counts.len())?;
        for (index, bin) in bins.iter().enumerate() {
            rank_bins.resize(bin.max_rank as usize + 1, index as u8);
        }
        let row_bins = try_collect(ranks.iter().map(|&rank| rank_bins[rank as usize]))?;

        let mut next_positions = rank_counts;
        let mut position = 0;
        for entry in &mut next_positions {
            position += std::mem::replace(entry, position);
        }
        let mut sorted_rows = try_filled(SortedRow(0), row_count)?;
        for (&rank, row) in ranks.iter().zip(0..) {
            sorted_rows[next_positions[rank as usize] as usize] = SortedRow(row << 1);
            next_positions[rank as usize] += 1;
        }
        for &end in &next_positions {
            sorted_rows[end as usize - 1].0 |= 1;
        }
        Ok(FeatureBins { bins, row_bins, sorted_rows })
    }
}

/// Groups consecutive ranks into bins of up to `max_bin_rows` rows, or of one larger rank. Returns
/// `None` if that needs more than [`MAX_BINS`].
fn group_ranks(rank_counts: &[u32], max_bin_rows: usize, has_missing: bool) -> Option<Vec<Bin>> {
    let mut bins = Vec::<Bin>::new();
    let mut start = 0;
    for (&count, rank) in rank_counts.iter().zip(0..) {
        let end = start + count;
        if let Some(bin) = bins.last_mut()
            && (end - bin.positions.start) as usize <= max_bin_rows
            && !(has_missing && rank == 1)
        {
            bin.positions.end = end;
            bin.max_rank = rank;
        } else if bins.len() < MAX_BINS {
            bins.push(Bin { positions: start..end, min_rank: rank, max_rank: rank });
        } else {
            return None;
        }
        start = end;
    }
    Some(bins)
}
