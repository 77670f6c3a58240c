//! The step of each leaf that minimizes the loss, before the learning rate.
//!
//! The results are indexed by node, and only those of leaves are meaningful.

use super::leaf_sums::NodeSums;
use crate::cart::TreeShape;
use crate::error::Result;
use crate::hist::step_limit::StepLimit;
use crate::loss::Loss;
use crate::memory::{try_collect, try_with_capacity, try_zeroed};
use crate::parallel::TaskScheduler;

/// Returns one Newton step per leaf. `sample_count` is the number of samples in the root.
pub(super) fn compute_newton_steps(
    loss: Loss,
    shape: &TreeShape,
    sums: &[NodeSums],
    limit: Option<&StepLimit>,
    sample_count: f64,
) -> Result<Vec<f64>> {
    let root = sums[0];
    let divide = |residual: f64, hessian: f64| residual / hessian.max(f64::MIN_POSITIVE);
    // The classes step at the same time, and their probabilities sum to 1 (Friedman 2001, eq. 32).
    let factor = match loss {
        Loss::Multinomial(class_count) => (class_count - 1) as f64 / class_count as f64,
        _ => 1.0,
    };
    let penalty = limit.map_or(0.0, |limit| {
        let mean_weight = root.weight / sample_count;
        let dispersion = divide(root.squared_residual * mean_weight, root.hessian);
        limit.compute_min_penalty(dispersion, root.hessian / sample_count).min(1e100)
    });
    let mut steps =
        try_collect(sums.iter().map(|sums| divide(sums.residual, sums.hessian + penalty)))?;
    let mut intercept = 0.0;
    if penalty > 0.0 {
        // The unpenalized step of all rows keeps the penalty from biasing the mean probability.
        let leaves = (0..sums.len()).filter(|&node| shape.splits[node].is_none());
        let residual_change: f64 = leaves.map(|leaf| sums[leaf].hessian * steps[leaf]).sum();
        intercept = divide(root.residual - residual_change, root.hessian);
    }
    let max_step = limit.map_or(f64::INFINITY, |limit| limit.max_step);
    for step in &mut steps {
        *step = (factor * (*step + intercept)).clamp(-max_step, max_step);
    }
    Ok(steps)
}

/// The per-row inputs of [`compute_robust_steps`].
#[derive(Clone, Copy)]
pub(super) struct LeafRows<'a> {
    pub leaves: &'a [u32],
    pub y: &'a [f64],
    pub raw_predictions: &'a [f64],
    pub weights: &'a [f64],
}

/// Returns [`Loss::compute_robust_location`] of the errors in each leaf.
pub(super) fn compute_robust_steps(
    loss: Loss,
    shape: &TreeShape,
    sums: &[NodeSums],
    rows: LeafRows,
    scheduler: &TaskScheduler,
) -> Result<Vec<f64>> {
    let job = scheduler.job;
    let mut leaf_errors = try_with_capacity(sums.len())?;
    for (sums, split) in sums.iter().zip(&shape.splits) {
        let row_count = if split.is_none() { sums.row_count as usize } else { 0 };
        leaf_errors.push(try_with_capacity(row_count)?);
    }
    for (row, (&leaf, &weight)) in rows.leaves.iter().zip(rows.weights).enumerate() {
        if weight > 0.0 {
            leaf_errors[leaf as usize].push((rows.y[row] - rows.raw_predictions[row], weight));
        }
    }
    let mut steps = try_zeroed(sums.len())?;
    let nodes = steps.iter_mut().zip(leaf_errors);
    let leaves = Vec::from_iter(nodes.filter(|(_, errors)| !errors.is_empty()));
    scheduler.for_each_task(leaves.into_iter(), |(step, mut errors)| {
        *step = loss.compute_robust_location(&mut errors);
        job.check_cancelled()
    })?;
    Ok(steps)
}
