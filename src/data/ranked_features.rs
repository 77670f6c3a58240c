//! The ranked training features, which are computed once and shared by all trees of a fit.

use std::sync::OnceLock;

use super::feature_summary::FeatureSummary;
use super::impute::impute_missing;
use super::rank::{RankingOptions, rank_columns};
use super::{Matrix, PackedRows, RankPacking, RankedColumn, Ranks, SparsityPattern, select_rows};
use crate::error::{Result, ensure};
use crate::memory::try_zeroed;
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::weights::normalize_weights;

/// The maximum row count of a fit. A tree has up to twice as many nodes, indexed by `u32`.
pub const MAX_ROWS: usize = (1 << 31) - 64;
/// The maximum feature count. A node stores its feature index and three flag bits in a `u32`.
pub const MAX_FEATURES: usize = 1 << 28;

/// How missing values are routed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum MissingStrategy {
    /// Each split learns a direction for missing values.
    #[default]
    Learn,
    /// Missing values are replaced by the feature's median or mode.
    Impute,
    /// The row skips the split, and its weight is divided between both children.
    Skip,
}

/// How the features are interpreted.
pub struct FeatureConfig {
    /// The indices of the features that hold category codes.
    pub categorical_features: Vec<usize>,
    /// How missing values are routed.
    pub missing_strategy: MissingStrategy,
}

impl FeatureConfig {
    /// Checks the limits on the shape of `matrix`, and the categorical feature indices.
    pub(super) fn validate(&self, matrix: Matrix) -> Result<()> {
        let (row_count, feature_count) = matrix.shape();
        ensure!(
            (1..=MAX_ROWS).contains(&row_count),
            "X has {row_count} rows, expected 1 to {MAX_ROWS}"
        );
        ensure!(
            (1..=MAX_FEATURES).contains(&feature_count),
            "X has {feature_count} features, expected 1 to {MAX_FEATURES}"
        );
        for &feature in &self.categorical_features {
            ensure!(
                feature < feature_count,
                "categorical_features contains index {feature}, but X has {feature_count} features"
            );
        }
        Ok(())
    }
}

/// The features of the training rows, with each value replaced by its rank. It holds no targets, so
/// each tree can have different ones.
pub struct RankedFeatures {
    pub(crate) columns: Vec<RankedColumn>,
    /// The index in the input matrix of each row.
    pub(crate) input_row_indices: Vec<u32>,
    pub(crate) input_row_count: usize,
    pub(crate) missing_strategy: MissingStrategy,
    /// A hash of each row's values under [`MissingStrategy::Skip`], so that equal rows take the
    /// same branch.
    pub(crate) row_hashes: Vec<u64>,
    /// Whether `input_row_indices` is the identity.
    has_input_order: bool,
    packing: OnceLock<RankPacking>,
    packed_rows: OnceLock<PackedRows>,
    summary: OnceLock<FeatureSummary>,
    sparsity_pattern: OnceLock<SparsityPattern>,
}

impl RankedFeatures {
    /// Ranks the rows of `matrix` at `input_row_indices`, in that order. `weights` are per input
    /// row, and determine imputed values. `config` and `weights` must have been validated.
    pub(super) fn new(
        matrix: Matrix,
        config: &FeatureConfig,
        input_row_indices: Vec<u32>,
        weights: Option<&[f64]>,
        options: RankingOptions,
        job: &Job,
    ) -> Result<RankedFeatures> {
        let (input_row_count, feature_count) = matrix.shape();
        let row_count = input_row_indices.len();
        let mut is_categorical = try_zeroed(feature_count)?;
        config.categorical_features.iter().for_each(|&feature| is_categorical[feature] = true);
        // An imputed value may equal another one as `f32`, whose exact value is then needed.
        let rounds_values =
            options.rounds_values && config.missing_strategy != MissingStrategy::Impute;
        let options = RankingOptions { rounds_values, ..options };
        let mut columns = rank_columns(matrix, &input_row_indices, &is_categorical, options, job)?;
        if config.missing_strategy == MissingStrategy::Impute {
            let weights = match weights {
                Some(weights) => {
                    Some(normalize_weights(&select_rows(weights, &input_row_indices)?)?.0)
                }
                None => None,
            };
            columns =
                job.map(columns, |column| impute_missing(column, row_count, weights.as_deref()))?;
        }
        Self::from_columns(columns, input_row_indices, input_row_count, config.missing_strategy)
    }

    /// Wraps `columns`, whose rows are those at `input_row_indices`.
    pub(super) fn from_columns(
        columns: Vec<RankedColumn>,
        input_row_indices: Vec<u32>,
        input_row_count: usize,
        missing_strategy: MissingStrategy,
    ) -> Result<RankedFeatures> {
        let row_count = input_row_indices.len();
        let features = RankedFeatures {
            columns,
            has_input_order: row_count == input_row_count && input_row_indices.is_sorted(),
            input_row_indices,
            input_row_count,
            missing_strategy,
            row_hashes: Vec::new(),
            packing: OnceLock::new(),
            packed_rows: OnceLock::new(),
            summary: OnceLock::new(),
            sparsity_pattern: OnceLock::new(),
        };
        features.with_row_hashes()
    }

    /// The number of rows with nonzero weight.
    pub fn row_count(&self) -> usize {
        self.input_row_indices.len()
    }

    /// Returns the features that lose many distinct values when cast to `f32`.
    pub fn find_f32_lossy_features(&self) -> Vec<usize> {
        (0..self.columns.len()).filter(|&feature| self.columns[feature].is_lossy_as_f32()).collect()
    }

    /// Converts `items` from input row order to the row order of these features.
    pub(crate) fn reorder_rows<T: Copy>(&self, items: Vec<T>) -> Result<Vec<T>> {
        if self.has_input_order { Ok(items) } else { select_rows(&items, &self.input_row_indices) }
    }

    /// The layout of a row's ranks in words, or `None` for sparse data.
    pub(crate) fn packing(&self) -> Option<&RankPacking> {
        (!self.is_sparse()).then(|| self.packing.get_or_init(|| RankPacking::new(&self.columns)))
    }

    /// Builds the [`RankedFeatures::packed_rows`] of dense data.
    pub(crate) fn build_packed_rows(&self, job: &Job) -> Result<()> {
        if self.packed_rows.get().is_none() {
            _ = self.packed_rows.set(PackedRows::new(&self.columns, self.row_count(), job)?);
        }
        Ok(())
    }

    /// The row-major copy of the ranks, if it has been built.
    pub(crate) fn packed_rows(&self) -> Option<&PackedRows> {
        self.packed_rows.get()
    }

    pub(crate) fn summary(&self) -> FeatureSummary {
        *self.summary.get_or_init(|| FeatureSummary::new(&self.columns, self.row_count()))
    }

    /// Builds the [`RankedFeatures::sparsity_pattern`] of sparse data, which growing a tree needs.
    pub(crate) fn build_sparsity_pattern(&self) -> Result<()> {
        if self.is_sparse() && self.sparsity_pattern.get().is_none() {
            _ = self.sparsity_pattern.set(SparsityPattern::new(&self.columns, self.row_count())?);
        }
        Ok(())
    }

    /// The row-major index of the stored entries of sparse data.
    pub(crate) fn sparsity_pattern(&self) -> &SparsityPattern {
        self.sparsity_pattern.get().expect("`build_sparsity_pattern` must be called first")
    }

    pub(crate) fn is_sparse(&self) -> bool {
        matches!(self.columns[0].ranks, Ranks::Sparse { .. })
    }

    fn with_row_hashes(mut self) -> Result<RankedFeatures> {
        if self.missing_strategy != MissingStrategy::Skip {
            return Ok(self);
        }
        let mut row_hashes = try_zeroed::<u64>(self.row_count())?;
        for (column, feature) in self.columns.iter().zip(0..) {
            // Zeros hash to 0, so that sparse and dense input give the same hashes.
            let hash_rank = |rank: u32| {
                if column.value(rank) == 0.0 { 0 } else { RngKey(feature).child(rank.into()).0 }
            };
            let default_hash = match column.ranks {
                Ranks::Sparse { default_rank, .. } => hash_rank(default_rank),
                _ => 0,
            };
            if default_hash != 0 {
                row_hashes.iter_mut().for_each(|row_hash| *row_hash ^= default_hash);
            }
            column.ranks.for_each_entry(self.row_count(), |row, rank| {
                row_hashes[row as usize] ^= hash_rank(rank) ^ default_hash;
            });
        }
        self.row_hashes = row_hashes;
        Ok(self)
    }
}
