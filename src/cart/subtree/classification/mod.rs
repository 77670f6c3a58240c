//! The subtree kernel for Gini impurity.
//!
//! Each lane holds a threshold and compares every row with it, which gives the left class weights
//! without sorting. The weights are small integers, so equal gains are bit-identical.

mod builder;
mod class_sums;
mod random_threshold;
mod rank_order;
mod subtree_labels;
mod vectors;

pub(super) use self::builder::ClassificationSubtree;
