//! Histogram gradient boosting. [`crate::hist`] grows each tree.

mod booster;
#[cfg(test)]
mod long_column_tests;
mod setup;
#[cfg(test)]
mod tests;

pub use booster::{Booster, BoosterConfig, WarmStart};
pub use setup::create_boosting_dataset;
