//! An exact kernel for the shallow regression trees of gradient boosting, on several threads.
//!
//! Boosting fits many trees to the same features, so it pays to sort and bin them once
//! ([`bin_index`]). A node's [`histogram`] over those fixed bins gives the gain of every threshold
//! between two bins, and an upper bound on the gains inside each bin. [`threshold_search`] reads
//! the rows of only the few bins whose bound exceeds the best gain. [`leaf_search`] therefore selects the
//! same splits as the general builder, at nearly the cost of a histogram method.

mod bin_index;
mod build;
mod category_search;
mod context;
mod histogram;
mod leaf_search;
mod row_shards;
mod threshold_search;

pub(crate) use self::bin_index::BinIndex;
pub(crate) use self::build::ShallowTreeBuilder;
pub(crate) use self::context::ShallowTreeInput;
