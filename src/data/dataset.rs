//! Ranked features together with the targets of their rows.

use super::radix::scatter_by_digit;
use super::rank::RankingOptions;
use super::{FeatureConfig, Matrix, RankedFeatures, ScaledTargets, Targets};
use crate::error::Result;
use crate::memory::{try_collect, try_zeroed};
use crate::parallel::Job;
use crate::weights::validate_weights;

/// Training data. Rows with zero weight are omitted. For classification the others are sorted by
/// their first label, so that each class is contiguous in every node. Survival rows are
/// sorted by their outcome code, so that every node is in the order of time.
pub struct Dataset {
    /// The features of the retained rows.
    pub features: RankedFeatures,
    /// The targets of the same rows.
    pub targets: ScaledTargets,
}

impl Dataset {
    /// Validates the input and ranks `matrix`. `targets` and `weights` are per input row.
    pub fn new(
        matrix: Matrix,
        config: &FeatureConfig,
        targets: &Targets,
        weights: Option<&[f64]>,
        job: &Job,
    ) -> Result<Dataset> {
        let options = RankingOptions { rounds_values: true, ..RankingOptions::EXACT };
        Dataset::with_options(matrix, config, targets, weights, options, job)
    }

    /// Like [`Dataset::new`], but ranks the columns as `options` specifies.
    pub(crate) fn with_options(
        matrix: Matrix,
        config: &FeatureConfig,
        targets: &Targets,
        weights: Option<&[f64]>,
        options: RankingOptions,
        job: &Job,
    ) -> Result<Dataset> {
        let row_count = matrix.shape().0;
        config.validate(matrix)?;
        targets.validate(row_count)?;
        let mut row_indices = try_collect(0..row_count as u32)?;
        if let Some(weights) = weights {
            validate_weights(weights, row_count)?;
            row_indices.retain(|&row| weights[row as usize] > 0.0);
        }
        let row_indices = match targets {
            Targets::Classification { labels, class_counts } => {
                sort_by_label(&row_indices, &labels[0], class_counts[0])?
            }
            Targets::Survival(survival) => {
                sort_by_label(&row_indices, &survival.codes, survival.code_count())?
            }
            Targets::Regression(_) => row_indices,
        };
        let features = RankedFeatures::new(matrix, config, row_indices, weights, options, job)?;
        let targets = ScaledTargets::new(targets.select_rows(&features.input_row_indices)?);
        Ok(Dataset { features, targets })
    }
}

/// A stable counting sort. The standard stable sort allocates its buffer infallibly.
fn sort_by_label(row_indices: &[u32], labels: &[u32], label_count: usize) -> Result<Vec<u32>> {
    let get_label = |row: u32| labels[row as usize] as usize;
    let mut label_counts = try_zeroed::<u32>(label_count)?;
    row_indices.iter().for_each(|&row| label_counts[get_label(row)] += 1);
    let mut sorted = try_zeroed(row_indices.len())?;
    scatter_by_digit(row_indices, &mut sorted, &mut label_counts, get_label);
    Ok(sorted)
}
