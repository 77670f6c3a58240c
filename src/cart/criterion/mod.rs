//! Split criteria: the gain of a split, and the value of a node.
//!
//! The *gain* of a split is its impurity decrease multiplied by the node's weight, on the node's
//! fixed-point scale. [`compute_gain_unit`] converts it.
//!
//! To add a criterion, implement [`traits::SplitCriterion`] and either [`SumCriterion`] or
//! [`ScanCriterion`] in a new file, and register the type in [`dispatch`].

pub(super) mod absolute_error;
mod dispatch;
pub(super) mod entropy;
pub(super) mod gini;
pub(super) mod log_rank;
pub(super) mod poisson;
mod prefix_sums;
mod properties;
pub(super) mod squared_error;
mod traits;

pub(super) use self::dispatch::{
    ScanCriteria, compute_gain_unit, compute_rounding_tolerance, dispatch_criterion,
    get_criterion_properties, select_search_criterion, update_node_value, validate_targets,
};
pub(super) use self::prefix_sums::{ChannelView, LeftRight, PrefixSums, compute_value_tolerance};
pub(super) use self::properties::{CriterionProperties, TargetEncoding};
pub(super) use self::traits::{RowScanner, ScanAccumulator, ScanCriterion, SumCriterion};
