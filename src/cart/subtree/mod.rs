//! Kernels that build a whole subtree of up to 32 rows, for the most common parameters.
//!
//! About 90% of all nodes are this small. A node is a bit mask of rows, so no row is moved. The
//! kernels select the same splits as the general splitter. They own only their arithmetic: feature
//! draws, child keys and stopping rules come from the same types as in the tree builder.
//!
//! A classifier draws few features and becomes pure after a few splits, so [`classification`]
//! precomputes nothing and vectorizes over rows. A regressor splits down to single rows, so
//! [`regression`] loads all features once and vectorizes over features.

#![expect(clippy::needless_range_loop, reason = "one index addresses several arrays of vectors")]

mod builder;
mod classification;
mod node;
mod regression;

pub(super) use self::builder::SubtreeBuilder;
pub(super) use self::node::SubtreeNode;
