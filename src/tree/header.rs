//! The properties that apply to an entire tree.

use super::{Criterion, Outputs};
use crate::rng::RngKey;

/// The metadata of a tree.
#[derive(Debug, Clone, PartialEq)]
pub struct TreeHeader {
    /// The random key that the tree was grown from.
    pub key: RngKey,
    /// The number of input features.
    pub feature_count: usize,
    /// The shape of a prediction.
    pub outputs: Outputs,
    /// The criterion of the impurities in the node records.
    pub criterion: Criterion,
    /// Whether a row with a missing value is divided between both children.
    pub splits_missing_fractionally: bool,
    /// Whether internal nodes store a record and a value. Otherwise these are derived from the
    /// leaves.
    pub stores_internal_nodes: bool,
    /// The sample weight that corresponds to a record weight of 1.
    pub weight_unit: f64,
    /// The divisor that was applied to the targets before impurities were computed.
    pub target_unit: f64,
}
