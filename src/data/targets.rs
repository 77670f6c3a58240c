//! Training targets.

use super::{SurvivalTargets, select_rows};
use crate::error::{Result, ensure};
use crate::tree::Outputs;
use crate::weights::floor_power_of_two;

/// The maximum class count, summed over all outputs. Each class takes a few kilobytes of every
/// thread's histograms.
pub const MAX_CLASSES: usize = 1 << 16;

/// The training targets, as one vector per output.
#[derive(Clone)]
pub enum Targets {
    /// Class indices.
    Classification {
        /// Each output's class indices are offset by the class counts of the preceding outputs.
        labels: Vec<Vec<u32>>,
        /// The number of classes of each output.
        class_counts: Vec<usize>,
    },
    /// Finite values.
    Regression(Vec<Vec<f64>>),
    /// Right-censored times. A tree predicts one risk score for them.
    Survival(SurvivalTargets),
}

impl Targets {
    pub(crate) fn validate(&self, row_count: usize) -> Result<()> {
        let validate_len = |len: usize| {
            ensure!(len == row_count, "y has {len} rows, but X has {row_count}");
            Ok(())
        };
        match self {
            Targets::Classification { labels, class_counts } => {
                let total_class_count: usize = class_counts.iter().sum();
                ensure!(
                    total_class_count <= MAX_CLASSES,
                    "y has {total_class_count} classes, expected at most {MAX_CLASSES}"
                );
                ensure!(!labels.is_empty(), "y has 0 outputs, expected at least 1");
                ensure!(
                    labels.len() == class_counts.len(),
                    "y has {} outputs, but class_counts has {} entries",
                    labels.len(),
                    class_counts.len()
                );
                let mut class_offset = 0;
                for (output_labels, &class_count) in labels.iter().zip(class_counts) {
                    validate_len(output_labels.len())?;
                    let classes = class_offset..class_offset + class_count;
                    for &label in output_labels {
                        ensure!(
                            classes.contains(&(label as usize)),
                            "y contains class index {label}, expected one in {classes:?}"
                        );
                    }
                    class_offset += class_count;
                }
            }
            Targets::Regression(outputs) => {
                ensure!(!outputs.is_empty(), "y has 0 outputs, expected at least 1");
                for values in outputs {
                    validate_len(values.len())?;
                    ensure!(values.iter().all(|y| y.is_finite()), "y contains NaN or infinity");
                }
            }
            Targets::Survival(survival) => validate_len(survival.codes.len())?,
        }
        Ok(())
    }

    /// Returns the targets at `row_indices`, in that order.
    pub(crate) fn select_rows(&self, row_indices: &[u32]) -> Result<Targets> {
        Ok(match self {
            Targets::Classification { labels, class_counts } => Targets::Classification {
                labels: labels
                    .iter()
                    .map(|labels| select_rows(labels, row_indices))
                    .collect::<Result<_>>()?,
                class_counts: class_counts.clone(),
            },
            Targets::Regression(outputs) => Targets::Regression(
                outputs
                    .iter()
                    .map(|values| select_rows(values, row_indices))
                    .collect::<Result<_>>()?,
            ),
            Targets::Survival(survival) => Targets::Survival(survival.select_rows(row_indices)?),
        })
    }
}

/// The targets that a tree is fitted to, in the row order of its [`super::RankedFeatures`].
pub struct ScaledTargets {
    pub(crate) values: Targets,
    /// The power of two that regression targets were divided by, so that their squares cannot
    /// overflow. It is 1 for other targets.
    pub(crate) unit: f64,
}

impl ScaledTargets {
    /// Scales regression targets to below 2 in magnitude, without rounding. They must be finite,
    /// and the class labels of the first output, or the outcome codes, must be ascending.
    pub(crate) fn new(mut values: Targets) -> ScaledTargets {
        let mut unit = 1.0;
        if let Targets::Regression(outputs) = &mut values {
            let max_magnitude = outputs.iter().flatten().fold(0.0, |max: f64, y| max.max(y.abs()));
            unit = floor_power_of_two(max_magnitude);
            outputs.iter_mut().flatten().for_each(|y| *y /= unit);
        }
        ScaledTargets { values, unit }
    }

    /// The shape of a prediction.
    pub fn outputs(&self) -> Outputs {
        match &self.values {
            Targets::Classification { class_counts, .. } => {
                Outputs::Classification(class_counts.clone())
            }
            Targets::Regression(outputs) => Outputs::Regression(outputs.len()),
            Targets::Survival(_) => Outputs::Regression(1),
        }
    }
}
