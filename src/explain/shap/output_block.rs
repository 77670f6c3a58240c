//! Adds the sums of a traversal to the output array.

use std::ops::Range;

use super::output_channels::OutputChannels;
use super::partial_values::{FeaturePair, PartialShapValues, ShapKind};
use super::quadrature::LANE_COUNT;
use crate::error::Result;
use crate::memory::try_with_capacity;
use crate::model::Model;
use crate::parallel::Job;

/// The output of a block of rows.
pub(super) struct OutputBlock<'a> {
    pub model: &'a Model,
    pub channels: &'a OutputChannels,
    pub rows: Range<usize>,
    /// Shape: (rows, attributions, prediction entries).
    pub values: &'a mut [f64],
    /// The expected prediction, which is the same in every block.
    pub expected_values: Vec<f64>,
}

/// The position in a row's output that receives the sums of an entry.
struct Destination {
    entry: usize,
    attribution: usize,
    /// The attribution on the diagonal, in the same row of the matrix. For a SHAP value, it equals
    /// `attribution`.
    diagonal: usize,
}

impl OutputBlock<'_> {
    /// Adds the sums over a range of trees, divided by the model's divisor.
    pub fn add_partial_values(&mut self, partial: &PartialShapValues, job: &Job) -> Result<()> {
        for (channel, sum) in partial.expected_values.iter().enumerate() {
            let value = sum / self.model.divisor();
            self.channels.add_to_prediction(&mut self.expected_values, channel, value);
        }
        let destinations = list_destinations(partial, self.model.feature_count())?;
        // The sums of a group of rows share a cache line.
        for start_row in (0..self.rows.len()).step_by(LANE_COUNT) {
            let rows = start_row..self.rows.len().min(start_row + LANE_COUNT);
            for destination in &destinations {
                job.check_cancelled()?;
                self.add_entry(partial, destination, rows.clone());
            }
        }
        Ok(())
    }

    /// Adds the sums of `rows`, which are relative to the block, to `destination`.
    #[inline(always)]
    fn add_entry(
        &mut self,
        partial: &PartialShapValues,
        destination: &Destination,
        rows: Range<usize>,
    ) {
        let Destination { entry, attribution, diagonal } = *destination;
        let channels = self.channels;
        let prediction_len = self.expected_values.len();
        let attribution_count = partial.kind.count_attributions(self.model.feature_count());
        // In shap's convention, each order of a pair gets half of its interaction index, and the
        // diagonal gets the remainder of the SHAP value.
        let is_pair = attribution != diagonal;
        let divisor = self.model.divisor() * if is_pair { 2.0 } else { 1.0 };
        for channel in 0..channels.count {
            let sums = &partial.get_row_sums(entry, channel)[rows.clone()];
            for (row, sum) in rows.clone().zip(sums) {
                let row_values = &mut self.values[row * attribution_count * prediction_len..];
                let value = sum / divisor;
                let prediction = &mut row_values[attribution * prediction_len..];
                channels.add_to_prediction(prediction, channel, value);
                if is_pair {
                    let prediction = &mut row_values[diagonal * prediction_len..];
                    channels.add_to_prediction(prediction, channel, -value);
                }
            }
        }
    }
}

/// Returns the destinations of all entries in memory order, so that the output is written
/// sequentially. An interaction has one on each side of the diagonal.
fn list_destinations(
    partial: &PartialShapValues,
    feature_count: usize,
) -> Result<Vec<Destination>> {
    let mut destinations = try_with_capacity(2 * partial.entries.len())?;
    let stride = if partial.kind == ShapKind::Values { 0 } else { feature_count };
    for (entry, &FeaturePair { first, second }) in partial.entries.iter().enumerate() {
        let create_destination = |first: usize, second: usize| Destination {
            entry,
            attribution: first * stride + second,
            diagonal: first * stride + first,
        };
        destinations.push(create_destination(first, second));
        if first != second {
            destinations.push(create_destination(second, first));
        }
    }
    destinations.sort_unstable_by_key(|destination| destination.attribution);
    Ok(destinations)
}
