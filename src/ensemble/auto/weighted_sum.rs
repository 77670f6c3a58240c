//! Merges models into one, whose prediction is a weighted sum of theirs.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::try_from_iter;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;

/// One term of [`sum_models`].
pub(super) struct WeightedModel<'a> {
    /// A boosted model, or a forest with one regression output.
    pub model: &'a Model,
    pub weight: f64,
}

/// Returns the model that predicts `intercept` plus the sum of `terms`.
pub(super) fn sum_models(
    terms: &[WeightedModel],
    mut intercept: Vec<f64>,
    job: &Job,
) -> Result<Model> {
    let mut trees_by_term = Vec::new();
    for &WeightedModel { model, weight } in terms {
        for (sum, value) in intercept.iter_mut().zip(model.baseline()) {
            *sum += weight * value;
        }
        let factor = weight / model.divisor();
        trees_by_term.push(job.map(model.trees(), |tree| {
            let scaled_tree = tree.map_leaves(|_, value| {
                let mut product = [0.0];
                value.add_to(&mut product, factor);
                product[0]
            });
            scaled_tree.map(Arc::new)
        })?);
    }
    Model::new(try_from_iter(trees_by_term.into_iter().flatten())?, Aggregation::Sum(intercept))
}
