//! The row weights that one tree of an ensemble is fitted with.

use crate::cart::Weights;
use crate::data::{RankedFeatures, Targets, select_rows};
use crate::error::Result;
use crate::memory::{try_collect, try_filled};
use crate::weights::{MAX_INTEGER_WEIGHT_SUM, normalize_weights, validate_weights};

/// Validated and normalized weights, in the row order of a dataset.
pub(super) struct ScaledWeights {
    pub values: Vec<f64>,
    /// The divisor that was applied to the input weights.
    pub unit: f64,
}

/// Validates one weight per input row, reorders them like the rows of `features`, and normalizes them.
pub(super) fn scale_weights(
    weights: Option<&[f64]>,
    features: &RankedFeatures,
) -> Result<Option<ScaledWeights>> {
    let Some(weights) = weights else { return Ok(None) };
    validate_weights(weights, features.input_row_count)?;
    let (values, unit) = normalize_weights(&select_rows(weights, &features.input_row_indices)?)?;
    Ok(Some(ScaledWeights { values, unit }))
}

/// One tree's weight for each row of the dataset.
pub(super) enum OwnedWeights {
    Integer(Vec<u32>),
    Float(Vec<f64>),
}

impl OwnedWeights {
    pub fn as_weights(&self) -> Weights<'_> {
        match self {
            OwnedWeights::Integer(counts) => Weights::Integer(counts),
            OwnedWeights::Float(weights) => Weights::Float(weights),
        }
    }

    fn get(&self, row: usize) -> f64 {
        match self {
            OwnedWeights::Integer(counts) => counts[row].into(),
            OwnedWeights::Float(weights) => weights[row],
        }
    }

    /// Multiplies each weight by its row's factor. Integer products are stored as integers.
    pub fn multiply_by(&self, factors: &[f64]) -> Result<OwnedWeights> {
        let products = factors.iter().enumerate().map(|(row, factor)| self.get(row) * factor);
        let weights = try_collect(products)?;
        let is_integer = |&weight: &f64| f64::from(weight as u32) == weight;
        if weights.iter().all(is_integer) && weights.iter().sum::<f64>() <= MAX_INTEGER_WEIGHT_SUM {
            try_collect(weights.iter().map(|&weight| weight as u32)).map(OwnedWeights::Integer)
        } else {
            Ok(OwnedWeights::Float(weights))
        }
    }

    /// Gives each class in the sample the same total weight.
    pub fn balance_classes(self, targets: &Targets) -> Result<OwnedWeights> {
        let Targets::Classification { labels, class_counts } = targets else {
            return Ok(self);
        };
        let mut factors = try_filled(1.0, labels[0].len())?;
        for output_labels in labels {
            let mut class_weights = vec![0.0; class_counts.iter().sum()];
            for (row, &class) in output_labels.iter().enumerate() {
                class_weights[class as usize] += self.get(row);
            }
            let nonzero_weights = class_weights.iter().filter(|&&weight| weight > 0.0);
            let mean_weight = nonzero_weights.clone().sum::<f64>() / nonzero_weights.count() as f64;
            for (factor, &class) in factors.iter_mut().zip(output_labels) {
                let class_weight = class_weights[class as usize];
                *factor *= if class_weight > 0.0 { mean_weight / class_weight } else { 0.0 };
            }
        }
        self.multiply_by(&factors)
    }
}
