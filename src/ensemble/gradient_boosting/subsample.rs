//! The rows that a round is fitted to, and the other subsets whose loss is reported.

use crate::cart::Weights;
use crate::error::Result;
use crate::hist::objective::{Objective, RowWeights};
use crate::memory::{try_collect, try_from_iter, try_to_vec, try_zeroed};
use crate::rng::{RngKey, StreamId};
use crate::weights::Weighting;

/// The subsets of the rows, each as weights that are 0 outside it.
pub(super) struct RowSubsets {
    /// The rows that are not held out for validation.
    pub training_rows: Vec<u32>,
    pub training: RowWeights,
    pub validation: Option<RowWeights>,
    /// The training rows of the current round.
    pub in_bag: RowWeights,
    /// The other training rows, if rounds are subsampled.
    pub out_of_bag: Option<RowWeights>,
    in_bag_count: usize,
    /// The weight of one sample, if each row counts as an integer number of samples.
    sample_weight: Option<f64>,
    /// `in_bag` in units of `sample_weight`.
    sample_counts: Vec<u32>,
}

impl RowSubsets {
    /// `is_validation` takes a row of `objective`. It must be false for at least one.
    pub fn new(
        objective: &Objective,
        is_validation: impl Fn(usize) -> bool,
        subsample: f64,
    ) -> Result<RowSubsets> {
        let row_count = objective.row_count;
        let training_rows =
            try_from_iter((0..row_count as u32).filter(|&row| !is_validation(row as usize)))?;
        let mut training = try_zeroed(objective.weights.len())?;
        let mut validation = try_to_vec(&objective.weights)?;
        for &row in &training_rows {
            std::mem::swap(&mut training[row as usize], &mut validation[row as usize]);
        }
        let sample_weight = match objective.weighting {
            Weighting::Uniform => Some(1.0),
            weighting => weighting.get_sample_weight(),
        };
        let count_samples = |&weight: &f64| sample_weight.map_or(0, |unit| (weight / unit) as u32);
        Ok(RowSubsets {
            sample_counts: try_collect(training[..row_count].iter().map(count_samples))?,
            sample_weight,
            in_bag_count: ((subsample * training_rows.len() as f64) as usize).max(1),
            out_of_bag: if subsample < 1.0 {
                Some(RowWeights::new(try_zeroed(training.len())?))
            } else {
                None
            },
            in_bag: RowWeights::new(try_to_vec(&training)?),
            training: RowWeights::new(training),
            validation: (training_rows.len() < row_count).then(|| RowWeights::new(validation)),
            training_rows,
        })
    }

    /// Draws the rows of a round without replacement, by selection sampling (Knuth's algorithm S).
    pub fn draw_in_bag_rows(&mut self, round_key: RngKey) {
        let Some(out_of_bag) = &mut self.out_of_bag else { return };
        let mut rng = round_key.stream_key(StreamId::Sample).to_rng();
        let inverse_sample_weight = self.sample_weight.map_or(0.0, f64::recip);
        let mut missing_count = self.in_bag_count;
        let mut in_bag_total = 0.0;
        let mut out_of_bag_total = 0.0;
        let remaining_counts = (1..=self.training_rows.len()).rev();
        for (&row, remaining_count) in self.training_rows.iter().zip(remaining_counts) {
            let row = row as usize;
            let is_drawn = u8::from(rng.next_below(remaining_count) < missing_count);
            missing_count -= usize::from(is_drawn);
            let weight = self.training.values[row];
            let in_bag_weight = weight * f64::from(is_drawn);
            self.in_bag.values[row] = in_bag_weight;
            self.sample_counts[row] = (in_bag_weight * inverse_sample_weight) as u32;
            out_of_bag.values[row] = weight - in_bag_weight;
            in_bag_total += in_bag_weight;
            out_of_bag_total += weight - in_bag_weight;
        }
        self.in_bag.total = in_bag_total;
        out_of_bag.total = out_of_bag_total;
    }

    /// The weights of the current round, for the tree builder.
    pub fn get_tree_weights(&self) -> Weights<'_> {
        match self.sample_weight {
            Some(_) => Weights::Integer(&self.sample_counts),
            None => Weights::Float(&self.in_bag.values[..self.sample_counts.len()]),
        }
    }

    /// The mean weight of a training sample, where a repeated row counts as several.
    pub fn compute_mean_weight(&self) -> f64 {
        self.sample_weight.unwrap_or(self.training.total / self.training_rows.len() as f64)
    }
}
