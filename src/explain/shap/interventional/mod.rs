//! Exact interventional SHAP values: an absent feature takes its value from a background row.
//!
//! Each distinct feature on the path to a leaf has a *slot*. A row *fails* a slot if a split on
//! that feature sends it off the path, and its *pattern* is the bit set of the slots that it fails.
//! A mix of an explained row and a background row can reach the leaf only if their patterns are
//! disjoint, and the leaf's contribution then depends only on the two patterns.
//!
//! | kernel | trees | method |
//! | --- | --- | --- |
//! | `dense_patterns` | small, relative to the background | the patterns of all rows at all leaves |
//! | `pruned_patterns` | large | drops a row once no background pattern is disjoint from its own |
//! | `row_pairs` | with fractional routing, or over 64 slots | one traversal per pair of rows |
//!
//! The kernel depends only on the tree and the background size, and each adds a row's terms in an
//! order that the other explained rows do not affect. So a row has the same bits in any batch.

mod bit_sets;
mod columns;
mod dense_patterns;
mod explainer;
mod leaf_solver;
mod pattern_set;
mod pruned_patterns;
mod row_pairs;
mod shap_sums;
mod tree_group;

pub use explainer::InterventionalExplainer;
