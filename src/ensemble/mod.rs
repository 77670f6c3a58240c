//! The training loops of the ensembles, and their out-of-bag and quantile estimates.

pub mod adaboost;
pub mod auto;
pub mod averaging;
mod boosting_targets;
pub mod feature_subset;
pub mod gradient_boosting;
pub mod hist_boosting;
pub mod isolation;
pub mod leaf_index;
pub mod oob;
mod oob_curve;
pub mod proximity;
pub mod quantile;
mod raw_predictions;
pub mod row_sampler;
pub mod survival;
mod tree_weights;
