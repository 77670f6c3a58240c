//! Quantile regression forests (Meinshausen 2006).
//!
//! A row's distribution comes from its neighborhood in each tree, as [`super::leaf_index`] defines
//! it. A `neighborhood_size` of 1 gives Meinshausen's weights.

mod distribution;
mod leaf_targets;

pub use leaf_targets::LeafTargets;
