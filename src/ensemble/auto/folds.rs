//! The division of the rows into folds, which all members share.

use fearless_simd::Level;

use crate::data::{Dataset, Matrix, ScaledTargets, Targets, select_rows};
use crate::error::{Result, ensure};
use crate::loss::Loss;
use crate::memory::{try_collect, try_filled, try_from_iter};
use crate::parallel::Job;
use crate::tree::Outputs;
use crate::weights::{Weighting, validate_weights};

/// The inputs that all members share. Every slice of rows has one entry per input row.
pub struct CrossValidation<'a> {
    /// All rows with non-zero weight.
    pub data: &'a Dataset,
    /// The regression targets or the class indices.
    pub y: &'a [f64],
    /// The weights, with a mean of about 1.
    pub weights: Option<&'a [f64]>,
    /// The fold that holds out each row. All folds train on a row whose index is past the last fold.
    pub fold_indices: &'a [u32],
    /// The held-out rows of each fold in ascending order, in a form that prediction reads.
    pub validation_matrices: &'a [Matrix<'a>],
    /// The instruction set to use.
    pub simd_level: Level,
}

/// The targets and weights of some rows.
#[derive(Default)]
pub(super) struct WeightedTargets {
    /// Regression targets are divided by [`CrossValidation::target_unit`].
    pub y: Vec<f64>,
    pub weights: Vec<f64>,
}

impl CrossValidation<'_> {
    pub(super) fn validate_folds(&self) -> Result<()> {
        let row_count = self.data.features.input_row_count;
        ensure!(
            [self.y.len(), self.fold_indices.len()] == [row_count; 2],
            "y and fold_indices must have {row_count} rows"
        );
        self.weights.map_or(Ok(()), |weights| validate_weights(weights, row_count))?;
        ensure!(self.fold_count() > 0, "there are 0 folds, expected at least 1");
        for (fold, matrix) in self.validation_matrices.iter().enumerate() {
            let expected_count = self.list_validation_rows(fold)?.len();
            let actual_count = matrix.shape().0;
            ensure!(
                actual_count == expected_count && actual_count > 0,
                "fold {fold} holds out {expected_count} rows, and its matrix has {actual_count}"
            );
        }
        Ok(())
    }

    pub(super) fn fold_count(&self) -> usize {
        self.validation_matrices.len()
    }

    /// The loss that the members and the blend minimize.
    pub(super) fn select_loss(&self) -> Loss {
        match self.data.targets.outputs() {
            Outputs::Regression(_) => Loss::SquaredError,
            Outputs::Classification(class_counts) if class_counts[0] <= 2 => Loss::Binomial,
            Outputs::Classification(class_counts) => Loss::Multinomial(class_counts[0]),
        }
    }

    /// The divisor of the targets and of the out-of-fold predictions. It is 1 for classification.
    pub(super) fn target_unit(&self) -> f64 {
        self.data.targets.unit
    }

    /// Returns the best constant raw prediction of each output, divided by the target unit.
    pub(super) fn compute_baseline(&self) -> Result<Vec<f64>> {
        let targets = self.select_targets(&self.data.features.input_row_indices)?;
        self.select_loss().compute_baseline(&targets.y, &targets.weights, Weighting::Float)
    }

    /// Returns the targets of the rows that `fold` holds out.
    pub(super) fn select_validation_targets(&self, fold: usize) -> Result<WeightedTargets> {
        self.select_targets(&self.list_validation_rows(fold)?)
    }

    /// Returns the targets of all held-out rows, ordered by fold.
    pub(super) fn select_all_validation_targets(&self) -> Result<WeightedTargets> {
        let rows_by_fold = (0..self.fold_count())
            .map(|fold| self.list_validation_rows(fold))
            .collect::<Result<Vec<_>>>()?;
        self.select_targets(&try_from_iter(rows_by_fold.into_iter().flatten())?)
    }

    /// Returns the rows that `fold` trains on. With `has_numeric_classes`, class indices become
    /// regression targets, as boosting needs them.
    pub(super) fn select_training_data(
        &self,
        fold: usize,
        has_numeric_classes: bool,
        job: &Job,
    ) -> Result<Dataset> {
        let is_training_row = |row: usize| self.fold_indices[row] as usize != fold;
        let features = self.data.features.filter_rows(is_training_row, job)?;
        let y = select_rows(self.y, &features.input_row_indices)?;
        let targets = match self.data.targets.outputs() {
            Outputs::Classification(class_counts) if !has_numeric_classes => {
                let labels = try_collect(y.iter().map(|&class| class as u32))?;
                Targets::Classification { labels: vec![labels], class_counts }
            }
            _ => Targets::Regression(vec![y]),
        };
        targets.validate(features.row_count())?;
        Ok(Dataset { features, targets: ScaledTargets::new(targets) })
    }

    fn list_validation_rows(&self, fold: usize) -> Result<Vec<u32>> {
        let rows = (0..).zip(self.fold_indices);
        try_from_iter(rows.filter(|&(_, &index)| index as usize == fold).map(|(row, _)| row))
    }

    fn select_targets(&self, rows: &[u32]) -> Result<WeightedTargets> {
        let unit = self.target_unit();
        Ok(WeightedTargets {
            y: try_collect(rows.iter().map(|&row| self.y[row as usize] / unit))?,
            weights: match self.weights {
                Some(weights) => select_rows(weights, rows)?,
                None => try_filled(1.0, rows.len())?,
            },
        })
    }
}
