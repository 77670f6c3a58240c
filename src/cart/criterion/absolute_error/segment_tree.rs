//! Absolute errors in a node of any size.
//!
//! Rows are inserted into a segment tree that is ordered by target. One descent finds a child's
//! median and the prefix sums up to it, so a feature takes O(n log n).
//!
//! An error is relative to that of predicting the node's median. This difference depends only on
//! the targets between the two medians, so an outlier of any size causes no cancellation.

use std::hint::select_unpredictable;

use fearless_simd::Simd;

use crate::cart::criterion::traits::ScanAccumulator;
use crate::cart::node_stats::NodeStats;
use crate::cart::row_sort::SortEntry;
use crate::error::Result;
use crate::memory::try_resize;
use crate::parallel::Job;

/// The weight of a set of rows, and the weighted sum of their distances from the origin.
#[derive(Clone, Copy, Default)]
struct WeightedSum {
    weight: f64,
    sum: f64,
}

impl WeightedSum {
    #[inline(always)]
    fn add_scaled(self, other: WeightedSum, factor: f64) -> WeightedSum {
        WeightedSum {
            weight: self.weight + factor * other.weight,
            sum: self.sum + factor * other.sum,
        }
    }
}

/// The segment trees of one output in the current node. Index 1 is the root, and the children of
/// index `i` are `2i` and `2i + 1`. All leaves have equal depth, so no loop over a path is
/// mispredicted. Index 2 covers the lower half of the targets and index 3 the upper half, each by
/// ascending distance from `origin`.
#[derive(Default)]
struct OutputSegmentTree {
    /// The unweighted median of the node's targets.
    origin: f64,
    /// For each leaf, the distance of its target from `origin`.
    distances: Vec<f64>,
    /// Each row's leaf.
    positions: Vec<u32>,
    /// The sums over the rows of both children.
    total_tree: Vec<WeightedSum>,
    /// The sums over the rows of the left child.
    left_tree: Vec<WeightedSum>,
}

#[inline(always)]
fn insert_row(tree: &mut [WeightedSum], position: u32, row_sum: WeightedSum) {
    let mut index = tree.len() / 2 + position as usize;
    for _ in 0..tree.len().ilog2() {
        tree[index] = tree[index].add_scaled(row_sum, 1.0);
        index /= 2;
    }
}

impl OutputSegmentTree {
    #[inline(always)]
    fn row_entry(&self, stats: &NodeStats, row_index: usize) -> (u32, WeightedSum) {
        let position = self.positions[row_index];
        let weight = stats.weights[row_index] as f64;
        (position, WeightedSum { weight, sum: weight * self.distances[position as usize] })
    }

    /// The median and the relative absolute error of the left and of the right side. Of several
    /// medians it takes the lowest if `use_lower_median`, and otherwise the nearest to `origin`.
    #[inline(always)]
    fn compute_medians_and_errors(&self, use_lower_median: bool) -> [(f64, f64); 2] {
        let total_tree = &self.total_tree[..];
        let left_tree = &self.left_tree[..self.total_tree.len()];
        let leaf_count = self.total_tree.len() / 2;
        let get_sum = |side: usize, index: usize| match side {
            0 => left_tree[index],
            _ => total_tree[index].add_scaled(left_tree[index], -1.0),
        };
        let totals = [get_sum(0, 1).weight, get_sum(1, 1).weight];
        // Weights are integers, so adding 1 turns a strict comparison into an inclusive one.
        let tie_break = f64::from(use_lower_median);
        let is_lower = [0, 1].map(|side| 2.0 * get_sum(side, 2).weight + tie_break > totals[side]);
        let limits = [0, 1].map(|side| totals[side] + f64::from(is_lower[side]) * tie_break);
        let mut indices = is_lower.map(|is_lower| 3 - usize::from(is_lower));
        let mut prefix_sums = [0, 1]
            .map(|side| WeightedSum { weight: get_sum(side, indices[side] ^ 1).weight, sum: 0.0 });
        for _ in 1..leaf_count.ilog2() {
            for side in 0..2 {
                let extended_sum =
                    prefix_sums[side].add_scaled(get_sum(side, 2 * indices[side]), 1.0);
                let is_before_median = 2.0 * extended_sum.weight < limits[side];
                // Selecting the bits keeps the choice from becoming a branch.
                let select_value = |a: f64, b: f64| {
                    f64::from_bits(select_unpredictable(is_before_median, a.to_bits(), b.to_bits()))
                };
                prefix_sums[side] = WeightedSum {
                    weight: select_value(extended_sum.weight, prefix_sums[side].weight),
                    sum: select_value(extended_sum.sum, prefix_sums[side].sum),
                };
                indices[side] = 2 * indices[side] + usize::from(is_before_median);
            }
        }
        [0, 1].map(|side| {
            let distance = self.distances[indices[side] - leaf_count];
            let median = self.origin + distance * (1.0 - 2.0 * f64::from(is_lower[side]));
            let excess_weight = totals[side] - 2.0 * prefix_sums[side].weight;
            (median, -2.0 * prefix_sums[side].sum - distance * excess_weight)
        })
    }
}

#[derive(Default)]
pub(super) struct SegmentTrees {
    outputs: Vec<OutputSegmentTree>,
    sort_buffer: Vec<(f64, u32)>,
    /// The number of rows in each `total_tree`.
    loaded_row_count: usize,
    use_lower_median: bool,
}

impl SegmentTrees {
    /// Sorts the node's rows by each output. The node must have at least two rows.
    pub fn load_node(
        &mut self,
        stats: &NodeStats,
        use_lower_median: bool,
        job: &Job,
    ) -> Result<()> {
        self.loaded_row_count = 0;
        self.use_lower_median = use_lower_median;
        self.outputs.resize_with(stats.output_count, OutputSegmentTree::default);
        let leaf_count = stats.row_count.next_power_of_two();
        let middle = stats.row_count / 2;
        for (index, output) in self.outputs.iter_mut().enumerate() {
            job.check_cancelled()?;
            self.sort_buffer.clear();
            self.sort_buffer.try_reserve(stats.row_count)?;
            self.sort_buffer.extend(stats.targets(index).iter().copied().zip(0..));
            self.sort_buffer.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
            output.origin = self.sort_buffer[middle].0;
            output.distances.clear();
            try_resize(&mut output.distances, leaf_count, 0.0)?;
            try_resize(&mut output.positions, stats.row_count, 0)?;
            try_resize(&mut output.total_tree, 2 * leaf_count, WeightedSum::default())?;
            try_resize(&mut output.left_tree, 2 * leaf_count, WeightedSum::default())?;
            let positions = (0..middle).rev().chain(leaf_count / 2..);
            for (&(target, row), position) in self.sort_buffer.iter().zip(positions) {
                output.positions[row as usize] = position as u32;
                output.distances[position] = (target - output.origin).abs();
            }
        }
        Ok(())
    }
}

impl ScanAccumulator for SegmentTrees {
    #[inline(always)]
    fn reset<S: Simd>(
        &mut self,
        _: S,
        stats: &NodeStats,
        entries: &[SortEntry],
        job: &Job,
    ) -> Result<()> {
        // `entries` differs between features only if rows with missing values are skipped.
        let needs_reload =
            entries.len() < stats.row_count || self.loaded_row_count < stats.row_count;
        self.loaded_row_count = entries.len();
        for output in &mut self.outputs {
            job.check_cancelled()?;
            output.left_tree.fill(WeightedSum::default());
            if needs_reload {
                output.total_tree.fill(WeightedSum::default());
                for entry in entries {
                    let (position, row_sum) = output.row_entry(stats, entry.row_index());
                    insert_row(&mut output.total_tree, position, row_sum);
                }
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn move_left<S: Simd>(&mut self, _: S, stats: &NodeStats, row_index: usize) {
        for output in &mut self.outputs {
            let (position, row_sum) = output.row_entry(stats, row_index);
            insert_row(&mut output.left_tree, position, row_sum);
        }
    }

    #[inline(always)]
    fn compute_total_error<S: Simd>(
        &self,
        _: S,
        mut visit_child_values: impl FnMut(f64, f64),
    ) -> f64 {
        let mut total_error = 0.0;
        for output in &self.outputs {
            let [(left_median, left_error), (right_median, right_error)] =
                output.compute_medians_and_errors(self.use_lower_median);
            total_error += left_error + right_error;
            visit_child_values(left_median, right_median);
        }
        total_error
    }
}
