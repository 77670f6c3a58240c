//! Best-first tree growth, with histogram subtraction and a bounded histogram cache.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::context::BoostingContext;
use super::feature_sampling::sample_allowed_features;
use super::feature_shard::HistogramRequest;
use super::leaves::GrowerNode;
use super::row_shard::PartitionRequest;
use super::shards::Shards;
use super::split_params::SplitParams;
use super::splitter::{LeafSplitter, SplitInfo};
use crate::error::Result;
use crate::parallel::TaskScheduler;
use crate::rng::RngKey;
use crate::tree::Bounds;

pub(super) const ROOT: usize = 0;

/// A leaf with its best split.
struct SplittableLeaf {
    split: SplitInfo,
    /// The cache slot of its histogram, unless that was evicted.
    histogram_slot: Option<usize>,
    depth: usize,
    /// The distinct features on the path from the root, if interactions are constrained.
    path_features: Vec<usize>,
}

/// The children of a node, the smaller first.
pub(super) struct Children {
    pub nodes: [usize; 2],
    pub is_splittable: [bool; 2],
}

/// A tree during its growth.
pub(super) struct GrowerState<'a> {
    pub shards: &'a mut Shards,
    pub context: &'a BoostingContext,
    pub split_params: &'a SplitParams<'a>,
    pub key: RngKey,
    pub nodes: Vec<GrowerNode>,
    /// Indexed by node.
    splittable_leaves: Vec<Option<SplittableLeaf>>,
    /// The bits of each splittable leaf's gain, and its index. The lowest index wins a tie.
    queue: BinaryHeap<(u64, Reverse<usize>)>,
    free_slots: Vec<usize>,
    slot_count: usize,
    max_cached_histograms: usize,
}

impl<'a> GrowerState<'a> {
    /// `shards` must hold the gradients, with all rows in the root.
    pub fn new(
        shards: &'a mut Shards,
        context: &'a BoostingContext,
        split_params: &'a SplitParams<'a>,
        max_cached_histograms: usize,
        key: RngKey,
    ) -> Self {
        GrowerState {
            shards,
            context,
            split_params,
            key,
            nodes: Vec::new(),
            splittable_leaves: Vec::new(),
            queue: BinaryHeap::new(),
            free_slots: Vec::new(),
            slot_count: 0,
            max_cached_histograms,
        }
    }

    /// Returns the nodes of the tree, whose values are all within `bounds`.
    pub fn grow_best_first(
        mut self,
        bounds: Bounds,
        scheduler: &TaskScheduler,
    ) -> Result<Vec<GrowerNode>> {
        if self.add_root(bounds) {
            self.run_row_shards(None, Some(ROOT), scheduler)?;
            let (slot, [split, _]) =
                self.run_feature_shards(ROOT, None, [Some(&[]), None], scheduler)?;
            let histogram_slot = Some(slot);
            let root =
                SplittableLeaf { split, histogram_slot, depth: 0, path_features: Vec::new() };
            self.enqueue_leaf(ROOT, root);
        }
        let max_leaf_nodes = self.context.params.max_leaf_nodes;
        for leaf_count in 2..=max_leaf_nodes {
            let Some((_, Reverse(node))) = self.queue.pop() else { break };
            let leaf = self.splittable_leaves[node].take().expect("a queued leaf is splittable");
            self.split_leaf(node, leaf, leaf_count == max_leaf_nodes, scheduler)?;
        }
        Ok(self.nodes)
    }

    /// Appends the root, and returns whether it can be split.
    pub fn add_root(&mut self, bounds: Bounds) -> bool {
        let total = self.shards.sum_gradients();
        self.nodes.push(GrowerNode { total, value: 0.0, gain: 0.0, bounds, split: None });
        self.splittable_leaves.push(None);
        self.can_split(ROOT, 0)
    }

    fn row_count(&self, node: usize) -> usize {
        self.split_params.count_bits.row_count(self.nodes[node].total)
    }

    fn is_row_parallel(&self, node: usize) -> bool {
        self.row_count(node) >= self.shards.row_parallel_min_rows
    }

    fn can_split(&self, node: usize, depth: usize) -> bool {
        let hessian = self.split_params.count_bits.hessian(self.nodes[node].total);
        depth < self.context.params.max_depth
            && self.row_count(node) >= 2 * self.split_params.min_samples_leaf
            && hessian >= 2.0 * self.split_params.min_hessian
    }

    fn split_leaf(
        &mut self,
        node: usize,
        leaf: SplittableLeaf,
        is_last_split: bool,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let SplittableLeaf { split, histogram_slot, depth, mut path_features } = leaf;
        self.queue.try_reserve(2)?;
        self.free_slots.try_reserve(2)?;
        let parent_slot = match histogram_slot {
            Some(slot) => slot,
            None => self.rebuild_histogram(node, scheduler)?,
        };
        if self.context.params.interaction_cst.is_some() && !path_features.contains(&split.feature)
        {
            path_features.push(split.feature);
        }
        let child_depth = (!is_last_split).then_some(depth + 1);
        let Children { nodes: children, is_splittable } =
            self.partition_leaf(node, &split, parent_slot, child_depth, scheduler)?;
        if !is_splittable.contains(&true) {
            self.free_slots.push(parent_slot);
            return Ok(());
        }
        let paths = is_splittable.map(|is_searched| is_searched.then_some(&path_features[..]));
        let (smaller_slot, splits) =
            self.run_feature_shards(children[0], Some(parent_slot), paths, scheduler)?;
        let slots = [smaller_slot, parent_slot];
        for ((child, slot), split) in children.into_iter().zip(slots).zip(splits) {
            let leaf = SplittableLeaf {
                split,
                histogram_slot: Some(slot),
                depth: depth + 1,
                path_features: path_features.clone(),
            };
            self.enqueue_leaf(child, leaf);
        }
        Ok(())
    }

    /// Divides `node`, whose histogram is in `slot`. Without a `child_depth`, its children are final.
    pub fn partition_leaf(
        &mut self,
        node: usize,
        split: &SplitInfo,
        slot: usize,
        child_depth: Option<usize>,
        scheduler: &TaskScheduler,
    ) -> Result<Children> {
        self.nodes.try_reserve(2)?;
        self.splittable_leaves.try_reserve(2)?;
        let group = &self.context.feature_groups[split.group_index];
        let feature = &group.features[split.index_in_group];
        let histogram = self.shards.cached_histogram(slot, split.group_index);
        let (tree_split, goes_left) =
            self.create_splitter(node, &[]).build_split(split, feature, histogram)?;
        let left = self.add_children(node, split);
        let right = left + 1;
        self.nodes[node].split = Some((tree_split, left));
        self.nodes[node].gain = split.penalized_gain;

        // Only the smaller child's histogram is accumulated. Subtraction gives the larger child's.
        let is_left_smaller = self.row_count(left) <= self.row_count(right);
        let nodes = if is_left_smaller { [left, right] } else { [right, left] };
        let is_splittable =
            nodes.map(|child| child_depth.is_some_and(|depth| self.can_split(child, depth)));
        let histogram_node = is_splittable.contains(&true).then_some(nodes[0]);
        let partition = PartitionRequest { node, group, feature, goes_left: &goes_left };
        self.run_row_shards(Some(partition), histogram_node, scheduler)?;
        Ok(Children { nodes, is_splittable })
    }

    /// Accumulates the histogram of `node` from its rows, and returns its cache slot.
    pub fn rebuild_histogram(&mut self, node: usize, scheduler: &TaskScheduler) -> Result<usize> {
        self.run_row_shards(None, Some(node), scheduler)?;
        let (slot, _) = self.run_feature_shards(node, None, [None, None], scheduler)?;
        Ok(slot)
    }

    /// Appends the two children of `node`, and returns the index of the left one.
    fn add_children(&mut self, node: usize, split: &SplitInfo) -> usize {
        let params = self.split_params;
        let parent = &self.nodes[node];
        let totals = [split.left_sum, parent.total - split.left_sum];
        let values = totals.map(|total| params.compute_node_value(total, parent.bounds));
        let midpoint = values[0].midpoint(values[1]);
        let bounds = parent.bounds.split_at(midpoint, params.monotonic_sign(split.feature));
        let left = self.nodes.len();
        self.nodes.extend([0, 1].map(|side| GrowerNode {
            total: totals[side],
            value: values[side],
            gain: 0.0,
            bounds: bounds[side],
            split: None,
        }));
        self.splittable_leaves.extend([None, None]);
        left
    }

    /// Applies `partition`, and builds the histograms of `histogram_node` if it is row-parallel.
    fn run_row_shards(
        &mut self,
        partition: Option<PartitionRequest>,
        histogram_node: Option<usize>,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let histogram_node = histogram_node.filter(|&node| self.is_row_parallel(node));
        self.shards.process_rows(self.context, partition, histogram_node, scheduler)
    }

    /// Builds the histogram of `node`, and subtracts it from its parent's. The node and its sibling
    /// are each searched if `paths` has their path features. Returns the node's slot, and both splits.
    pub fn run_feature_shards(
        &mut self,
        node: usize,
        parent_slot: Option<usize>,
        paths: [Option<&[usize]>; 2],
        scheduler: &TaskScheduler,
    ) -> Result<(usize, [SplitInfo; 2])> {
        let context = self.context;
        let slot = self.free_slots.pop().unwrap_or(self.slot_count);
        self.slot_count = self.slot_count.max(slot + 1);
        // Siblings have the indices 1 and 2, 3 and 4, and so on.
        let sibling = if node % 2 == 1 { node + 1 } else { node.saturating_sub(1) };
        let nodes = [node, sibling];
        let allowed_features = [0, 1].map(|index| {
            let key = self.key.child(nodes[index] as u64);
            let path = paths[index]?;
            Some(sample_allowed_features(&context.params, &context.feature_kinds, path, key))
        });
        let splitters = [0, 1].map(|index| {
            let allowed_features = allowed_features[index].as_ref()?;
            Some(self.create_splitter(nodes[index], allowed_features))
        });
        let request = HistogramRequest {
            node,
            total: self.nodes[node].total,
            built_by_row_shards: self.is_row_parallel(node),
            slot,
            parent_slot,
            splitters,
        };
        Ok((slot, self.shards.find_best_splits(context, &request, scheduler)?))
    }

    /// Queues `leaf` if its gain is positive, and evicts its histogram if the cache is full.
    fn enqueue_leaf(&mut self, node: usize, mut leaf: SplittableLeaf) {
        let gain = leaf.split.penalized_gain;
        let used_slot_count = self.slot_count - self.free_slots.len();
        if gain <= 0.0 || used_slot_count > self.max_cached_histograms {
            self.free_slots.extend(leaf.histogram_slot.take());
        }
        if gain > 0.0 {
            self.queue.push((gain.to_bits(), Reverse(node)));
            self.splittable_leaves[node] = Some(leaf);
        }
    }

    pub fn create_splitter<'b>(&self, node: usize, allowed_features: &'b [bool]) -> LeafSplitter<'b>
    where
        'a: 'b,
    {
        let GrowerNode { total, value, bounds, .. } = self.nodes[node];
        LeafSplitter { params: self.split_params, total, value, bounds, allowed_features }
    }
}
