//! Finds the best split of a node.
//!
//! The candidate thresholds and the tie-breaking depend only on the node. The algorithm that
//! evaluates them affects only speed: each feature uses the fastest one that distinguishes its
//! candidates, and all of them compute the same integer sums.

mod active_features;
mod bin_selection;
mod binned_search;
mod binning;
mod candidate;
mod categorical;
mod categorical_search;
mod constraints;
mod feature_buffers;
mod feature_screening;
mod histogram;
mod histogram_batch;
mod histogram_gain;
mod node_sample;
mod node_search;
mod pairwise;
mod pairwise_search;
mod sampled_search;
mod sorted_scan;
mod splitter;

pub(super) use self::candidate::SplitCandidate;
pub(super) use self::categorical::screening::is_high_cardinality;
pub(super) use self::categorical::to_ordinal_rank;
pub(super) use self::categorical_search::{PooledCategories, count_penalized_categories};
pub(super) use self::constraints::TIE_TOLERANCE;
pub(super) use self::sampled_search::SampleSplit;
pub(super) use self::splitter::Splitter;
