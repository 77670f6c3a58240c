//! Storage for the node predictions of one tree.

use super::{LeafValue, Outputs};
use crate::error::Result;
use crate::memory::{try_reserve, try_to_vec};

/// A tree's predictions, addressed by value index. A pure leaf's value index is its class and needs
/// no storage, so the model size is independent of the class count.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum LeafValueStore {
    Regression { output_count: usize, values: Vec<f64> },
    Probabilities { class_count: u32, offsets: Vec<usize>, values: Vec<(u32, f64)> },
}

impl LeafValueStore {
    pub fn new(outputs: &Outputs) -> LeafValueStore {
        match outputs {
            Outputs::Regression(output_count) => {
                LeafValueStore::Regression { output_count: *output_count, values: Vec::new() }
            }
            Outputs::Classification(_) => LeafValueStore::Probabilities {
                class_count: outputs.prediction_len() as u32,
                offsets: vec![0],
                values: Vec::new(),
            },
        }
    }

    /// Reserves the capacity that [`LeafValueStore::push`] needs for `value`.
    #[inline(always)]
    pub fn reserve_value(&mut self, value: LeafValue) -> Result<()> {
        match (self, value) {
            (LeafValueStore::Regression { output_count, values }, _) => {
                try_reserve(values, *output_count)
            }
            (
                LeafValueStore::Probabilities { offsets, values, .. },
                LeafValue::Probabilities(probabilities),
            ) => {
                try_reserve(offsets, 1)?;
                try_reserve(values, probabilities.len())
            }
            _ => Ok(()),
        }
    }

    pub fn try_clone(&self) -> Result<LeafValueStore> {
        Ok(match self {
            LeafValueStore::Regression { output_count, values } => LeafValueStore::Regression {
                output_count: *output_count,
                values: try_to_vec(values)?,
            },
            LeafValueStore::Probabilities { class_count, offsets, values } => {
                LeafValueStore::Probabilities {
                    class_count: *class_count,
                    offsets: try_to_vec(offsets)?,
                    values: try_to_vec(values)?,
                }
            }
        })
    }

    /// Stores `value` and returns its value index.
    #[inline]
    pub fn push(&mut self, value: LeafValue) -> u32 {
        match (self, value) {
            (
                LeafValueStore::Regression { output_count: 1, values },
                LeafValue::Regression(&[prediction]),
            ) => {
                values.push(prediction);
                values.len() as u32 - 1
            }
            (
                LeafValueStore::Regression { output_count, values },
                LeafValue::Regression(predictions),
            ) => {
                values.extend_from_slice(predictions);
                (values.len() / *output_count - 1) as u32
            }
            (
                LeafValueStore::Probabilities { .. },
                LeafValue::Class(class) | LeafValue::Probabilities(&[(class, 1.0)]),
            ) => class,
            (
                LeafValueStore::Probabilities { class_count, offsets, values },
                LeafValue::Probabilities(probabilities),
            ) => {
                values.extend_from_slice(probabilities);
                offsets.push(values.len());
                *class_count + offsets.len() as u32 - 2
            }
            _ => unreachable!("the `LeafValue` variant must match the tree's `Outputs`"),
        }
    }

    #[inline(always)]
    pub fn get(&self, value_index: u32) -> LeafValue<'_> {
        match self {
            LeafValueStore::Regression { output_count, values } => LeafValue::Regression(
                &values[value_index as usize * output_count..][..*output_count],
            ),
            LeafValueStore::Probabilities { class_count, .. } if value_index < *class_count => {
                LeafValue::Class(value_index)
            }
            LeafValueStore::Probabilities { class_count, offsets, values } => {
                let index = (value_index - class_count) as usize;
                LeafValue::Probabilities(&values[offsets[index]..offsets[index + 1]])
            }
        }
    }

    /// The number of stored values. A pure leaf has none.
    pub fn count_values(&self) -> usize {
        match self {
            LeafValueStore::Regression { output_count, values } => values.len() / output_count,
            LeafValueStore::Probabilities { offsets, .. } => offsets.len() - 1,
        }
    }

    /// The number of stored entries beyond the first of each value.
    pub fn count_extra_entries(&self) -> usize {
        let entry_count = match self {
            LeafValueStore::Regression { values, .. } => values.len(),
            LeafValueStore::Probabilities { values, .. } => values.len(),
        };
        entry_count.saturating_sub(self.count_values())
    }

    /// Whether every class probability is in `[0, 1]`.
    pub fn has_unit_probabilities(&self) -> bool {
        let LeafValueStore::Probabilities { values, .. } = self else { return true };
        values.iter().all(|(_, probability)| (0.0..=1.0).contains(probability))
    }

    /// Prefetches a regression value. Most classification leaves are pure and have no stored value.
    #[inline(always)]
    pub fn prefetch(&self, value_index: u32) {
        if let LeafValueStore::Regression { output_count, values } = self {
            crate::simd::prefetch(&values[value_index as usize * output_count]);
        }
    }

    pub fn clear(&mut self) {
        match self {
            LeafValueStore::Regression { values, .. } => values.clear(),
            LeafValueStore::Probabilities { offsets, values, .. } => {
                offsets.truncate(1);
                values.clear();
            }
        }
    }
}
