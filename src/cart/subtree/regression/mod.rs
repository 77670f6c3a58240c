//! The subtree kernel for squared error. Each SIMD lane holds one feature.

mod builder;
mod left_sums;
mod output_sums;
mod random_thresholds;
mod subtree_table;

pub(super) use self::builder::RegressionSubtree;
