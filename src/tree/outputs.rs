//! The shape of a tree's prediction.

use std::ops::Range;

/// The shape of a prediction.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outputs {
    /// The number of regression outputs.
    Regression(usize),
    /// The class count of each output. A prediction has one probability per class.
    Classification(Vec<usize>),
}

impl Outputs {
    /// The number of values in a prediction.
    pub fn prediction_len(&self) -> usize {
        match self {
            Outputs::Regression(output_count) => *output_count,
            Outputs::Classification(class_counts) => class_counts.iter().sum(),
        }
    }

    /// The number of outputs.
    pub fn output_count(&self) -> usize {
        match self {
            Outputs::Regression(output_count) => *output_count,
            Outputs::Classification(class_counts) => class_counts.len(),
        }
    }

    /// The index range of each output's classes in a prediction. Empty for regression.
    pub fn class_ranges(&self) -> Vec<Range<usize>> {
        let Outputs::Classification(class_counts) = self else { return Vec::new() };
        let ranges = class_counts.iter().scan(0, |end, class_count| {
            *end += class_count;
            Some(*end - class_count..*end)
        });
        ranges.collect()
    }
}
