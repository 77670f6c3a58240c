//! Predicts one row in place, for callers to whom the setup of a batch costs as much as the trees.

use super::leaf_sums::{divide_sums, fill_baseline};
use crate::compiled::{EncodedRow, FlatTrees};
use crate::error::Result;
use crate::model::Model;

/// Keeps a prediction within tens of microseconds, so it needs no check for interruption.
const MAX_TREES: usize = 2000;

/// A valid row, and the compiled trees that predict it.
pub struct SingleRow<'a, T> {
    model: &'a Model,
    flat_trees: &'a FlatTrees,
    values: &'a [T],
}

impl<'a, T: Copy + Into<f64>> SingleRow<'a, T> {
    /// Returns `None` if the row needs [`super::predict`], which compiles the trees and reports
    /// invalid input.
    pub fn try_new(model: &'a Model, values: &'a [T]) -> Option<Self> {
        let flat_trees = model.flat_trees().get()?;
        let is_supported = model.trees().len() <= MAX_TREES
            && values.len() == model.feature_count()
            && !values.iter().fold(false, |any, &value| any | value.into().is_infinite());
        is_supported.then_some(SingleRow { model, flat_trees, values })
    }

    /// Writes the model's prediction to `output`, which has one element per output.
    pub fn predict(&self, output: &mut [f64]) -> Result<()> {
        assert_eq!(output.len(), self.model.prediction_len());
        fill_baseline(self.model, output);
        self.flat_trees.add_row_predictions(self.values, &mut EncodedRow::default(), output)?;
        divide_sums(self.model, output);
        Ok(())
    }
}
