//! The histogram tree learner of gradient boosting.
//!
//! `binning` and `feature_layout` prepare the features once per fit. For each tree, `row_gradients`
//! quantizes the gradients and `best_first` splits the leaf with the largest gain. Each thread
//! partitions the rows of its `row_shard`, builds the `histogram` of its `feature_shard`, and runs
//! the `splitter` on it. `symmetric` is an alternative to `best_first`, and `grower` is the entry point.

mod best_first;
mod bin_matrix;
pub(crate) mod binning;
mod bucket_map;
mod bucketed_column;
mod category_sorter;
pub(crate) mod coarse_ranks;
pub(crate) mod context;
mod cumulative_histogram;
mod feature_bundle;
pub(crate) mod feature_groups;
pub(crate) mod feature_layout;
pub(crate) mod feature_sampling;
mod feature_shard;
mod gain_filter;
mod gradient_sum;
pub(crate) mod grower;
mod histogram;
mod leaves;
mod narrow_histogram;
pub(crate) mod objective;
mod page;
pub(crate) mod params;
mod partition;
mod quantile_cursor;
pub(crate) mod quantization;
pub(crate) mod rare_categories;
pub(crate) mod rare_classes;
mod row_gradients;
mod row_sampling;
mod row_shard;
mod shard_rows;
mod shards;
mod softmax;
mod split_params;
mod splitter;
pub(crate) mod step_limit;
mod symmetric;
mod threshold;

pub use params::{BoostingParams, InteractionConstraint, LossStart, SymmetricGrowth};
