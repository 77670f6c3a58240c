//! Harrell's concordance index, in O(n log n) time.
//!
//! An event is *comparable* with each row that has a greater outcome code, and the pair is
//! *concordant* if the event has the higher risk score. Equal scores count as half. The weight of a
//! pair is the product of its rows' weights.

use crate::data::{SurvivalTargets, is_event};
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_from_iter, try_zeroed};
use crate::parallel::Job;
use crate::weights::validate_weights;

/// Rows between two cancellation checks. They take a few milliseconds.
const ROWS_PER_CHECK: usize = 1 << 16;

/// Returns the concordance of `risk_scores`, or `None` if no pair of rows is comparable.
pub fn compute_concordance(
    targets: &SurvivalTargets,
    weights: &[f64],
    risk_scores: &[f64],
    job: &Job,
) -> Result<Option<f64>> {
    let row_count = targets.codes.len();
    validate_weights(weights, row_count)?;
    ensure!(
        risk_scores.len() == row_count && !risk_scores.iter().any(|score| score.is_nan()),
        "expected a risk score that is not NaN for each of {row_count} rows"
    );
    let scale = RiskScale::new(risk_scores.iter().copied())?;
    let outcomes = SortedOutcomes::new(targets, weights, 0..row_count as u32)?;
    let ranks = outcomes.rows.iter().map(|row| scale.find_rank(risk_scores[row.index as usize]));
    outcomes.compute_concordance(&try_collect(ranks)?, &scale, job)
}

/// The distinct risk scores, ascending.
pub(super) struct RiskScale(Vec<f64>);

impl RiskScale {
    pub fn new(risk_scores: impl IntoIterator<Item = f64>) -> Result<RiskScale> {
        let mut scores = try_from_iter(risk_scores)?;
        scores.sort_unstable_by(f64::total_cmp);
        scores.dedup();
        Ok(RiskScale(scores))
    }

    /// The index of `risk_score`, which must be one of the scores.
    #[inline]
    pub fn find_rank(&self, risk_score: f64) -> u32 {
        self.0.partition_point(|&score| score < risk_score) as u32
    }
}

pub(super) struct OutcomeRow {
    code: u32,
    /// The row's position in the list that was sorted.
    pub index: u32,
    weight: f64,
}

/// Rows by descending outcome code, for evaluating any number of predictions.
pub(super) struct SortedOutcomes {
    pub rows: Vec<OutcomeRow>,
}

impl SortedOutcomes {
    /// Sorts `rows`, which are indices into `targets` and `weights`.
    pub fn new(
        targets: &SurvivalTargets,
        weights: &[f64],
        rows: impl Iterator<Item = u32>,
    ) -> Result<SortedOutcomes> {
        let mut rows = try_from_iter(rows.zip(0..).map(|(row, index)| OutcomeRow {
            code: targets.codes[row as usize],
            index,
            weight: weights[row as usize],
        }))?;
        // Products of two weights must not overflow or underflow.
        let max_weight = rows.iter().map(|row| row.weight).fold(0.0, f64::max);
        rows.iter_mut().for_each(|row| row.weight /= max_weight);
        rows.sort_unstable_by_key(|row| (!row.code, row.index));
        Ok(SortedOutcomes { rows })
    }

    /// `ranks` has the rank in `scale` of each of `self.rows`.
    pub fn compute_concordance(
        &self,
        ranks: &[u32],
        scale: &RiskScale,
        job: &Job,
    ) -> Result<Option<f64>> {
        let mut later_rows = RankWeights::new(scale.0.len())?;
        let mut inserted_count = 0;
        let mut concordant_weight = 0.0;
        let mut comparable_weight = 0.0;
        for (position, (row, &rank)) in self.rows.iter().zip(ranks).enumerate() {
            if position % ROWS_PER_CHECK == 0 {
                job.check_cancelled()?;
            }
            while self.rows[inserted_count].code > row.code {
                later_rows.insert(ranks[inserted_count], self.rows[inserted_count].weight);
                inserted_count += 1;
            }
            if is_event(row.code) {
                concordant_weight += row.weight * later_rows.sum_below(rank);
                comparable_weight += row.weight * later_rows.total;
            }
        }
        Ok((comparable_weight > 0.0).then(|| (concordant_weight / comparable_weight).min(1.0)))
    }
}

/// The weight at each rank, with a Fenwick tree for its prefix sums.
struct RankWeights {
    by_rank: Vec<f64>,
    partial_sums: Vec<f64>,
    total: f64,
}

impl RankWeights {
    fn new(rank_count: usize) -> Result<RankWeights> {
        let by_rank = try_zeroed(rank_count)?;
        Ok(RankWeights { by_rank, partial_sums: try_zeroed(rank_count)?, total: 0.0 })
    }

    fn insert(&mut self, rank: u32, weight: f64) {
        let mut index = rank as usize;
        self.total += weight;
        self.by_rank[index] += weight;
        while let Some(partial_sum) = self.partial_sums.get_mut(index) {
            *partial_sum += weight;
            index |= index + 1;
        }
    }

    /// The weight at lower ranks, plus half of the weight at `rank`.
    fn sum_below(&self, rank: u32) -> f64 {
        let mut end = rank as usize;
        let mut sum = 0.5 * self.by_rank[end];
        while end > 0 {
            sum += self.partial_sums[end - 1];
            end &= end - 1;
        }
        sum
    }
}
