//! The result of cross-validating one member.

use std::time::Duration;

use crate::model::Model;

/// A member that was fitted once per fold.
pub(super) struct Member {
    /// The mean of the folds' models.
    pub model: Model,
    /// Row-major raw predictions of the validation rows, each from the model of its own fold.
    pub predictions: Vec<f64>,
    /// The time that its tasks took, summed over the folds.
    pub fit_time: Duration,
}
