//! The hyperparameters of one tree.

use crate::tree::Criterion;

/// Which thresholds of a feature are evaluated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ThresholdMode {
    /// Every threshold between two adjacent values.
    Exact,
    /// In large nodes, only the thresholds between bins that cover the node's range of ranks.
    Binned,
    /// One threshold, drawn uniformly between the node's minimum and maximum value.
    Random,
}

/// scikit-learn's parameters, with fractions converted to counts.
#[derive(Debug, Clone)]
pub struct TreeParams {
    /// The impurity measure that splits minimize.
    pub criterion: Criterion,
    /// Which thresholds are evaluated.
    pub threshold_mode: ThresholdMode,
    /// The maximum number of splits between the root and a leaf.
    pub max_depth: usize,
    /// The minimum row count of a node that is split.
    pub min_samples_split: usize,
    /// The minimum row count of a leaf.
    pub min_samples_leaf: usize,
    /// The minimum fraction of the tree's total weight in a leaf.
    pub min_weight_fraction_leaf: f64,
    /// The number of features that each node draws.
    pub max_features: usize,
    /// If set, the tree is built best first, up to this number of leaves.
    pub max_leaf_nodes: Option<usize>,
    /// The minimum decrease of the tree's mean impurity that a split must achieve.
    pub min_impurity_decrease: f64,
    /// The cost per leaf in cost-complexity pruning.
    pub ccp_alpha: f64,
    /// For each feature, whether the prediction must increase (1) or decrease (-1) with it, or is
    /// unconstrained (0). It may be empty. For two classes, the prediction is the probability of
    /// class 1.
    pub monotonic_cst: Vec<i8>,
}

impl TreeParams {
    /// The parameters of a fully grown tree that evaluates every threshold of every feature.
    pub fn new(criterion: Criterion) -> TreeParams {
        TreeParams {
            criterion,
            threshold_mode: ThresholdMode::Exact,
            max_depth: usize::MAX,
            min_samples_split: 2,
            min_samples_leaf: 1,
            min_weight_fraction_leaf: 0.0,
            max_features: usize::MAX,
            max_leaf_nodes: None,
            min_impurity_decrease: 0.0,
            ccp_alpha: 0.0,
            monotonic_cst: Vec::new(),
        }
    }
}
