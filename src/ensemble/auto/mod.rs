//! A blend of cross-validated boosted models and a forest.
//!
//! `folds` divides the ranked rows. `boosted` and `forest` fit each member once per fold, `blend`
//! learns their weights from the out-of-fold predictions, and `trainer` is the entry point.

mod blend;
mod boosted;
mod folds;
mod forest;
mod member;
#[cfg(test)]
mod tests;
mod trainer;
mod weighted_sum;

pub use boosted::BoostedConfig;
pub use folds::CrossValidation;
pub use forest::ForestConfig;
pub use trainer::{AutoEnsemble, MemberReport, fit_auto_ensemble};
