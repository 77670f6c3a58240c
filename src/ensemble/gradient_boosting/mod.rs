//! Gradient boosting with exact splits (Friedman 2001).
//!
//! Each round draws a `subsample`, and `tree_fitter` fits a CART tree per output to the negative
//! gradient. A `line_search` then sets the leaf values. `booster` is the entry point.

mod booster;
mod leaf_sums;
mod line_search;
mod subsample;
mod tree_fitter;

pub use booster::{
    GradientBooster, GradientBoostingConfig, RoundLosses, StartingPoint, TrainingRows,
};
