//! Extends the L2 penalty of a rare class to the trees of the other classes.
//!
//! A softmax lets any class's tree fit a rare class's rows. Once a frequent class is separated from
//! the others, those rows are all that remains of its gradient, and its trees would memorize them.

use super::objective::Objective;
use super::step_limit::StepLimit;
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_from_iter, try_push};

/// Two trees change a row's log odds in each round: the rare class's and a frequent class's.
const TREES_PER_ROW: f64 = 2.0;
/// The penalty shrinks for a class with more samples, which takes longer to memorize. With the full
/// penalty, classes of about 1,000 rows were underfitted after 100 rounds.
const MAX_MEMORIZED_SAMPLES: f64 = 250.0;
/// A class is rare only beside one that is this many times as large. Equally small classes keep
/// each other's trees occupied.
const MIN_SIZE_RATIO: f64 = 4.0;

/// The rows of one class.
#[derive(Clone, Default)]
struct ClassRows {
    rows: Vec<u32>,
    /// The penalty per unit of weighted gradient of a typical row, or 0 if the class is not rare.
    penalty_factor: f64,
}

#[derive(Clone, Copy, Default)]
struct ClassSize {
    weight: f64,
    sample_count: f64,
}

/// The penalty that one rare class needs in one round.
pub(crate) struct RareClassPenalty {
    penalty: f64,
    /// The sum over its rows of the squared gradient of its own output.
    squared_gradient: f64,
}

/// The rare classes of the training rows. There are none unless there are three or more classes.
pub(crate) struct RareClasses(Vec<ClassRows>);

impl RareClasses {
    /// `step_limits` is indexed by output.
    pub fn new(objective: &Objective, step_limits: &[StepLimit]) -> Result<RareClasses> {
        if step_limits.len() < 2 {
            return Ok(RareClasses(Vec::new()));
        }
        let labels = objective.y[..objective.row_count].iter().map(|&class| class as usize);
        let mut sizes = try_filled(ClassSize::default(), step_limits.len())?;
        for (row, class) in labels.clone().enumerate() {
            sizes[class].weight += objective.weights[row];
            sizes[class].sample_count += objective.weights[row] / get_sample_weight(objective, row);
        }
        let max_count = sizes.iter().map(|size| size.sample_count).fold(0.0, f64::max);
        let mut classes = try_collect(sizes.iter().zip(step_limits).map(|(size, limit)| {
            if size.sample_count == 0.0 || size.sample_count * MIN_SIZE_RATIO > max_count {
                return ClassRows::default();
            }
            let event_size = size.weight / size.sample_count;
            let size_factor = (MAX_MEMORIZED_SAMPLES / size.sample_count).min(1.0);
            let penalty = TREES_PER_ROW * size_factor * limit.compute_event_penalty(event_size);
            ClassRows { rows: Vec::new(), penalty_factor: penalty / event_size }
        }))?;
        for (row, class) in labels.enumerate() {
            if classes[class].penalty_factor > 0.0 {
                try_push(&mut classes[class].rows, row as u32)?;
            }
        }
        classes.retain(|class| !class.rows.is_empty());
        Ok(RareClasses(classes))
    }

    /// Returns the penalties at `raw_predictions`, which has one vector per output. That of a class
    /// vanishes as its rows become predictable.
    pub fn compute_penalties(
        &self,
        objective: &Objective,
        raw_predictions: &[Vec<f64>],
    ) -> Result<Vec<RareClassPenalty>> {
        try_from_iter(self.0.iter().filter_map(|class| {
            let mut absolute_gradient = 0.0;
            let mut squared_gradient = 0.0;
            for row in class.rows.iter().map(|&row| row as usize) {
                let gradient = objective.compute_true_class_gradient(raw_predictions, row).abs();
                let weighted_gradient = gradient * objective.weights[row];
                absolute_gradient += weighted_gradient;
                squared_gradient +=
                    weighted_gradient * gradient * get_sample_weight(objective, row);
            }
            let penalty = class.penalty_factor * squared_gradient / absolute_gradient;
            (squared_gradient > 0.0).then_some(RareClassPenalty { penalty, squared_gradient })
        }))
    }
}

/// The weight of one of the samples that `row` represents.
fn get_sample_weight(objective: &Objective, row: usize) -> f64 {
    objective.weighting.get_sample_weight().unwrap_or(objective.weights[row])
}

/// Returns the penalty of a tree whose squared gradients sum to `squared_gradient`. A rare class's
/// penalty applies in full only if its rows can account for that whole sum.
pub(super) fn compute_shared_penalty(penalties: &[RareClassPenalty], squared_gradient: f64) -> f64 {
    let scale_penalty = |class: &RareClassPenalty| {
        let fraction = (class.squared_gradient / squared_gradient).min(1.0);
        class.penalty * fraction * fraction
    };
    penalties.iter().map(scale_penalty).fold(0.0, f64::max)
}
