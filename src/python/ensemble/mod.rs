//! Bindings for the ensemble training loops.

pub(crate) mod adaboost;
pub(crate) mod auto;
pub(crate) mod bagging;
pub(crate) mod forest;
pub(crate) mod gradient_boosting;
pub(crate) mod hist_boosting;
pub(crate) mod isolation;
