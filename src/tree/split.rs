//! The condition that an internal node tests.

/// The condition that a split applies to a non-missing value.
#[derive(Debug, Clone, PartialEq)]
pub enum SplitRule {
    /// A value goes left if it is at most this threshold after rounding to `f32`.
    ThresholdF32(f32),
    /// A value goes left if it is at most this threshold. Used if adjacent values are equal as
    /// `f32`.
    ThresholdF64(f64),
    /// Categories follow the missing values, except for `non_default_categories`.
    Categories {
        /// The categories that go to the opposite child, in ascending order.
        non_default_categories: Vec<u32>,
        /// The node's other training categories, in ascending order. Only stored if the tree splits
        /// missing values fractionally.
        default_categories: Vec<u32>,
    },
}

impl SplitRule {
    /// Sends every non-missing value left, so that only missing values can go right.
    pub const NON_MISSING_LEFT: SplitRule = SplitRule::ThresholdF32(f32::INFINITY);

    /// Returns a rule that separates `low` from `high`, at the `f32` rounding boundary next to
    /// `target_threshold` if possible.
    #[inline]
    pub fn from_adjacent_values(low: f64, high: f64, target_threshold: f64) -> SplitRule {
        let min_threshold = low as f32;
        let max_threshold = (high as f32).next_down();
        if min_threshold.is_finite() && min_threshold <= max_threshold && max_threshold < f32::MAX {
            return SplitRule::ThresholdF32(
                round_down_to_f32(target_threshold).clamp(min_threshold, max_threshold),
            );
        }
        let threshold = if target_threshold < high { target_threshold.max(low) } else { low };
        SplitRule::ThresholdF64(threshold)
    }

    /// Returns the rule that is equivalent to scikit-learn's `float32(x) <= threshold`.
    pub fn from_sklearn_threshold(threshold: f64) -> SplitRule {
        SplitRule::ThresholdF32(round_down_to_f32(threshold))
    }

    /// The largest `f64` that goes left, or NaN for a categorical rule.
    #[inline]
    pub fn threshold(&self) -> f64 {
        match *self {
            SplitRule::ThresholdF64(threshold) => threshold,
            SplitRule::Categories { .. } => f64::NAN,
            SplitRule::ThresholdF32(f32::INFINITY) => f64::INFINITY,
            SplitRule::ThresholdF32(f32_threshold) => {
                // For rounding, `f32` infinity is equivalent to 2^128.
                let to_finite_f64 =
                    |value: f32| f64::from(value).clamp(-2f64.powi(128), 2f64.powi(128));
                let boundary =
                    to_finite_f64(f32_threshold).midpoint(to_finite_f64(f32_threshold.next_up()));
                if boundary as f32 <= f32_threshold { boundary } else { boundary.next_down() }
            }
        }
    }
}

/// The largest `f32` that is at most `value`.
#[inline]
pub(crate) fn round_down_to_f32(value: f64) -> f32 {
    let nearest = value as f32;
    std::hint::select_unpredictable(f64::from(nearest) > value, nearest.next_down(), nearest)
}

/// A split condition on one feature.
#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// The feature index.
    pub feature: usize,
    /// The condition for non-missing values.
    pub rule: SplitRule,
    /// Whether missing values and unseen categories go to the right child.
    pub missing_right: bool,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn threshold_is_largest_value_routed_left_at_f32_extremes() {
        for f32_threshold in [f32::NEG_INFINITY, f32::MIN, -1e-45, -0.0, 0.0, 1.0, f32::MAX] {
            let threshold = SplitRule::ThresholdF32(f32_threshold).threshold();
            assert!(
                threshold as f32 <= f32_threshold && threshold.next_up() as f32 > f32_threshold,
                "{f32_threshold}"
            );
        }
    }

    proptest! {
        #![proptest_config(crate::testing::create_proptest_config(2000))]

        #[test]
        fn from_adjacent_values_separates_any_two_values(
            first in proptest::num::f64::NORMAL,
            exponent in 0..60u32,
            mantissa: u16,
        ) {
            let ulp_distance = ((u64::from(mantissa) + 1) << exponent >> 12).max(1);
            let second = f64::from_bits(first.to_bits() + ulp_distance);
            prop_assume!(second.is_finite());
            let low = first.min(second);
            let high = first.max(second);
            let rule = SplitRule::from_adjacent_values(low, high, low.midpoint(high));
            let threshold = rule.threshold();
            prop_assert!(low <= threshold && threshold < high);
            if let SplitRule::ThresholdF32(f32_threshold) = rule {
                prop_assert!(threshold as f32 <= f32_threshold);
                prop_assert!(threshold.next_up() as f32 > f32_threshold);
            }
        }
    }
}
