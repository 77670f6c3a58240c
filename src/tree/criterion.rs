//! The impurity criterion that a fitted tree records, and the rules for reading its impurities.
//!
//! Every match is exhaustive, so the compiler lists the rules that a new criterion must define.

use std::str::FromStr;

use super::Outputs;
use crate::error::{Error, Result};

/// The impurity measure that a tree was fitted with.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Criterion {
    /// The probability that two random rows have different classes.
    Gini,
    /// Shannon entropy, in bits.
    Entropy,
    /// The variance.
    SquaredError,
    /// The mean absolute deviation from the median.
    AbsoluteError,
    /// Half the mean Poisson deviance.
    Poisson,
    /// The log-rank statistic. It has no impurity, so a tree reports the variance of its leaves' risk
    /// scores.
    LogRank,
}

/// A child's prediction for one output, and its fraction of the parent's weight.
#[derive(Clone, Copy)]
pub(super) struct ChildValue {
    pub value: f64,
    pub weight_fraction: f64,
}

impl Criterion {
    /// Every criterion. Model files store the index in this list.
    pub const ALL: [Criterion; 6] = [
        Self::Gini,
        Self::Entropy,
        Self::SquaredError,
        Self::AbsoluteError,
        Self::Poisson,
        Self::LogRank,
    ];

    /// Whether this is a classification criterion.
    pub fn is_classification(self) -> bool {
        match self {
            Self::Gini | Self::Entropy => true,
            Self::SquaredError | Self::AbsoluteError | Self::Poisson | Self::LogRank => false,
        }
    }

    /// Converts an impurity of targets divided by `target_unit` to the original scale.
    pub(crate) fn unscale_impurity(self, impurity: f64, target_unit: f64) -> f64 {
        match self {
            Self::SquaredError | Self::LogRank => impurity * target_unit * target_unit,
            Self::Gini | Self::Entropy | Self::AbsoluteError | Self::Poisson => {
                impurity * target_unit
            }
        }
    }

    /// One output's impurity in a parent whose value is `mean`, minus the weighted mean of its
    /// children's impurities.
    #[inline(always)]
    pub(super) fn compute_between_impurity(
        self,
        left: ChildValue,
        right: ChildValue,
        mean: f64,
        target_unit: f64,
    ) -> f64 {
        match self {
            Self::SquaredError | Self::LogRank => {
                let difference = left.value / target_unit - right.value / target_unit;
                left.weight_fraction * right.weight_fraction * difference.powi(2)
            }
            Self::Poisson => {
                let compute_deviance = |value: f64| {
                    if value > 0.0 { value / target_unit * libm::log(value / mean) } else { 0.0 }
                };
                left.weight_fraction * compute_deviance(left.value)
                    + right.weight_fraction * compute_deviance(right.value)
            }
            // Class probabilities determine the impurity, and a tree of medians stores every node.
            Self::Gini | Self::Entropy | Self::AbsoluteError => 0.0,
        }
    }

    /// The impurity of class probabilities, averaged over the outputs.
    pub(crate) fn compute_class_impurity(
        self,
        probabilities: &[(u32, f64)],
        outputs: &Outputs,
    ) -> f64 {
        let compute_term = |&(_, probability): &(u32, f64)| match self {
            Self::Entropy if probability > 0.0 => -probability * libm::log2(probability),
            Self::Gini => probability * (1.0 - probability),
            Self::Entropy
            | Self::SquaredError
            | Self::AbsoluteError
            | Self::Poisson
            | Self::LogRank => 0.0,
        };
        probabilities.iter().map(compute_term).sum::<f64>() / outputs.output_count() as f64 + 0.0
    }
}

impl FromStr for Criterion {
    type Err = Error;

    /// Parses a value of the `criterion` parameter.
    fn from_str(name: &str) -> Result<Criterion> {
        match name {
            "gini" => Ok(Self::Gini),
            "entropy" | "log_loss" => Ok(Self::Entropy),
            "squared_error" => Ok(Self::SquaredError),
            "absolute_error" => Ok(Self::AbsoluteError),
            "poisson" => Ok(Self::Poisson),
            "log_rank" => Ok(Self::LogRank),
            _ => Err(Error::Invalid(format!("unknown criterion {name:?}"))),
        }
    }
}
