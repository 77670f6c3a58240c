//! The 0-1 loss and the squared error of a tree with one output, in one branchless form.

use std::borrow::Cow;

use super::loss_increases::LossIncreases;
use super::path_traversal::LeafResult;
use super::permuted_paths::to_batch_index;
use super::shuffled_rows::BATCH_ROWS;
use crate::data::Targets;
use crate::error::Result;
use crate::memory::try_collect;
use crate::tree::{LeafValueStore, Tree};

/// A row of the current batch.
#[derive(Clone, Copy, Default)]
struct BatchRow {
    /// The target value or the class index.
    target: f64,
    weight: f64,
    /// The unweighted loss of the row's original leaf.
    original_loss: f64,
}

/// The squared error, limited to `max_loss`. With class indices and a limit of 1, it is the 0-1 loss.
pub(super) struct SingleOutputLoss<'a> {
    tree: &'a Tree,
    targets: &'a Targets,
    weights: &'a [f64],
    /// The predicted value or class index, by value index.
    predictions: Cow<'a, [f64]>,
    max_loss: f64,
    batch_rows: [BatchRow; BATCH_ROWS],
}

impl<'a> SingleOutputLoss<'a> {
    /// `tree` and `targets` must have one output.
    pub fn new(tree: &'a Tree, targets: &'a Targets, weights: &'a [f64]) -> Result<Self> {
        let store = tree.values();
        let (predictions, max_loss) = match store {
            LeafValueStore::Regression { values, .. } => (Cow::from(values), f64::INFINITY),
            LeafValueStore::Probabilities { class_count, offsets, .. } => {
                let value_indices = 0..class_count + (offsets.len() as u32 - 1);
                let classes =
                    value_indices.map(|index| store.get(index).argmax(0..usize::MAX) as f64);
                (Cow::from(try_collect(classes)?), 1.0)
            }
        };
        let batch_rows = [BatchRow::default(); BATCH_ROWS];
        Ok(SingleOutputLoss { tree, targets, weights, predictions, max_loss, batch_rows })
    }

    /// Loads the rows of `batch`, whose original leaves have the node indices `leaves`.
    pub fn start_batch(&mut self, batch: &[u32], leaves: &[u32]) {
        for (row_index, (&row, &leaf)) in batch.iter().zip(leaves).enumerate() {
            let row = row as usize;
            let target = match self.targets {
                Targets::Regression(outputs) => outputs[0][row],
                Targets::Classification { labels, .. } => f64::from(labels[0][row]),
                Targets::Survival(_) => unreachable!("`ConcordanceLoss` scores survival trees"),
            };
            let prediction =
                self.predictions[self.tree.nodes()[leaf as usize].value_index() as usize];
            let original_loss = compute_loss(prediction, target, self.max_loss);
            self.batch_rows[row_index] =
                BatchRow { target, weight: self.weights[row], original_loss };
        }
    }

    /// Adds the loss increase of each of `results` to the sum of its group and `repeat`.
    #[inline(never)]
    pub fn add_increases(
        &self,
        results: &[LeafResult],
        repeat: usize,
        increases: &mut LossIncreases,
    ) {
        let predictions = &*self.predictions;
        increases.add_increases(repeat, results, |result| {
            let row = &self.batch_rows[to_batch_index(result.row_index)];
            let prediction = predictions[result.value_index as usize];
            row.weight * (compute_loss(prediction, row.target, self.max_loss) - row.original_loss)
        });
    }
}

#[inline(always)]
fn compute_loss(prediction: f64, target: f64, max_loss: f64) -> f64 {
    let squared_error = (prediction - target).powi(2);
    // Unlike `f64::min`, this is a single instruction.
    if squared_error < max_loss { squared_error } else { max_loss }
}
