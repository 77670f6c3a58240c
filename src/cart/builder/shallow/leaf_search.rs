//! Finds the best split of a leaf from its histogram, with the features divided among the threads.

use fearless_simd::dispatch;

use super::context::{Quantization, ShallowContext};
use super::histogram::{Histogram, RowSums};
use super::row_shards::RankRule;
use super::threshold_search::{FeatureSearch, NodeRows, Threshold};
use crate::cart::builder::split_rule::{
    CategoricalSplit, NumericSplit, build_categorical_split, build_numeric_split,
};
use crate::cart::context::{NodePath, TreeContext};
use crate::cart::feature_sampler::FeatureSampler;
use crate::cart::split::TIE_TOLERANCE;
use crate::error::Result;
use crate::parallel::TaskScheduler;
use crate::tree::Split;

/// All nodes share one scale. A split is reliable if the standard deviation that it explains is at
/// least this fraction of the tree's largest target.
const MIN_RELATIVE_DEVIATION: f64 = 1.0 / (1u64 << 24) as f64;

/// The sums over the rows of a node.
pub(super) struct NodeSums {
    pub total: RowSums,
    /// In units of [`Quantization::square_unit`]. It is 0 without categorical features.
    pub square_sum: f64,
    pub histogram: Histogram,
}

/// A leaf of an unfinished tree.
pub(super) struct Leaf {
    pub node: u32,
    pub path: NodePath,
    pub sums: NodeSums,
}

/// The best split of a leaf.
pub(super) struct LeafSplit {
    pub split: Split,
    pub rank_rule: RankRule,
    /// Without any penalty.
    pub gain: f64,
    pub left_total: RowSums,
}

pub(super) enum SearchResult {
    Split(LeafSplit),
    Leaf,
    /// No drawn feature has a clearly positive gain, although the targets differ.
    Undecided,
}

/// A drawn feature, and its best threshold so far.
struct Candidate {
    feature: usize,
    draw_index: usize,
    threshold: Option<Threshold>,
}

pub(super) struct LeafSearch<'a> {
    context: &'a ShallowContext<'a>,
    leaf: &'a Leaf,
    rows: NodeRows<'a>,
}

impl<'a> LeafSearch<'a> {
    /// `row_nodes` and `row_sums` cover all rows.
    pub fn new(
        context: &'a ShallowContext,
        leaf: &'a Leaf,
        row_nodes: &'a [u32],
        row_sums: &'a [RowSums],
    ) -> Self {
        let ShallowContext { tree, quantization, .. } = context;
        let NodeSums { total, square_sum, .. } = leaf.sums;
        let observation_count =
            if tree.has_frequency_weights { total.weight() } else { total.row_count() };
        let centered_square_sum =
            square_sum * quantization.square_unit - total.target().powi(2) / total.weight();
        let rows = NodeRows {
            node: leaf.node,
            total,
            variance: centered_square_sum.max(0.0) / (observation_count - 1.0),
            row_nodes,
            row_sums,
            min_leaf_rows: tree.params.min_samples_leaf as f64,
            min_leaf_weight: tree.min_leaf_weight * quantization.weight_scale,
        };
        LeafSearch { context, leaf, rows }
    }

    pub fn find_best_split(
        &self,
        sampler: &mut FeatureSampler,
        scheduler: &TaskScheduler,
    ) -> Result<SearchResult> {
        let tree = &self.context.tree;
        let Quantization { target_scale, weight_scale, square_unit } = self.context.quantization;
        if tree.should_stop(self.leaf.path.depth, self.rows.total.row_count() as usize) {
            return Ok(SearchResult::Leaf);
        }
        let mut draw = sampler.start_node(self.leaf.path.key, tree.max_features);
        let mut candidates = Vec::from_iter((0..tree.max_features).map(|draw_index| Candidate {
            feature: sampler.draw_feature(&mut draw).feature as usize,
            draw_index,
            threshold: None,
        }));
        // In this order, each thread reads the histograms that it has merged.
        candidates.sort_unstable_by_key(|candidate| candidate.feature);

        let min_gain = (MIN_RELATIVE_DEVIATION * square_unit).powi(2) * self.rows.total.weight();
        self.search_features(&mut candidates, min_gain, false, scheduler)?;
        let thresholds = candidates.iter().filter_map(|candidate| candidate.threshold);
        let max_gain = thresholds.map(|threshold| threshold.gain).reduce(f64::max);
        if max_gain.is_none() && self.is_pure() {
            return Ok(SearchResult::Leaf);
        }
        let min_tied_gain = max_gain.unwrap_or(min_gain) * (1.0 - 4.0 * TIE_TOLERANCE);
        self.search_features(&mut candidates, min_tied_gain, true, scheduler)?;

        candidates.sort_unstable_by_key(|candidate| candidate.draw_index);
        let best = candidates
            .iter()
            .filter_map(|candidate| Some((candidate.feature, candidate.threshold?)))
            .reduce(|best, next| if next.1.is_better_than(&best.1) { next } else { best });
        let Some((feature, threshold)) = best else {
            let is_leaf =
                sampler.is_exhausted() && self.has_no_threshold(&mut candidates, scheduler)?;
            return Ok(if is_leaf { SearchResult::Leaf } else { SearchResult::Undecided });
        };
        let leaf_split = self.build_split(feature, &threshold);
        if leaf_split.gain / weight_scale / target_scale / target_scale < tree.min_gain {
            return Ok(SearchResult::Leaf);
        }
        Ok(SearchResult::Split(leaf_split))
    }

    fn create_feature_search(&self, feature: usize) -> FeatureSearch<'a> {
        FeatureSearch {
            rows: self.rows,
            column: &self.context.input.features.columns[feature],
            bins: &self.context.input.index.features[feature],
            histogram: &self.leaf.sums.histogram[feature],
        }
    }

    /// Evaluates the thresholds between bins. If `is_exact`, it repeats that with all thresholds for
    /// the features that have others.
    fn search_features(
        &self,
        candidates: &mut [Candidate],
        min_gain: f64,
        is_exact: bool,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let job = scheduler.job;
        scheduler.for_each_task(candidates.iter_mut(), |candidate| {
            let search = self.create_feature_search(candidate.feature);
            if is_exact && search.bins.bins.len() == search.column.rank_count as usize {
                return Ok(());
            }
            candidate.threshold = if search.column.is_categorical {
                search.find_best_category_threshold(min_gain)
            } else {
                dispatch!(self.context.input.simd_level, simd => {
                    search.find_best_threshold(simd, min_gain, is_exact)
                })
            };
            job.check_cancelled()
        })
    }

    /// Whether it is certain that no candidate has a threshold that satisfies the constraints.
    fn has_no_threshold(
        &self,
        candidates: &mut [Candidate],
        scheduler: &TaskScheduler,
    ) -> Result<bool> {
        if self.context.tree.has_categorical {
            return Ok(false);
        }
        self.search_features(candidates, 0.0, false, scheduler)?;
        self.search_features(candidates, 0.0, true, scheduler)?;
        Ok(candidates.iter().all(|candidate| candidate.threshold.is_none()))
    }

    fn is_pure(&self) -> bool {
        let rows = (0..self.rows.row_nodes.len()).filter(|&row| self.rows.contains(row));
        let mut targets = rows.map(|row| self.context.targets[row]);
        let first_target = targets.next();
        targets.all(|target| Some(target) == first_target)
    }

    fn build_split(&self, feature: usize, threshold: &Threshold) -> LeafSplit {
        let tree = &self.context.tree;
        let search = self.create_feature_search(feature);
        let is_default_right = TreeContext::is_default_direction_right(
            threshold.left_sums.weight() as i64,
            self.rows.total.weight() as i64,
        );
        let mut max_left_rank = 0;
        let split = if search.column.is_categorical {
            let categories = search.order_categories();
            let categorical_split = CategoricalSplit {
                feature: feature as u32,
                ordered_categories: categories
                    .iter()
                    .map(|category| (category.rank, category.ordinal_rank)),
                pooled_categories: None,
                threshold_rank: threshold.rank,
                is_default_right,
            };
            build_categorical_split(tree, categorical_split)
        } else {
            let boundary = search.find_boundary(threshold);
            max_left_rank = boundary.max_left_rank;
            let numeric_split = NumericSplit {
                feature,
                boundary: &boundary,
                adjacent_values: boundary.feature_values(search.column),
                target_threshold: None,
                missing_left: search.has_missing().then_some(threshold.missing_left),
                is_default_right,
            };
            build_numeric_split(tree, numeric_split)
        };
        LeafSplit {
            rank_rule: RankRule::from_split(&split, search.column, max_left_rank),
            split,
            gain: threshold.gain + threshold.penalty,
            left_total: threshold.left_sums,
        }
    }
}
