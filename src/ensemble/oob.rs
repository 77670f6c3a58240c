//! Out-of-bag predictions: each training row is predicted by the trees whose sample excludes it.

use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::predict::{
    RowSelection, VoteCounter, add_tree_predictions, count_votes, for_each_batch, predict_leaves,
};
use crate::sampling::BootstrapSampler;

/// The number of trees that [`matches_training_data`] checks. Their samples cover 99.7% of the rows.
const CHECKED_TREE_COUNT: usize = 6;

/// The out-of-bag rows of each tree.
pub struct OutOfBag {
    /// One bitset of rows per tree.
    masks: Vec<Vec<u64>>,
    /// For each row, the number of trees for which it is out of bag.
    pub oob_tree_counts: Vec<u32>,
}

impl OutOfBag {
    /// Regenerates the bootstrap samples of the trees of `model`.
    pub fn new(model: &Model, sampler: &BootstrapSampler, job: &Job) -> Result<OutOfBag> {
        let counter = VoteCounter::new(sampler.row_count(), 1)?;
        let masks = job.map(model.trees(), |tree| {
            let mut mask = try_zeroed::<u64>(sampler.row_count().div_ceil(64))?;
            for row in sampler.find_oob_rows(tree.header().key, job)? {
                mask[row as usize / 64] |= 1 << (row % 64);
                counter.add_vote(row as usize, 0);
            }
            Ok(mask)
        })?;
        Ok(OutOfBag { masks, oob_tree_counts: counter.into_counts() })
    }

    /// Returns each row's sum of out-of-bag predictions, or of votes if `hard_voting`.
    pub fn sum_predictions(
        &self,
        model: &Model,
        matrix: Matrix,
        hard_voting: bool,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let row_count = self.validate_shape(model, matrix)?;
        if hard_voting {
            let vote_counts = count_votes(model, matrix, Some(&self.masks), job)?;
            return try_collect(vote_counts.into_iter().map(f64::from));
        }
        let mut sums = try_zeroed(row_count * model.prediction_len())?;
        for_each_batch(model, matrix, &mut sums, job, |batch, start_row, sums| {
            add_tree_predictions(model, batch, self.row_selection(start_row), sums, job)
        })?;
        Ok(sums)
    }

    /// Checks the sizes of `model` and `matrix`, and returns the number of rows.
    pub(super) fn validate_shape(&self, model: &Model, matrix: Matrix) -> Result<usize> {
        let row_count = self.oob_tree_counts.len();
        validate_row_count(matrix, row_count)?;
        let tree_count = model.trees().len();
        ensure!(
            tree_count == self.masks.len(),
            "the model has {tree_count} trees, but there are {} out-of-bag masks",
            self.masks.len()
        );
        Ok(row_count)
    }

    /// Selects each tree's out-of-bag rows in a batch that starts at `row_offset`.
    pub(super) fn row_selection(&self, row_offset: usize) -> RowSelection<'_> {
        RowSelection::Masked { masks: &self.masks, row_offset }
    }
}

fn validate_row_count(matrix: Matrix, expected: usize) -> Result<()> {
    let actual = matrix.shape().0;
    ensure!(
        actual == expected,
        "X is not the training data: it has {actual} rows, expected {expected}"
    );
    Ok(())
}

/// Returns whether `matrix` is consistent with the training data: no leaf may receive more in-bag rows
/// than it recorded. Trees that split missing values fractionally are not checked, because they do not
/// record the child that such a row was assigned to.
pub fn matches_training_data(
    model: &Model,
    sampler: &BootstrapSampler,
    matrix: Matrix,
    job: &Job,
) -> Result<bool> {
    let row_count = sampler.row_count();
    validate_row_count(matrix, row_count)?;
    let checked_trees = model
        .trees()
        .iter()
        .take(CHECKED_TREE_COUNT)
        .filter(|tree| !tree.header().splits_missing_fractionally);
    let is_consistent = job.map(checked_trees, |tree| {
        let single_tree_model = Model::new(vec![tree.clone()], Aggregation::Mean)?;
        let mut leaves = try_zeroed(row_count)?;
        predict_leaves(&single_tree_model, matrix, &mut leaves, job)?;
        let draw_counts = sampler.draw_counts(tree.header().key, job)?;
        let mut in_bag_counts = try_zeroed::<u32>(tree.node_count())?;
        for (leaf, draw_count) in leaves.into_iter().zip(draw_counts) {
            in_bag_counts[leaf as usize] += u32::from(draw_count > 0);
        }
        Ok(tree.preorder().all(|node| {
            node.stored.is_none_or(|(record, _)| in_bag_counts[node.index] <= record.row_count)
        }))
    })?;
    Ok(!is_consistent.contains(&false))
}
