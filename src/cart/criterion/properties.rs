//! What a criterion requires of the rest of the tree builder.

/// How a node's targets are converted to fixed-point sums.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cart) enum TargetEncoding {
    /// A weight sum per class.
    Classes,
    /// Targets relative to the midpoint of their range in the node.
    Centered,
    /// Targets relative to zero. A positive target is never rounded to zero.
    NonNegative,
    /// Like `Centered`, but medians are computed, and outliers are clipped around them.
    Winsorized,
}

#[derive(Clone, Copy)]
pub(in crate::cart) struct CriterionProperties {
    pub target_encoding: TargetEncoding,
    /// Whether a node's value is the weighted mean of its children's, and so need not be stored.
    pub has_mean_values: bool,
    /// Whether `subtree` has a kernel that computes this criterion.
    pub has_subtree_kernel: bool,
}
