//! The output of the subtree kernels.

use crate::cart::partition::SplitBoundary;
use crate::cart::row_mask::RowMask;

/// A node of a finished subtree. `weight` is the sum of the integer weights of its rows.
pub(in crate::cart) enum SubtreeNode {
    Split {
        feature: usize,
        boundary: SplitBoundary,
        /// The drawn threshold, if thresholds are random.
        target_threshold: Option<f64>,
        /// The direction of missing values, if the node has any.
        missing_left: Option<bool>,
        weight: u32,
    },
    Leaf {
        rows: RowMask,
        weight: u32,
        /// Whether all rows have the same targets.
        is_pure: bool,
    },
}
