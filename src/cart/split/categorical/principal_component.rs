//! The first principal component of the categories' mean targets (Coppersmith et al. 1999), for
//! multiple outputs or classes. It is computed by power iteration.

use crate::cart::node_stats::{CLASS_BITS, ChannelLayout, NodeStats};
use crate::cart::rank_view::RankView;
use crate::rng::RngKey;

/// An approximate direction suffices, because the threshold along it is then searched exactly.
const POWER_ITERATION_COUNT: usize = 2;

/// A category's weight, and the weighted sum of its targets projected onto the direction.
#[derive(Clone, Copy, Default)]
struct ProjectedSum {
    weight: f64,
    sum: f64,
}

/// The weighted sum of one axis of the targets, over some rows of the category with `rank`.
#[derive(Clone, Copy)]
struct ComponentSum {
    rank: u32,
    axis: u32,
    sum: f64,
}

#[derive(Default)]
pub(super) struct PrincipalComponent {
    /// The classes or outputs along which the node's targets can differ.
    axes: Vec<usize>,
    /// Indexed by class or output.
    direction: Vec<f64>,
    /// The terms of the category sums. Each iteration reads these instead of the rows.
    components: Vec<ComponentSum>,
    /// Indexed by rank and axis while `components` are merged, and later by row.
    scratch: Vec<f64>,
    /// Indexed by rank.
    category_sums: Vec<ProjectedSum>,
}

/// Calls `visit` with the row, the axis and the value of each component of the rows' targets.
#[inline(always)]
fn for_each_target_component(stats: &NodeStats, mut visit: impl FnMut(usize, usize, f64)) {
    for output in 0..stats.output_count {
        if stats.layout == ChannelLayout::Classes {
            let labels = stats.labels(output).iter().enumerate();
            labels.for_each(|(row, &class)| visit(row, class as usize, 1.0));
        } else {
            let origin = stats.origins[output];
            let scale = 1.0 / stats.max_deviation.max(1e-280);
            let targets = stats.get_winsorized_targets(output).iter().enumerate();
            targets.for_each(|(row, y)| visit(row, output, (y - origin) * scale));
        }
    }
}

impl PrincipalComponent {
    /// Appends the projected mean of each of `present_ranks`, the distinct values of `ranks`.
    /// Returns the fraction of the target variance that lies along the direction. `class_sums`
    /// may hold the sums of one output's classes, indexed by channel and position in `present_ranks`.
    pub fn compute_category_means(
        &mut self,
        stats: &NodeStats,
        ranks: RankView,
        present_ranks: &[u32],
        rank_count: usize,
        class_sums: Option<&[i64]>,
        means: &mut Vec<f64>,
    ) -> f64 {
        self.category_sums
            .resize(rank_count.max(self.category_sums.len()), ProjectedSum::default());
        self.initialize_direction(stats);
        present_ranks.iter().for_each(|&rank| self.category_sums[rank as usize].weight = 0.0);
        if let Some(class_sums) = class_sums {
            self.unpack_class_sums(stats, present_ranks, class_sums);
        } else {
            self.sum_category_weights(stats, ranks);
            self.collect_components(stats, ranks, rank_count);
        }
        self.project_categories(present_ranks);
        let iteration_count = if present_ranks.len() > 2 { POWER_ITERATION_COUNT } else { 0 };
        for _ in 0..iteration_count {
            self.run_power_iteration(stats, present_ranks);
            self.project_categories(present_ranks);
        }
        let category_sums = present_ranks.iter().map(|&rank| self.category_sums[rank as usize]);
        means.extend(category_sums.map(|category| category.sum / category.weight));
        if iteration_count > 0 { self.compute_explained_variance_ratio(stats) } else { 1.0 }
    }

    fn initialize_direction(&mut self, stats: &NodeStats) {
        self.direction.resize(stats.totals.len(), 0.0);
        self.axes.clear();
        let mut largest_class = (0, 0);
        let is_classification = stats.layout == ChannelLayout::Classes;
        if is_classification {
            stats.for_each_class(&stats.totals, |class, weight| {
                self.axes.extend((weight > 0).then_some(class as usize));
                largest_class = largest_class.max((weight, class as usize));
            });
        } else {
            self.axes.extend(0..stats.output_count);
        }
        for &axis in &self.axes {
            let jitter = 0.5 * RngKey(axis as u64).to_rng().next_f64();
            self.direction[axis] = if is_classification { jitter } else { 0.5 + jitter };
        }
        if is_classification {
            self.direction[largest_class.1] = 1.0;
        }
    }

    /// Fills `components` with one per category and class, and sums the categories' weights.
    fn unpack_class_sums(&mut self, stats: &NodeStats, present_ranks: &[u32], class_sums: &[i64]) {
        let mask = if stats.class_shift > 0 { (1 << CLASS_BITS) - 1 } else { -1 };
        self.components.clear();
        for &class in &self.axes {
            let channel = class as u32 >> stats.class_shift;
            let channel_index = stats.channels.partition_point(|&other| other < channel);
            let shift = (class as u32 - (channel << stats.class_shift)) * CLASS_BITS;
            let sums = &class_sums[channel_index * present_ranks.len()..];
            self.components.extend(present_ranks.iter().zip(sums).map(|(&rank, packed_sum)| {
                let sum = (packed_sum >> shift & mask) as f64;
                self.category_sums[rank as usize].weight += sum;
                ComponentSum { rank, axis: class as u32, sum }
            }));
        }
    }

    fn sum_category_weights(&mut self, stats: &NodeStats, ranks: RankView) {
        let category_sums = &mut self.category_sums[..];
        for (rank, &weight) in ranks.iter().zip(stats.weights.iter()) {
            category_sums[rank as usize].weight += weight as f64;
        }
    }

    /// Fills `components` with one per row and output, or per category and axis if those are fewer.
    fn collect_components(&mut self, stats: &NodeStats, ranks: RankView, rank_count: usize) {
        let weights = &stats.weights[..stats.row_count];
        let axis_count = self.direction.len();
        self.components.clear();
        if rank_count * axis_count > stats.row_count * stats.output_count {
            for_each_target_component(stats, |row, axis, value| {
                let sum = weights[row] as f64 * value;
                self.components.push(ComponentSum { rank: ranks.get(row), axis: axis as u32, sum });
            });
            return;
        }
        self.scratch.clear();
        self.scratch.resize(rank_count * axis_count, 0.0);
        let table = &mut self.scratch[..];
        for_each_target_component(stats, |row, axis, value| {
            table[ranks.get(row) as usize * axis_count + axis] += weights[row] as f64 * value;
        });
        for (sums, rank) in table.chunks_exact(axis_count).zip(0..) {
            let create_component =
                |&axis: &usize| ComponentSum { rank, axis: axis as u32, sum: sums[axis] };
            self.components.extend(
                self.axes.iter().map(create_component).filter(|component| component.sum != 0.0),
            );
        }
    }

    /// Projects the sum of each category onto the direction.
    #[inline(always)]
    fn project_categories(&mut self, present_ranks: &[u32]) {
        let category_sums = &mut self.category_sums[..];
        present_ranks.iter().for_each(|&rank| category_sums[rank as usize].sum = 0.0);
        for component in &self.components {
            category_sums[component.rank as usize].sum +=
                component.sum * self.direction[component.axis as usize];
        }
    }

    /// Multiplies the direction by the covariance matrix of the category means, and normalizes it.
    fn run_power_iteration(&mut self, stats: &NodeStats, present_ranks: &[u32]) {
        let category_sums = &mut self.category_sums[..];
        let total: f64 = present_ranks.iter().map(|&rank| category_sums[rank as usize].sum).sum();
        let mean = total / stats.total_weight as f64;
        for &rank in present_ranks {
            let category = &mut category_sums[rank as usize];
            category.sum = category.sum / category.weight - mean;
        }
        let axes = self.axes.iter().copied();
        let direction = &mut self.direction[..];
        axes.clone().for_each(|axis| direction[axis] = 0.0);
        for component in &self.components {
            direction[component.axis as usize] +=
                component.sum * category_sums[component.rank as usize].sum;
        }
        let norm = axes.clone().map(|axis| direction[axis].powi(2)).sum::<f64>().sqrt();
        // If all categories have equal projected means, the result is only rounding error.
        let scale = if norm > 1e-12 * stats.total_weight as f64 { 1.0 / norm } else { 0.0 };
        axes.for_each(|axis| direction[axis] *= scale);
    }

    fn compute_explained_variance_ratio(&mut self, stats: &NodeStats) -> f64 {
        let mut projected_sum = 0.0;
        let mut projected_squares = 0.0;
        let mut add_projection = |weight: f64, projection: f64| {
            projected_sum += weight * projection;
            projected_squares += weight * projection * projection;
        };
        let total_weight = stats.total_weight as f64;
        let mut square_sum = 0.0;
        let mut squared_sums = 0.0;
        if stats.layout == ChannelLayout::Classes && stats.output_count == 1 {
            // All rows of a class have the same projection.
            square_sum = total_weight;
            stats.for_each_class(&stats.totals, |class, weight| {
                if weight > 0 {
                    add_projection(weight as f64, self.direction[class as usize]);
                    squared_sums += (weight as f64).powi(2);
                }
            });
        } else {
            let weights = &stats.weights[..stats.row_count];
            self.scratch.clear();
            self.scratch.resize(stats.row_count, 0.0);
            for_each_target_component(stats, |row, axis, value| {
                self.scratch[row] += self.direction[axis] * value;
                square_sum += weights[row] as f64 * value * value;
            });
            for (&weight, &projection) in weights.iter().zip(&self.scratch) {
                add_projection(weight as f64, projection);
            }
            let axis_sums = &mut self.direction;
            self.axes.iter().for_each(|&axis| axis_sums[axis] = 0.0);
            for component in &self.components {
                axis_sums[component.axis as usize] += component.sum;
            }
            squared_sums = self.axes.iter().map(|&axis| axis_sums[axis].powi(2)).sum();
        }
        let projected_variance = projected_squares - projected_sum.powi(2) / total_weight;
        let total_variance = square_sum - squared_sums / total_weight;
        if projected_variance > 0.0 && projected_variance < total_variance {
            projected_variance / total_variance
        } else {
            1.0
        }
    }
}
