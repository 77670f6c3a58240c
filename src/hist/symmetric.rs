//! Symmetric (oblivious) tree growth: all nodes of a level split on the same feature and threshold.
//!
//! A shared split is chosen on all rows, so it overfits less than a split per node. Two cases depart
//! from strict symmetry: a node stays whole if a child would be too small, and each node selects its
//! own subset of a categorical feature.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::best_first::{GrowerState, ROOT};
use super::binning::BinEdges;
use super::category_sorter::CategorySorter;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_sampling::sample_allowed_features;
use super::gradient_sum::GradientSum;
use super::leaves::GrowerNode;
use super::params::SymmetricGrowth;
use super::split_params::SplitParams;
use super::splitter::SplitInfo;
use crate::error::Result;
use crate::memory::{try_filled, try_resize};
use crate::parallel::TaskScheduler;
use crate::rng::Rng;
use crate::simd::{SIMD_PADDING, load, store, to_float};
use crate::tree::Bounds;

/// A leaf that can be split, with the cache slot of its histogram.
#[derive(Clone, Copy)]
struct OpenLeaf {
    node: usize,
    slot: usize,
}

/// The condition that all leaves of a level share.
#[derive(Clone, Copy, Default)]
struct LevelSplit {
    /// The square root of the summed gain, plus noise.
    score: f64,
    feature: usize,
    group_index: usize,
    index_in_group: usize,
    /// Unused for a categorical feature.
    candidate_index: usize,
}

/// Scratch space for the search of one tree.
struct SearchBuffers {
    /// The summed gain of each candidate of one feature.
    gains: Vec<f64>,
    /// All false between two searches of a categorical feature.
    allowed_features: Vec<bool>,
    sorter: CategorySorter,
}

impl GrowerState<'_> {
    /// Returns the nodes of a tree of up to `max_depth` levels, whose values are within `bounds`.
    pub(super) fn grow_symmetric(
        mut self,
        growth: SymmetricGrowth,
        bounds: Bounds,
        scheduler: &TaskScheduler,
    ) -> Result<Vec<GrowerNode>> {
        let mut leaves = Vec::new();
        if self.add_root(bounds) {
            leaves.push(OpenLeaf { node: ROOT, slot: self.rebuild_histogram(ROOT, scheduler)? });
        }
        let buffers = &mut SearchBuffers {
            gains: Vec::new(),
            allowed_features: try_filled(false, self.context.feature_count)?,
            sorter: CategorySorter::default(),
        };
        for depth in 0..self.context.params.max_depth {
            let Some(level) = self.find_level_split(&leaves, depth, growth, buffers)? else {
                continue;
            };
            for leaf in std::mem::take(&mut leaves) {
                let Some(split) = self.create_leaf_split(leaf, &level, buffers)? else {
                    leaves.push(leaf);
                    continue;
                };
                let children =
                    self.partition_leaf(leaf.node, &split, leaf.slot, Some(depth + 1), scheduler)?;
                if !children.is_splittable.contains(&true) {
                    continue;
                }
                let (smaller_slot, _) = self.run_feature_shards(
                    children.nodes[0],
                    Some(leaf.slot),
                    [None, None],
                    scheduler,
                )?;
                for (index, slot) in [smaller_slot, leaf.slot].into_iter().enumerate() {
                    let child = OpenLeaf { node: children.nodes[index], slot };
                    leaves.extend(children.is_splittable[index].then_some(child));
                }
            }
        }
        Ok(self.nodes)
    }

    /// Returns the condition with the highest score, among those with a positive gain.
    fn find_level_split(
        &self,
        leaves: &[OpenLeaf],
        depth: usize,
        growth: SymmetricGrowth,
        buffers: &mut SearchBuffers,
    ) -> Result<Option<LevelSplit>> {
        let context = self.context;
        let key = self.key.child(depth as u64);
        let is_allowed = sample_allowed_features(&context.params, &context.feature_kinds, &[], key);
        let noise_width = growth.score_noise * self.split_params.noise_gain.sqrt();
        let mut best: Option<LevelSplit> = None;
        for (group_index, group) in context.feature_groups.iter().enumerate() {
            for (index_in_group, grouped) in group.features.iter().enumerate() {
                let feature = grouped.feature;
                if is_allowed.get(feature) == Some(&false) {
                    continue;
                }
                let mut level =
                    LevelSplit { feature, group_index, index_in_group, ..LevelSplit::default() };
                self.sum_gains(leaves, &level, buffers)?;
                // The groups depend on the thread count, so each feature has its own stream.
                let mut rng = key.child(feature as u64).to_rng();
                if !select_candidate(&buffers.gains, noise_width, &mut rng, &mut level) {
                    continue;
                }
                if best.is_none_or(|best| {
                    level.score > best.score || level.score == best.score && feature < best.feature
                }) {
                    best = Some(level);
                }
            }
        }
        Ok(best)
    }

    /// Fills `buffers.gains` for the feature of `level`. A categorical feature has one candidate.
    fn sum_gains(
        &self,
        leaves: &[OpenLeaf],
        level: &LevelSplit,
        buffers: &mut SearchBuffers,
    ) -> Result<()> {
        let feature =
            &self.context.feature_groups[level.group_index].features[level.index_in_group];
        buffers.gains.clear();
        if let BinEdges::Categorical { .. } = feature.edges {
            let mut gain = 0.0;
            for &leaf in leaves {
                gain += self.find_category_split(leaf, level, buffers)?.penalized_gain;
            }
            buffers.gains.push(gain);
            return Ok(());
        }
        let candidate_count = feature.sum_range.len();
        try_resize(&mut buffers.gains, candidate_count + SIMD_PADDING, 0.0)?;
        for leaf in leaves {
            let request = GainRequest {
                params: self.split_params,
                total: self.nodes[leaf.node].total,
                left_sums: self.shards.cached_histogram(leaf.slot, level.group_index),
                start: feature.sum_range.start,
                candidate_count,
            };
            dispatch!(self.context.simd_level, simd => add_gains(simd, request, &mut buffers.gains));
        }
        buffers.gains.truncate(candidate_count);
        Ok(())
    }

    /// Returns the best split of `leaf` on the categorical feature of `level`.
    fn find_category_split(
        &self,
        leaf: OpenLeaf,
        level: &LevelSplit,
        SearchBuffers { allowed_features, sorter, .. }: &mut SearchBuffers,
    ) -> Result<SplitInfo> {
        let group = &self.context.feature_groups[level.group_index];
        let histogram = self.shards.cached_histogram(leaf.slot, level.group_index);
        let mut split = SplitInfo::default();
        allowed_features[level.feature] = true;
        let splitter = self.create_splitter(leaf.node, allowed_features);
        dispatch!(self.context.simd_level, simd => {
            splitter.find_best_split(simd, level.group_index, group, histogram, sorter, &mut split)
        })?;
        allowed_features[level.feature] = false;
        Ok(split)
    }

    /// Returns the split that `level` makes of `leaf`, if it is valid.
    fn create_leaf_split(
        &self,
        leaf: OpenLeaf,
        level: &LevelSplit,
        buffers: &mut SearchBuffers,
    ) -> Result<Option<SplitInfo>> {
        let LevelSplit { feature, group_index, index_in_group, candidate_index, .. } = *level;
        let grouped = &self.context.feature_groups[group_index].features[index_in_group];
        if let BinEdges::Categorical { .. } = grouped.edges {
            let split = self.find_category_split(leaf, level, buffers)?;
            return Ok((split.penalized_gain > 0.0).then_some(split));
        }
        let histogram = self.shards.cached_histogram(leaf.slot, group_index);
        let left_sum = histogram.get(grouped.sum_range.start + candidate_index);
        let SplitParams { count_bits, min_samples_leaf, min_hessian, .. } = *self.split_params;
        let is_valid = [left_sum, self.nodes[leaf.node].total - left_sum].iter().all(|&child| {
            count_bits.row_count(child) >= min_samples_leaf
                && count_bits.hessian(child) >= min_hessian
        });
        Ok(is_valid.then_some(SplitInfo {
            penalized_gain: 0.0,
            feature,
            group_index,
            index_in_group,
            candidate_index,
            left_sum,
        }))
    }
}

/// Stores the candidate with the highest score in `level`. Returns whether any has a positive gain.
fn select_candidate(
    gains: &[f64],
    noise_width: f64,
    rng: &mut Rng,
    level: &mut LevelSplit,
) -> bool {
    let mut min_gain = 0.0;
    for (index, &gain) in gains.iter().enumerate() {
        // Most candidates cannot win with any noise, and need no draw.
        if gain > min_gain {
            let score = gain.sqrt() + noise_width * rng.next_f64();
            if score > level.score {
                level.score = score;
                level.candidate_index = index;
                let min_root = (score - noise_width).max(0.0);
                min_gain = min_root * min_root;
            }
        }
    }
    level.score > 0.0
}

/// The candidate splits of one numeric feature in one leaf.
#[derive(Clone, Copy)]
struct GainRequest<'a> {
    params: &'a SplitParams<'a>,
    total: GradientSum,
    left_sums: &'a CumulativeHistogram,
    /// The index of the first candidate in `left_sums`.
    start: usize,
    candidate_count: usize,
}

/// Adds the gain of each valid candidate to `gains`, which must be padded.
#[simd]
fn add_gains<S: Simd>(simd: S, request: GainRequest, gains: &mut [f64]) {
    let GainRequest { params, total, left_sums, start, candidate_count } = request;
    let SplitParams { count_bits, min_samples_leaf, min_hessian, l2_regularization, .. } = *params;
    let splat = |value: f64| S::f64s::splat(simd, value);
    let (gradient, hessian) = count_bits.gradient_and_hessian(total);
    let parent_score = gradient * gradient / (hessian + l2_regularization);
    let max_left_count = count_bits.row_count(total) as i64 - min_samples_leaf as i64;
    for offset in (0..candidate_count).step_by(S::f64s::LEN) {
        let packed: S::i64s = load(simd, &left_sums.packed_hessians, start + offset);
        let left_count = packed & ((1 << count_bits.0) - 1);
        let left_gradient = to_float::<S>(load(simd, &left_sums.gradients, start + offset));
        let left_hessian = to_float::<S>(packed >> count_bits.0);
        let right_gradient = splat(gradient) - left_gradient;
        let right_hessian = splat(hessian) - left_hessian;
        let is_valid = left_count.simd_ge(min_samples_leaf as i64)
            & left_count.simd_le(max_left_count)
            & left_hessian.min(right_hessian).simd_ge(min_hessian);
        let left_hessian = left_hessian + l2_regularization;
        let right_hessian = right_hessian + l2_regularization;
        let left_term = left_gradient * left_gradient * right_hessian;
        let right_term = right_gradient * right_gradient * left_hessian;
        let gain = (left_term + right_term) / (left_hessian * right_hessian) - parent_score;
        let sum: S::f64s = load(simd, gains, offset);
        store(sum + is_valid.select(gain, splat(0.0)), gains, offset);
    }
}
