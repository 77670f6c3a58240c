//! Maps a [`Criterion`] to the type that implements it. No other file of `cart` matches on it.

use super::absolute_error::AbsoluteError;
use super::log_rank::LogRank;
use super::properties::CriterionProperties;
use super::traits::SplitCriterion;
use crate::cart::context::TreeContext;
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::NodeValue;
use crate::data::Targets;
use crate::error::Result;
use crate::tree::Criterion;

/// Evaluates an expression with the type alias `$C` bound to the implementation of `$criterion`:
/// `sum` for a `SumCriterion`, and `scan` for a `ScanCriterion`.
macro_rules! dispatch_criterion {
    ($criterion:expr, $C:ident, sum => $sum:expr, scan => $scan:expr $(,)?) => {{
        use $crate::cart::criterion::dispatch_criterion as bind;
        use $crate::tree::Criterion;
        match $criterion {
            Criterion::Gini => bind!(@type $C = gini::Gini, $sum),
            Criterion::Entropy => bind!(@type $C = entropy::Entropy, $sum),
            Criterion::SquaredError => bind!(@type $C = squared_error::SquaredError, $sum),
            Criterion::Poisson => bind!(@type $C = poisson::Poisson, $sum),
            Criterion::AbsoluteError => bind!(@type $C = absolute_error::AbsoluteError, $scan),
            Criterion::LogRank => bind!(@type $C = log_rank::LogRank, $scan),
        }
    }};
    ($criterion:expr, $C:ident => $body:expr) => {
        $crate::cart::criterion::dispatch_criterion!($criterion, $C, sum => $body, scan => $body)
    };
    (@type $C:ident = $module:ident::$name:ident, $body:expr) => {{
        #[allow(dead_code, reason = "`$body` need not use the alias")]
        type $C = $crate::cart::criterion::$module::$name;
        $body
    }};
}
pub(in crate::cart) use dispatch_criterion;

/// The reusable state of each `ScanCriterion`, selected by type through `AsMut`.
#[derive(Default)]
pub(in crate::cart) struct ScanCriteria {
    absolute_error: AbsoluteError,
    log_rank: Box<LogRank>,
}

impl AsMut<AbsoluteError> for ScanCriteria {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut AbsoluteError {
        &mut self.absolute_error
    }
}

impl AsMut<LogRank> for ScanCriteria {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut LogRank {
        &mut self.log_rank
    }
}

/// The criterion that evaluates the splits of the node in `stats`, in a tree with `criterion`.
#[inline(always)]
pub(in crate::cart) fn select_search_criterion(
    criterion: Criterion,
    stats: &NodeStats,
) -> Criterion {
    dispatch_criterion!(criterion, C => C::select_substitute(stats)).unwrap_or(criterion)
}

pub(in crate::cart) fn get_criterion_properties(criterion: Criterion) -> CriterionProperties {
    dispatch_criterion!(criterion, C => C::PROPERTIES)
}

/// Returns an error if `criterion` is undefined for `targets`.
pub(in crate::cart) fn validate_targets(criterion: Criterion, targets: &Targets) -> Result<()> {
    dispatch_criterion!(criterion, C => C::validate_targets(targets))
}

/// The weighted impurity decrease that a gain of 1 represents.
pub(in crate::cart) fn compute_gain_unit(criterion: Criterion, stats: &NodeStats) -> f64 {
    let weight_unit = stats.weight_step / stats.output_count as f64;
    dispatch_criterion!(criterion, C => C::compute_gain_unit(stats, weight_unit))
}

/// An upper bound on the rounding error of a gain near zero.
#[inline]
pub(in crate::cart) fn compute_rounding_tolerance(criterion: Criterion, stats: &NodeStats) -> f64 {
    let magnitude = dispatch_criterion!(criterion, C => C::compute_gain_magnitude(stats));
    magnitude * stats.output_count as f64 * 2f64.powi(-47)
}

/// Sets `value` to the prediction of the node in `stats`. The impurity is optional unless
/// `with_impurity`.
#[inline]
pub(in crate::cart) fn update_node_value(
    value: &mut NodeValue,
    context: &TreeContext,
    stats: &NodeStats,
    with_impurity: bool,
) {
    let criterion = context.params.criterion;
    dispatch_criterion!(criterion, C => C::update_node_value(value, context, stats, with_impurity))
}
