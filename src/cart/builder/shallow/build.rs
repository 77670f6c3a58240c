//! Builds a shallow tree best first. The rules are those of the general builder.

use fearless_simd::dispatch;

use super::bin_index::BinIndex;
use super::context::{Quantization, ShallowContext, ShallowTreeInput};
use super::histogram::{Histogram, RowSums, create_histogram};
use super::leaf_search::{Leaf, LeafSearch, LeafSplit, NodeSums, SearchResult};
use super::row_shards::{RankSplit, RowShard, quantize_rows};
use crate::cart::builder::best_first::SplitQueue;
use crate::cart::builder::tree_shape::TreeShape;
use crate::cart::context::{NodePath, TreeContext};
use crate::cart::feature_sampler::FeatureSampler;
use crate::cart::split::is_high_cardinality;
use crate::data::{RankedFeatures, Targets};
use crate::error::Result;
use crate::memory::try_filled;
use crate::parallel::TaskScheduler;
use crate::rng::StreamId;

/// The scratch space for building shallow trees on a fixed number of threads.
pub(crate) struct ShallowTreeBuilder {
    feature_sampler: FeatureSampler,
    shards: Vec<RowShard>,
    shard_rows: usize,
    row_sums: Vec<RowSums>,
    unused_histograms: Vec<Histogram>,
}

impl ShallowTreeBuilder {
    /// Each thread gets `shard_rows` rows.
    pub fn new(features: &RankedFeatures, index: &BinIndex, shard_rows: usize) -> Result<Self> {
        let row_count = features.row_count();
        let all_features = Vec::from_iter(0..features.columns.len() as u32);
        let create_shard = |start_row| RowShard::new(index, start_row, shard_rows);
        Ok(ShallowTreeBuilder {
            feature_sampler: FeatureSampler::new(features, &all_features),
            shards: (0..row_count).step_by(shard_rows).map(create_shard).collect::<Result<_>>()?,
            shard_rows,
            row_sums: try_filled(RowSums::default(), row_count)?,
            unused_histograms: Vec::new(),
        })
    }

    /// Returns the splits that `TreeBuilder::build_tree` would select, and writes the leaf of every
    /// row to `row_nodes`. Returns `None` in the rare case that only that builder can decide.
    pub fn try_build(
        &mut self,
        input: ShallowTreeInput,
        row_nodes: &mut [u32],
        scheduler: &TaskScheduler,
    ) -> Result<Option<TreeShape>> {
        let ShallowTreeInput { features, targets, params, sample, .. } = input;
        let Targets::Regression(outputs) = &targets.values else {
            return Ok(None);
        };
        let tree = TreeContext::new(
            features,
            targets,
            params,
            sample,
            &self.feature_sampler,
            scheduler.job,
        );
        if features.columns.iter().any(|column| is_high_cardinality(&tree, column)) {
            return Ok(None);
        }
        let quantization = Quantization::new(&tree, input.max_target);
        let context = &ShallowContext { tree, input, targets: &outputs[0], quantization };

        let mut shape = TreeShape::from_root();
        let mut queue = SplitQueue::default();
        let mut splittable_leaves = Vec::new();
        let mut new_leaves = vec![self.load_root(context, row_nodes, scheduler)?];
        let max_leaf_count = params.max_leaf_nodes.unwrap_or(usize::MAX);
        for leaf_count in 1..max_leaf_count {
            splittable_leaves.resize_with(shape.node_count(), || None);
            for leaf in new_leaves.drain(..) {
                let node = leaf.node as usize;
                let search = LeafSearch::new(context, &leaf, row_nodes, &self.row_sums);
                match search.find_best_split(&mut self.feature_sampler, scheduler)? {
                    SearchResult::Split(leaf_split) => {
                        queue.push(leaf_split.gain, 0.0, node);
                        splittable_leaves[node] = Some((leaf, leaf_split));
                    }
                    SearchResult::Leaf => self.unused_histograms.push(leaf.sums.histogram),
                    SearchResult::Undecided => return Ok(None),
                }
            }
            let Some((parent, LeafSplit { split, rank_rule, left_total, .. })) =
                queue.pop().and_then(|node| splittable_leaves[node].take())
            else {
                break;
            };
            let rank_split = RankSplit {
                ranks: &features.columns[split.feature].ranks,
                rule: &rank_rule,
                parent: parent.node,
                left_child: shape.split_leaf(parent.node as usize, split) as u32,
            };
            if leaf_count + 1 < max_leaf_count && parent.path.depth + 1 < params.max_depth {
                let children = self
                    .load_children(context, parent, rank_split, left_total, row_nodes, scheduler)?;
                new_leaves.extend(children);
            } else {
                self.route_rows(context, rank_split, None, row_nodes, scheduler)?;
                self.unused_histograms.push(parent.sums.histogram);
            }
        }
        let unsplit_leaves = splittable_leaves.into_iter().flatten();
        self.unused_histograms.extend(unsplit_leaves.map(|(leaf, _)| leaf.sums.histogram));
        Ok(Some(shape))
    }

    fn load_root(
        &mut self,
        context: &ShallowContext,
        row_nodes: &mut [u32],
        scheduler: &TaskScheduler,
    ) -> Result<Leaf> {
        let ShallowTreeInput { sample, simd_level, .. } = context.input;
        let rows =
            self.row_sums.chunks_mut(self.shard_rows).zip(row_nodes.chunks_mut(self.shard_rows));
        scheduler.for_each_task(
            self.shards.iter_mut().zip(rows),
            |(shard, (row_sums, row_nodes))| {
                row_nodes.fill(0);
                dispatch!(simd_level, simd => {
                    quantize_rows(simd, context, shard.start_row, row_sums);
                    shard.sum_node(simd, context, 0, row_nodes, row_sums);
                });
                Ok(())
            },
        )?;
        let path = NodePath { depth: 0, key: sample.key.stream_key(StreamId::Splits) };
        Ok(Leaf { node: 0, path, sums: self.merge_shards(context, None, scheduler)? })
    }

    /// Applies `split`. The smaller child is summed from its rows, and the other by subtraction.
    fn load_children(
        &mut self,
        context: &ShallowContext,
        Leaf { path, mut sums, .. }: Leaf,
        split: RankSplit,
        left_total: RowSums,
        row_nodes: &mut [u32],
        scheduler: &TaskScheduler,
    ) -> Result<[Leaf; 2]> {
        let is_right_smaller = 2.0 * left_total.row_count() > sums.total.row_count();
        let smaller_child = split.left_child + u32::from(is_right_smaller);
        self.route_rows(context, split, Some(smaller_child), row_nodes, scheduler)?;
        let smaller = self.merge_shards(context, Some(&mut sums.histogram), scheduler)?;
        sums.total = sums.total - smaller.total;
        sums.square_sum -= smaller.square_sum;
        let [left, right] = if is_right_smaller { [sums, smaller] } else { [smaller, sums] };
        Ok([
            Leaf { node: split.left_child, path: path.left_child(), sums: left },
            Leaf { node: split.left_child + 1, path: path.right_child(), sums: right },
        ])
    }

    /// Applies `split` to `row_nodes`, and lets each shard sum the rows of `summed_child`.
    fn route_rows(
        &mut self,
        context: &ShallowContext,
        split: RankSplit,
        summed_child: Option<u32>,
        row_nodes: &mut [u32],
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let rows = self.row_sums.chunks(self.shard_rows).zip(row_nodes.chunks_mut(self.shard_rows));
        scheduler.for_each_task(
            self.shards.iter_mut().zip(rows),
            |(shard, (row_sums, row_nodes))| {
                dispatch!(context.input.simd_level, simd => {
                    split.route_rows(simd, shard.start_row, row_nodes);
                    if let Some(child) = summed_child {
                        shard.sum_node(simd, context, child, row_nodes, row_sums);
                    }
                });
                Ok(())
            },
        )
    }

    /// Returns the total of the shards' sums, and subtracts its histogram from `parent`.
    fn merge_shards(
        &mut self,
        context: &ShallowContext,
        parent: Option<&mut Histogram>,
        scheduler: &TaskScheduler,
    ) -> Result<NodeSums> {
        let index = context.input.index;
        let replacement =
            self.unused_histograms.pop().map_or_else(|| create_histogram(index), Ok)?;
        let mut merged = std::mem::replace(&mut self.shards[0].histogram, replacement);
        let other_shards = &self.shards[1..];
        let mut parent_features = parent.into_iter().flatten();
        let tasks = merged.iter_mut().enumerate().map(|task| (task, parent_features.next()));
        scheduler.for_each_task(tasks, |((feature, merged), parent)| {
            let merged = &mut merged[..index.features[feature].bins.len()];
            for shard in other_shards {
                let pairs = merged.iter_mut().zip(&shard.histogram[feature]);
                pairs.for_each(|(total, &sums)| *total = *total + sums);
            }
            if let Some(parent) = parent {
                parent.iter_mut().zip(merged).for_each(|(total, sums)| *total = *total - *sums);
            }
            Ok(())
        })?;
        let first_feature_sums = &merged[0][..index.features[0].bins.len()];
        Ok(NodeSums {
            total: first_feature_sums.iter().fold(RowSums::default(), |total, &sums| total + sums),
            square_sum: self.shards.iter().map(|shard| shard.square_sum).sum(),
            histogram: merged,
        })
    }
}
