//! Normalizes sample weights, and detects those that represent repeated rows.

use super::normalize::normalize_weights;
use crate::error::Result;
use crate::memory::try_filled;

/// Integer weights with a larger mean are treated as survey weights or exposures, not repeats.
/// As sample counts they would disable the minimum leaf size.
const MAX_MEAN_REPEATS: f64 = 16.0;

/// The interpretation of the sample weights.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Weighting {
    Uniform,
    /// Each weight is a multiple of `sample_weight`, a power of two, and its row counts as that
    /// many samples.
    Frequency {
        sample_weight: f64,
    },
    /// Each row counts as one sample.
    Float,
}

impl Weighting {
    /// The weight of one sample, if a row can count as several.
    pub fn get_sample_weight(self) -> Option<f64> {
        if let Weighting::Frequency { sample_weight } = self { Some(sample_weight) } else { None }
    }
}

/// Weights that are positive and below 2.
pub(crate) struct SampleWeights {
    pub values: Vec<f64>,
    /// The divisor that was applied to the original weights.
    pub unit: f64,
    pub weighting: Weighting,
}

impl SampleWeights {
    /// Normalizes `weights`. Small multiples of a common unit become repeats if `allow_repeats`.
    pub fn new(weights: Option<Vec<f64>>, row_count: usize, allow_repeats: bool) -> Result<Self> {
        let mut values = weights.map_or_else(|| try_filled(1.0, row_count), Ok)?;
        let find_max = |values: &[f64]| values.iter().copied().fold(0.0, f64::max);
        let max_weight = find_max(&values);
        let mut unit = 1.0;
        let mut divisor = max_weight;
        let mut weighting = Weighting::Uniform;
        if values.iter().any(|&weight| weight != max_weight) {
            divisor = floor_power_of_two(max_weight);
            weighting = Weighting::Float;
        }
        if allow_repeats && weighting == Weighting::Float {
            let (counts, count_unit) = normalize_weights(&values)?;
            if counts.iter().all(|&count| count >= 1.0 && count.fract() == 0.0)
                && counts.iter().sum::<f64>() <= MAX_MEAN_REPEATS * row_count as f64
            {
                divisor = floor_power_of_two(find_max(&counts));
                weighting = Weighting::Frequency { sample_weight: 1.0 / divisor };
                unit = count_unit;
                values = counts;
            }
        }
        values.iter_mut().for_each(|weight| *weight = (*weight / divisor).max(f64::MIN_POSITIVE));
        Ok(SampleWeights { values, unit: unit * divisor, weighting })
    }
}

/// Whether all rows of each class have the same weight, as under `class_weight`.
pub(crate) fn is_constant_per_class(weights: &[f64], y: &[f64], class_count: usize) -> bool {
    let mut class_weights = vec![None; class_count];
    let mut rows = y.iter().zip(weights);
    rows.all(|(&class, weight)| {
        class_weights
            .get_mut(class as usize)
            .is_some_and(|class_weight| *class_weight.get_or_insert(weight) == weight)
    })
}

/// The largest power of two that is at most `x`.
pub(crate) fn floor_power_of_two(x: f64) -> f64 {
    f64::from_bits(x.max(f64::MIN_POSITIVE).to_bits() & f64::INFINITY.to_bits())
}
