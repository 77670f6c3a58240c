//! A row's curve is the mean, over the trees, of the Kaplan-Meier or Nelson-Aalen estimate from the
//! in-bag rows of its leaf.

use super::samples::TreeSamples;
use crate::data::{RiskTable, SurvivalTargets, get_time_index};
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_push, try_reserve, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::simd::prefetch;
use crate::weights::validate_weights;

/// The number of rows in one parallel task.
const ROWS_PER_TASK: usize = 64;

/// Four prefetches, one per cache line, cover the curve of a typical leaf.
const PREFETCHED_LINE_COUNT: usize = 4;
const STEPS_PER_CACHE_LINE: usize = 64 / size_of::<CurveStep>();

/// The function of time that is estimated.
#[derive(Clone, Copy, PartialEq)]
pub enum CurveKind {
    /// The probability of no event up to and including a time.
    Survival,
    /// The sum of the hazards up to and including a time.
    CumulativeHazard,
}

/// A change of a leaf's curve, which applies from one of the requested times on.
#[derive(Clone, Copy)]
struct CurveStep {
    time_index: u32,
    increment: f64,
}

/// The curves of the leaves that one batch of rows reaches in one tree.
struct LeafCurves {
    /// By node, the start and end of its curve in `steps`.
    ranges: Vec<[u32; 2]>,
    steps: Vec<CurveStep>,
}

/// The requested curves.
struct CurveRequest<'a> {
    kind: CurveKind,
    /// For each event time up to the last requested time, the first requested time at or after it.
    time_indices: &'a [u32],
}

/// The training outcomes in each leaf of a forest.
pub struct LeafOutcomes {
    event_times: Vec<f64>,
    /// The outcome codes, ascending. An index into them is a *rank*.
    codes: Vec<u32>,
    /// The weight of each rank. The largest is 1.
    weights: Vec<f64>,
    trees: Vec<TreeSamples>,
}

impl LeafOutcomes {
    /// `samples` has shape (trees, rows, bytes). It is a result of [`super::encode_samples`].
    pub fn new(
        model: &Model,
        samples: &[u8],
        targets: SurvivalTargets,
        weights: &[f64],
        job: &Job,
    ) -> Result<LeafOutcomes> {
        let SurvivalTargets { codes, event_times, .. } = targets;
        let row_count = codes.len();
        validate_weights(weights, row_count)?;
        let code_count = row_count * model.trees().len();
        let width = samples.len() / code_count.max(1);
        ensure!(
            (1..=size_of::<u64>()).contains(&width) && samples.len() == width * code_count,
            "the stored samples have {} bytes, expected 1 to 8 for each of {row_count} rows and {} trees",
            samples.len(),
            model.trees().len()
        );
        let max_weight = weights.iter().copied().fold(0.0, f64::max);
        let mut row_by_rank = try_collect(0..row_count as u32)?;
        row_by_rank.retain(|&row| weights[row as usize] / max_weight > 0.0);
        row_by_rank.sort_unstable_by_key(|&row| (codes[row as usize], row));
        let trees = job.map(
            model.trees().iter().zip(samples.chunks(row_count * width)),
            |(tree, samples)| TreeSamples::decode_samples(tree, samples, width, &row_by_rank),
        )?;
        let codes = try_collect(row_by_rank.iter().map(|&row| codes[row as usize]))?;
        let weights =
            try_collect(row_by_rank.iter().map(|&row| weights[row as usize] / max_weight))?;
        Ok(LeafOutcomes { event_times, codes, weights, trees })
    }

    /// Fills `output`, of shape (rows, times), which must be zeroed. `leaves` has shape
    /// (rows, trees), and `times` is ascending.
    pub fn predict_curves(
        &self,
        leaves: &[i64],
        times: &[f64],
        kind: CurveKind,
        output: &mut [f64],
        job: &Job,
    ) -> Result<()> {
        let tree_count = self.trees.len();
        ensure!(
            times.is_sorted() && (1..=u32::MAX as usize).contains(&times.len()),
            "times must be ascending, with at least 1 and fewer than 2^32 entries"
        );
        ensure!(
            leaves.len().is_multiple_of(tree_count)
                && output.len() == leaves.len() / tree_count * times.len(),
            "the output must have one entry per row and time"
        );
        let mut time_indices = Vec::new();
        for (&time, time_index) in times.iter().zip(0..) {
            while self.event_times.get(time_indices.len()).is_some_and(|&event| event <= time) {
                try_push(&mut time_indices, time_index)?;
            }
        }
        let request = CurveRequest { kind, time_indices: &time_indices };
        let curves = job.map(self.trees.iter().enumerate(), |(tree_index, tree)| {
            let tree_leaves = leaves.iter().skip(tree_index).step_by(tree_count).copied();
            self.compute_leaf_curves(tree, tree_leaves, &request, job)
        })?;
        let batches = leaves
            .chunks(ROWS_PER_TASK * tree_count)
            .zip(output.chunks_mut(ROWS_PER_TASK * times.len()));
        job.map_with(batches, Vec::new, |row_steps, (leaves, output)| {
            try_reserve(row_steps, tree_count)?;
            for (leaves, curve) in leaves.chunks(tree_count).zip(output.chunks_mut(times.len())) {
                job.check_cancelled()?;
                // Finding all leaves first lets their cache misses overlap.
                row_steps.extend(curves.iter().zip(leaves).map(|(tree, &leaf)| {
                    let [start, end] = tree.ranges[leaf as usize];
                    let steps = &tree.steps[start as usize..end as usize];
                    steps
                        .iter()
                        .step_by(STEPS_PER_CACHE_LINE)
                        .take(PREFETCHED_LINE_COUNT)
                        .for_each(prefetch);
                    steps
                }));
                for steps in row_steps.drain(..) {
                    steps.iter().for_each(|step| curve[step.time_index as usize] += step.increment);
                }
                accumulate_curve(curve, tree_count, kind);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Computes the curve of each of `leaves` once. It has at most one step per requested time.
    fn compute_leaf_curves(
        &self,
        tree: &TreeSamples,
        leaves: impl Iterator<Item = i64>,
        request: &CurveRequest,
        job: &Job,
    ) -> Result<LeafCurves> {
        let mut is_reached = try_zeroed::<bool>(tree.index.node_count())?;
        for leaf in leaves {
            ensure!((leaf as usize) < is_reached.len(), "the leaf index {leaf} is out of range");
            is_reached[leaf as usize] = true;
        }
        let mut curves = LeafCurves { ranges: try_zeroed(is_reached.len())?, steps: Vec::new() };
        let mut risk_table = RiskTable::default();
        let mut codes = Vec::new();
        for leaf in (0..is_reached.len()).filter(|&leaf| is_reached[leaf]) {
            job.check_cancelled()?;
            let ranks = tree.index.get_ranks(leaf);
            let draw_counts = &tree.draw_counts[tree.index.get_range(leaf)];
            codes.clear();
            try_reserve(&mut codes, ranks.len())?;
            codes.extend(ranks.iter().map(|&rank| self.codes[rank as usize]));
            risk_table.reserve(ranks.len())?;
            risk_table.load_rows(&codes, |index| {
                f64::from(draw_counts[index]) * self.weights[ranks[index] as usize]
            });
            let start = curves.steps.len();
            request.append_steps(&risk_table, &mut curves.steps)?;
            curves.ranges[leaf] = [start as u32, curves.steps.len() as u32];
        }
        Ok(curves)
    }
}

impl CurveRequest<'_> {
    /// Appends the increments of one leaf's cumulative hazard, or of its event probability.
    fn append_steps(&self, risk_table: &RiskTable<f64>, steps: &mut Vec<CurveStep>) -> Result<()> {
        let start = steps.len();
        let mut survival = 1.0;
        for risk_set in risk_table.risk_sets().iter().rev() {
            let Some(&time_index) = self.time_indices.get(get_time_index(risk_set.code)) else {
                break;
            };
            let mut increment = risk_set.compute_hazard();
            if self.kind == CurveKind::Survival {
                increment *= survival;
                survival -= increment;
            }
            match steps[start..].last_mut() {
                Some(step) if step.time_index == time_index => step.increment += increment,
                _ => try_push(steps, CurveStep { time_index, increment })?,
            }
        }
        Ok(())
    }
}

/// Converts the increments of all trees to their mean curve.
fn accumulate_curve(curve: &mut [f64], tree_count: usize, kind: CurveKind) {
    let mut sum = 0.0;
    for value in curve {
        sum += *value;
        let mean = sum / tree_count as f64;
        *value = if kind == CurveKind::Survival { (1.0 - mean).max(0.0) } else { mean };
    }
}
