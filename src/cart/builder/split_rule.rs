//! Converts a split on ranks to a split on feature values.

use crate::cart::context::TreeContext;
use crate::cart::partition::SplitBoundary;
use crate::cart::split::PooledCategories;
use crate::tree::{Split, SplitRule};

/// A split of a numeric feature, in terms of the node's rows.
pub(super) struct NumericSplit<'a> {
    pub feature: usize,
    pub boundary: &'a SplitBoundary,
    /// The highest value that goes left, and the lowest that goes right.
    pub adjacent_values: [f64; 2],
    /// The preferred threshold between those values. The default is their midpoint.
    pub target_threshold: Option<f64>,
    /// The direction of missing values, if the node has any.
    pub missing_left: Option<bool>,
    /// The direction of missing values otherwise.
    pub is_default_right: bool,
}

#[inline(always)]
pub(super) fn build_numeric_split(context: &TreeContext, split: NumericSplit) -> Split {
    let NumericSplit { feature, boundary, missing_left, .. } = split;
    let [low, high] = split.adjacent_values;
    let rule = match missing_left {
        Some(false) if boundary.min_right_rank == 0 => SplitRule::NON_MISSING_LEFT,
        Some(true) if boundary.max_left_rank == 0 => SplitRule::ThresholdF64(f64::NEG_INFINITY),
        _ => {
            let target_threshold = split.target_threshold.unwrap_or(low.midpoint(high));
            SplitRule::from_adjacent_values(low, high, target_threshold)
        }
    };
    let missing_right = match context.features.columns[feature].imputed_value {
        Some(imputed_value) => imputed_value > rule.threshold(),
        None => missing_left.map_or(split.is_default_right, |is_left| !is_left),
    };
    Split { feature, rule, missing_right }
}

/// A split of a categorical feature, in terms of the node's categories.
pub(super) struct CategoricalSplit<'a, Categories> {
    pub feature: u32,
    /// The rank and the ordinal rank of each category.
    pub ordered_categories: Categories,
    pub pooled_categories: Option<PooledCategories<'a>>,
    /// The highest ordinal rank that goes left.
    pub threshold_rank: u32,
    /// The direction of missing values, if the node has none.
    pub is_default_right: bool,
}

pub(super) fn build_categorical_split(
    context: &TreeContext,
    split: CategoricalSplit<impl Iterator<Item = (u32, u32)> + Clone>,
) -> Split {
    let CategoricalSplit { feature, pooled_categories, threshold_rank, is_default_right, .. } =
        split;
    let column = context.column(feature);
    let skips_missing = context.skips_missing();
    let goes_right = |ordinal_rank: u32| ordinal_rank > threshold_rank;
    let iter_categories = || {
        let ranks = split.ordered_categories.clone();
        ranks.map(|(rank, ordinal_rank)| (column.value(rank), goes_right(ordinal_rank)))
    };
    let represents_missing = |category: f64| {
        if category.is_nan() { !skips_missing } else { Some(category) == column.imputed_value }
    };
    // Unknown categories take the branch of the pooled singletons, which resemble them most.
    let missing_right = match pooled_categories {
        Some(pooled) if !skips_missing => goes_right(pooled.ordinal_rank),
        _ if column.has_missing || column.imputed_value.is_some() => iter_categories()
            .find(|&(category, _)| represents_missing(category))
            .map_or(is_default_right, |(_, is_right)| is_right),
        _ => is_default_right,
    };
    let collect_codes = |is_right_child: bool| {
        let categories = iter_categories()
            .filter(|&(category, is_right)| is_right == is_right_child && !category.is_nan());
        let mut codes = Vec::from_iter(categories.map(|(category, _)| category as u32));
        if let Some(pooled) = pooled_categories
            && goes_right(pooled.ordinal_rank) == is_right_child
        {
            codes.extend(pooled.omitted_ranks.iter().map(|&rank| column.value(rank) as u32));
        }
        codes.sort_unstable();
        codes
    };
    let rule = SplitRule::Categories {
        non_default_categories: collect_codes(!missing_right),
        default_categories: if skips_missing { collect_codes(missing_right) } else { Vec::new() },
    };
    Split { feature: feature as usize, rule, missing_right }
}
