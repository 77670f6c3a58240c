//! Orders the categories of a feature within a node, so that a threshold defines a subset.
//!
//! With one output and at most two classes, the best subset is a prefix of the categories ordered
//! by mean target (Fisher 1958, Breiman et al. 1984), which [`category_sums`] computes. Otherwise
//! [`principal_component`] projects the means onto the direction of their largest variance.

mod category_order;
mod category_sums;
mod principal_component;
pub(super) mod screening;
mod small_node_order;

pub(in crate::cart) use self::category_order::to_ordinal_rank;
pub(super) use self::category_order::{CategoryOrder, CategoryOrderStats};
pub(super) use self::small_node_order::SmallNodeOrder;
