//! Ranks a long column only as finely as its quantile bins need, which avoids sorting most rows.
//!
//! The row counts of value buckets locate each quantile, and only the buckets at a quantile are sorted.
//! Each bin then gets one rank for its largest value, and one for the others that holds the smallest.
//! Binning these ranks gives exactly the bins of the full ranks, if all rows have the same weight.

use fearless_simd::{Level, dispatch};

use super::bucket_map::BucketMap;
use super::bucketed_column::BucketedColumn;
use crate::data::{DenseMatrix, RankedColumn};
use crate::error::Result;
use crate::memory::{try_collect, try_zeroed};
use crate::parallel::Job;

/// With fewer rows, the buckets at the quantiles hold so many that sorting all rows is as fast.
const MIN_ROWS: usize = 1 << 14;
/// The rows from which a [`BucketMap`] is estimated. They locate a quartile to about 3%.
const SAMPLE_ROWS: usize = 256;
/// The columns of one pass over the rows. Fewer would use cache lines only partially.
const COLUMNS_PER_PASS: usize = 32;
/// A tile of one pass fits in the L1 cache. It is not a power of two, so that the tile's columns use
/// different cache sets.
const TILE_ROWS: usize = 96;
/// The rows of one parallel task, which takes about a millisecond.
const TASK_ROWS: usize = 128 * TILE_ROWS;

/// The settings of coarse ranking.
pub(crate) struct CoarseRanker<'a> {
    pub max_bins: usize,
    pub categorical_features: &'a [usize],
    pub simd_level: Level,
    pub job: &'a Job,
}

/// The buckets of one column that a task writes.
struct BucketOutput<'a> {
    /// The index of the column in a tile.
    index: usize,
    map: &'a BucketMap,
    buckets: &'a mut [u16],
}

impl CoarseRanker<'_> {
    /// Fills those unranked numeric `columns` whose values mostly differ. Their rows are those of
    /// `dense` at `row_indices`.
    pub fn rank_columns(
        &self,
        dense: &dyn DenseMatrix,
        row_indices: &[u32],
        columns: &mut [Option<RankedColumn>],
    ) -> Result<()> {
        if row_indices.len() < MIN_ROWS {
            return Ok(());
        }
        let mut is_eligible = try_collect(columns.iter().map(Option::is_none))?;
        self.categorical_features.iter().for_each(|&feature| is_eligible[feature] = false);
        let passes = is_eligible.chunks(COLUMNS_PER_PASS).zip(columns.chunks_mut(COLUMNS_PER_PASS));
        self.job.map(passes.enumerate(), |(pass, (is_eligible, columns))| {
            let start = pass * COLUMNS_PER_PASS;
            let features = (start..).zip(is_eligible).filter(|(_, is_eligible)| **is_eligible);
            let bucketed = create_columns(dense, row_indices, features.map(|(index, _)| index))?;
            let bucketed = self.find_buckets(dense, row_indices, bucketed)?;
            let ranked = self.job.map(bucketed, |column| {
                Ok((
                    column.feature,
                    column.into_coarse_ranks(dense, row_indices, self.max_bins, self.job)?,
                ))
            })?;
            ranked.into_iter().for_each(|(feature, column)| columns[feature - start] = column);
            Ok(())
        })?;
        Ok(())
    }

    /// Fills the buckets of `columns`, in one pass over the rows.
    fn find_buckets(
        &self,
        dense: &dyn DenseMatrix,
        row_indices: &[u32],
        mut columns: Vec<BucketedColumn>,
    ) -> Result<Vec<BucketedColumn>> {
        let Some((first, last)) = columns.first().zip(columns.last()) else { return Ok(columns) };
        let features = first.feature..last.feature + 1;
        let mut tasks =
            Vec::from_iter(row_indices.chunks(TASK_ROWS).map(|rows| (rows, Vec::new())));
        for BucketedColumn { feature, map, buckets } in &mut columns {
            for ((_, outputs), buckets) in tasks.iter_mut().zip(buckets.chunks_mut(TASK_ROWS)) {
                outputs.push(BucketOutput { index: *feature - features.start, map, buckets });
            }
        }
        self.job.map(tasks, |(rows, mut outputs)| {
            let mut buffer = vec![0.0; TILE_ROWS * features.len()];
            for start in (0..rows.len()).step_by(TILE_ROWS) {
                let row_count = TILE_ROWS.min(rows.len() - start);
                let tile = &mut buffer[..row_count * features.len()];
                dense.read_tile(&rows[start..], features.clone(), tile);
                for BucketOutput { index, map, buckets } in &mut outputs {
                    let values = &tile[*index * row_count..][..row_count];
                    let buckets = &mut buckets[start..];
                    dispatch!(self.simd_level, simd => map.find_buckets(simd, values, buckets));
                }
            }
            Ok(())
        })?;
        Ok(columns)
    }
}

/// Returns those of `features` that have a [`BucketMap`], with their buckets allocated.
fn create_columns(
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    features: impl Iterator<Item = usize>,
) -> Result<Vec<BucketedColumn>> {
    let row_count = row_indices.len();
    let sample_rows: [u32; SAMPLE_ROWS] =
        std::array::from_fn(|index| row_indices[index * row_count / SAMPLE_ROWS]);
    let mut sample = [0.0; SAMPLE_ROWS];
    let mut columns = Vec::new();
    for feature in features {
        dense.gather_column(feature, &sample_rows, &mut sample);
        if let Some(map) = BucketMap::from_sample(&sample, row_count) {
            columns.push(BucketedColumn { feature, map, buckets: try_zeroed(row_count)? });
        }
    }
    Ok(columns)
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::data::{Dataset, FeatureConfig, Matrix, MissingStrategy, RankingOptions, Targets};
    use crate::hist::binning::{BinEdges, BinMapper};
    use crate::rng::RngKey;
    use crate::simd::detect_simd_levels;

    const ROW_COUNT: usize = MIN_ROWS + 1;

    /// Returns the bin of each row, and the range of each bin.
    fn bin_column(column: RankedColumn, max_bins: usize) -> (Vec<u32>, Vec<[f64; 2]>) {
        let mapper = BinMapper {
            row_count: ROW_COUNT,
            weights: None,
            sample_weight: None,
            sample_count: ROW_COUNT,
            max_bins,
            min_samples_leaf: 100,
            min_category_rows: 10,
        };
        let binned = mapper.bin_feature(0, column).unwrap().unwrap();
        let BinEdges::Numeric { value_ranges, .. } = binned.edges else { unreachable!() };
        let bins = (0..ROW_COUNT as u32).map(|row| binned.bins.get(row)).collect();
        (bins, value_ranges.iter().map(|range| [range.min, range.max]).collect())
    }

    #[test]
    fn coarse_ranks_give_the_bins_of_full_ranks() {
        let mut rng = RngKey(0).to_rng();
        let x = Array2::from_shape_fn((ROW_COUNT + 100, 8), |(row, feature)| {
            let uniform = rng.next_f64() - 0.5;
            match feature {
                0 => uniform,
                1 => (3.0 * uniform).tan(),
                2 => row as f64 + 1e15,
                3 => (uniform * 9000.0).round() / 8.0,
                4 if row % 3 == 0 => f64::NAN,
                5 if row % 11 == 0 => 0f64.copysign(uniform),
                6 if row % 1001 == 1 => f64::MAX.copysign(uniform),
                _ => uniform * 1e-300,
            }
        });
        let job = &Job::inline();
        let view = x.view();
        let weights = Vec::from_iter((0..x.nrows()).map(|row| f64::from(row >= 100)));
        let config = FeatureConfig {
            categorical_features: Vec::new(),
            missing_strategy: MissingStrategy::Learn,
        };
        let targets = Targets::Regression(vec![weights.clone()]);
        let simd_levels = detect_simd_levels();
        for (index, max_bins) in [255, 64, 17, 3, 2].into_iter().enumerate() {
            let matrix = Matrix::Dense(&view);
            let options = RankingOptions::EXACT;
            let data =
                Dataset::with_options(matrix, &config, &targets, Some(&weights), options, job);
            let features = data.unwrap().features;
            let (_, simd_level) = simd_levels[index % simd_levels.len()];
            let ranker = CoarseRanker { max_bins, categorical_features: &[7], simd_level, job };
            let mut columns = [const { None }; 8];
            ranker.rank_columns(&view, &features.input_row_indices, &mut columns).unwrap();
            assert!(columns[7].is_none());
            for (feature, (coarse, full)) in
                columns.into_iter().zip(features.columns).enumerate().take(7)
            {
                let coarse = coarse.unwrap_or_else(|| panic!("feature {feature}, {max_bins} bins"));
                assert!(coarse.rank_count as usize <= 2 * max_bins + 1);
                assert!(
                    bin_column(coarse, max_bins) == bin_column(full, max_bins),
                    "feature {feature}, {max_bins} bins"
                );
            }
        }
    }
}
