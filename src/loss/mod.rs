//! The loss functions of gradient boosting, independent of the tree learner.

mod curvature;
mod function;
mod quantile;

pub use curvature::{Curvature, HessianShape};
pub use function::Loss;
pub(crate) use function::{
    LossInput, compute_binomial_derivatives, compute_multinomial_derivatives,
};
pub(crate) use quantile::{compute_huber_delta, compute_quantile, compute_tie_slopes};
