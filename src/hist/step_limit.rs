//! Limits on the Newton step, for the losses with a log or logit link.
//!
//! Their hessian can be near zero where the gradient is not. A leaf with one event where 0.02 are
//! expected has a Newton step of 49, although its loss is minimal at 4. Two limits prevent divergence:
//! an L2 penalty that applies only to rare events, and a bound on every step.

use super::params::DEFAULT_MIN_SAMPLES_LEAF;
use crate::loss::{Curvature, HessianShape, Loss};

/// The bound on a step before the learning rate. A bound of 5 slows the first rounds of ten classes.
const MAX_STEP: f64 = 10.0;
/// The same for the gamma loss, whose positive steps are below 1 anyway.
const MAX_GAMMA_STEP: f64 = 2.0;
/// The bound on a step after the learning rate.
const MAX_SCORE_CHANGE: f64 = 2.0;
/// The L2 penalty for the rarest events, in expected events per leaf. In simulations at rates of 0.1%,
/// a penalty of 3 or less still overfitted to a larger deviance than that of a constant.
const PRIOR_EVENT_COUNT: f64 = 10.0;

/// The limits of one output.
pub(crate) struct StepLimit {
    /// The bound on the magnitude of a step, before the learning rate.
    pub max_step: f64,
    /// The initial mean hessian of this output, with weights.
    initial_hessian: f64,
    /// The smallest such hessian of any output.
    min_initial_hessian: f64,
}

impl StepLimit {
    /// Returns the limits of each output, from the raw predictions `baseline` and the mean weight of a
    /// sample. There are none if the hessian is constant.
    pub fn compute_all(
        loss: Loss,
        baseline: &[f64],
        mean_weight: f64,
        learning_rate: f64,
    ) -> Vec<Self> {
        Self::from_curvature(&Curvature::new(loss, baseline), mean_weight, learning_rate)
    }

    /// Like [`StepLimit::compute_all`], for any loss with `curvature`.
    pub fn from_curvature(
        curvature: &Curvature,
        mean_weight: f64,
        learning_rate: f64,
    ) -> Vec<Self> {
        let mut hessians = curvature.mean_hessians.clone();
        let max_step = match curvature.shape {
            HessianShape::Bounded => return Vec::new(),
            HessianShape::Exponential => MAX_STEP,
            HessianShape::Decreasing => {
                // The penalty starts at the dispersion of an exponential variable.
                hessians.iter_mut().for_each(|hessian| *hessian /= DEFAULT_MIN_SAMPLES_LEAF as f64);
                MAX_GAMMA_STEP
            }
        };
        let min_hessian = hessians.iter().copied().fold(f64::INFINITY, f64::min);
        let create_limit = |hessian: f64| StepLimit {
            max_step: max_step.min(MAX_SCORE_CHANGE / learning_rate),
            initial_hessian: hessian * mean_weight,
            min_initial_hessian: min_hessian * mean_weight,
        };
        hessians.into_iter().map(create_limit).collect()
    }

    /// Returns the smallest L2 penalty of a tree. `dispersion` is the sum of its squared gradients over
    /// the sum of its hessians: the size of one event, in the unit of the target and the weights.
    pub fn compute_min_penalty(&self, dispersion: f64, mean_hessian: f64) -> f64 {
        // Once a frequent class is separated from the others, its trees fit only a rare class's rows.
        let hessian = mean_hessian.min(self.initial_hessian).max(self.min_initial_hessian);
        compute_penalty(dispersion, hessian)
    }

    /// Returns the L2 penalty for events of this output whose weighted gradient is `event_size`.
    pub fn compute_event_penalty(&self, event_size: f64) -> f64 {
        compute_penalty(event_size, self.initial_hessian)
    }
}

/// An event is rare if a leaf of the default size expects less than one.
fn compute_penalty(event_size: f64, mean_hessian: f64) -> f64 {
    PRIOR_EVENT_COUNT * (event_size - DEFAULT_MIN_SAMPLES_LEAF as f64 * mean_hessian).max(0.0)
}
