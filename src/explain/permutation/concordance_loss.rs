//! The loss of a survival tree: one minus its concordance, which is not a sum over rows.

use super::loss_increases::LossIncreases;
use super::permuted_paths::PermutedPaths;
use super::row_router::RowRouter;
use super::shuffled_rows::ShuffledRows;
use crate::data::SurvivalTargets;
use crate::error::{Result, ensure};
use crate::explain::concordance::{RiskScale, SortedOutcomes};
use crate::memory::{try_from_iter, try_push, try_zeroed};
use crate::parallel::Job;
use crate::tree::{LeafValue, Tree};

/// The rank of a row's risk score while one feature group is permuted.
struct PermutedRank {
    group: u32,
    /// The row's index in [`SortedOutcomes::rows`].
    position: u32,
    rank: u32,
}

/// The inputs that all trees share.
pub(super) struct ConcordanceLoss<'a> {
    pub targets: &'a SurvivalTargets,
    pub weights: &'a [f64],
    pub repeat_count: usize,
    pub job: &'a Job,
}

impl ConcordanceLoss<'_> {
    /// Adds the decreases in the concordance of `tree` to `increases`. Returns false if no pair of
    /// its out-of-bag rows is comparable.
    pub fn accumulate_increases(
        &self,
        tree: &Tree,
        mut paths: PermutedPaths<impl RowRouter>,
        shuffled_rows: &ShuffledRows,
        increases: &mut LossIncreases,
    ) -> Result<bool> {
        ensure!(
            !tree.header().splits_missing_fractionally,
            "a survival tree cannot divide a row between both children"
        );
        let leaves = (0..tree.node_count()).filter(|&node| tree.left_child(node).is_none());
        let scale = RiskScale::new(leaves.map(|leaf| get_risk_score(tree.leaf_value(leaf))))?;
        let find_rank = |value: LeafValue| scale.find_rank(get_risk_score(value));
        let mut batches = try_from_iter(shuffled_rows.batches())?;
        let rows = batches.iter().flat_map(|(batch, _)| batch.iter().copied());
        let outcomes = SortedOutcomes::new(self.targets, self.weights, rows)?;
        let mut positions = try_zeroed::<u32>(outcomes.rows.len())?;
        for (row, position) in outcomes.rows.iter().zip(0..) {
            positions[row.index as usize] = position;
        }
        let mut ranks = try_zeroed::<u32>(positions.len())?;
        let mut permuted_ranks = Vec::new();
        for repeat in 0..self.repeat_count {
            permuted_ranks.clear();
            let mut positions = &positions[..];
            for (batch, shifts) in &mut batches {
                self.job.check_cancelled()?;
                for (&leaf, &position) in paths.start_batch(batch).iter().zip(positions) {
                    ranks[position as usize] = find_rank(tree.leaf_value(leaf as usize));
                }
                let shift = shifts.next().expect("a batch has infinitely many shifts");
                for result in paths.traverse_with_shift(shift) {
                    let permuted_rank = PermutedRank {
                        group: result.group,
                        position: positions[result.row_index as usize],
                        rank: find_rank(tree.values().get(result.value_index)),
                    };
                    try_push(&mut permuted_ranks, permuted_rank)?;
                }
                positions = &positions[batch.len()..];
            }
            let Some(original) = outcomes.compute_concordance(&ranks, &scale, self.job)? else {
                return Ok(false);
            };
            permuted_ranks.sort_unstable_by_key(|permuted_rank| permuted_rank.group);
            for changes in permuted_ranks.chunk_by_mut(|first, second| first.group == second.group)
            {
                swap_ranks(changes, &mut ranks);
                let permuted = outcomes.compute_concordance(&ranks, &scale, self.job)?;
                swap_ranks(changes, &mut ranks);
                let decrease = original - permuted.unwrap_or(original);
                increases.add_increase(changes[0].group, repeat, decrease);
            }
        }
        Ok(true)
    }
}

fn get_risk_score(value: LeafValue) -> f64 {
    let mut risk_score = 0.0;
    value.for_each_entry(|_, entry| risk_score = entry);
    risk_score
}

/// Applies `changes` to `ranks`. A second call reverts them.
fn swap_ranks(changes: &mut [PermutedRank], ranks: &mut [u32]) {
    for change in changes {
        std::mem::swap(&mut change.rank, &mut ranks[change.position as usize]);
    }
}
