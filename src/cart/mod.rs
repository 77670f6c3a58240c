//! Builds one decision tree on ranked features.
//!
//! [`builder`] decides the order of nodes. For each node, [`node_stats`] converts the rows to
//! fixed-point sums, [`feature_sampler`] draws features, [`split`] finds the best threshold under a
//! [`criterion`], and [`partition`] moves the rows to the children. [`subtree`] builds small
//! subtrees in one step.

mod builder;
mod context;
mod criterion;
mod feature_sampler;
mod gather;
mod node_stats;
mod node_value;
mod node_view;
mod params;
mod partition;
mod rank_layout;
mod rank_view;
mod row_mask;
mod row_sample;
mod row_sort;
mod row_table;
mod sample;
mod split;
mod subtree;
#[cfg(test)]
mod tests;
mod validation;

pub use builder::TreeBuilder;
pub(crate) use builder::{BinIndex, ShallowTreeBuilder, ShallowTreeInput, TreeShape};
pub use params::{ThresholdMode, TreeParams};
pub(crate) use rank_layout::prepare_rank_layout;
pub use sample::{TreeSample, Weights};
