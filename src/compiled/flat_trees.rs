//! Small regression trees in one array, for requests of a few rows.
//!
//! Every kind of split is the same integer comparison here, so a traversal step has no branch.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::allocator::check_reserve;
use crate::data::to_order_key;
use crate::error::Result;
use crate::memory::{try_collect, try_push, try_resize, try_with_capacity};
use crate::tree::{LeafValue, Outputs, Split, SplitRule, Tree};

/// The number of trees whose traversal state fits in registers.
const GROUP_SIZE: usize = 8;
/// Limits the copy of the nodes to 16 MiB.
const MAX_NODES: usize = 1 << 20;
/// Larger trees miss the cache at most steps, which the interleaved traversal overlaps better.
const MAX_MEAN_TREE_NODES: usize = 512;
/// Limits the category bitsets to twice the size of the nodes.
const MAX_CATEGORY_BITS_PER_NODE: usize = 256;
/// Smaller bitsets are allowed for any node count: 1 MiB.
const MIN_CATEGORY_BIT_LIMIT: usize = 1 << 23;

/// A row goes right if `operand < key`, or if bit `bitset_start + category` of the bitsets is set.
#[derive(Clone, Copy, Default)]
struct FlatNode {
    /// The order key of a threshold, or the bits of a leaf's value.
    operand: u64,
    bitset_start: u32,
    /// The element of [`EncodedRow`] that the node reads. A leaf reads 0, which goes left.
    slot: u16,
    /// The index of the left child, relative to this node. It is 0 in a leaf.
    left_offset: u16,
}

/// A row's values by slot. A numeric slot has category 0, and a categorical slot has key 0.
#[derive(Default)]
pub(crate) struct EncodedRow {
    keys: Vec<u64>,
    categories: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Encoding {
    /// An order key, which is `missing_key` for a missing value.
    Numeric { missing_key: u64 },
    /// An index into the feature's listed categories, or their count for any other value.
    Categorical,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct EncodedFeature {
    feature: usize,
    encoding: Encoding,
}

/// The trees of a model, compiled for one row at a time.
pub(crate) struct FlatTrees {
    nodes: Vec<FlatNode>,
    /// The index of each tree's root.
    roots: Vec<u32>,
    /// Word 0 is zero, for the nodes that are not categorical.
    bitsets: Vec<u64>,
    /// Element `i` fills slot `i + 1`.
    encoded_features: Vec<EncodedFeature>,
    listed_categories: CategoriesByFeature,
}

/// The categories that the splits on each feature list, in ascending order.
type CategoriesByFeature = FxHashMap<usize, Vec<u32>>;

fn list_categories(trees: &[Arc<Tree>]) -> Result<CategoriesByFeature> {
    let mut sets = FxHashMap::<usize, FxHashSet<u32>>::default();
    for tree in trees.iter().filter(|tree| !tree.has_only_f32_splits()) {
        for split in (0..tree.node_count()).filter_map(|node_index| tree.split(node_index)) {
            if let SplitRule::Categories { non_default_categories, .. } = split.rule {
                sets.try_reserve(1)?;
                let set = sets.entry(split.feature).or_default();
                set.try_reserve(non_default_categories.len())?;
                set.extend(non_default_categories);
            }
        }
    }
    let mut lists = CategoriesByFeature::default();
    lists.try_reserve(sets.len())?;
    for (feature, set) in sets {
        let mut categories = try_collect(set.into_iter())?;
        categories.sort_unstable();
        lists.insert(feature, categories);
    }
    Ok(lists)
}

#[inline(always)]
fn find_category_index(categories: &[u32], category: u32) -> usize {
    categories.binary_search(&category).unwrap_or(categories.len())
}

/// The state of [`FlatTrees::compile_trees`].
struct Compiler {
    output: FlatTrees,
    slots: FxHashMap<EncodedFeature, u16>,
    max_bit_count: usize,
}

impl Compiler {
    /// Returns the node for `split`, or `None` if it is unsupported.
    fn compile_split(&mut self, split: &Split, left_offset: usize) -> Result<Option<FlatNode>> {
        let Ok(left_offset) = u16::try_from(left_offset) else { return Ok(None) };
        let mut node = FlatNode { left_offset, ..FlatNode::default() };
        let encoding = if let SplitRule::Categories { non_default_categories, .. } = &split.rule {
            let categories = &self.output.listed_categories[&split.feature];
            let bitsets = &mut self.output.bitsets;
            let start = bitsets.len();
            let end = start + categories.len() / 64 + 1;
            if 64 * end > self.max_bit_count {
                return Ok(None);
            }
            try_resize(bitsets, end, if split.missing_right { u64::MAX } else { 0 })?;
            for &category in non_default_categories {
                let index = find_category_index(categories, category);
                bitsets[start + index / 64] ^= 1 << (index % 64);
            }
            node.bitset_start = 64 * start as u32;
            Encoding::Categorical
        } else {
            let threshold = split.rule.threshold();
            if threshold.is_nan() {
                return Ok(None);
            }
            node.operand = to_order_key(threshold);
            Encoding::Numeric { missing_key: if split.missing_right { u64::MAX } else { 0 } }
        };
        let encoded_feature = EncodedFeature { feature: split.feature, encoding };
        let Ok(next_slot) = u16::try_from(self.slots.len() + 1) else { return Ok(None) };
        self.slots.try_reserve(1)?;
        node.slot = *self.slots.entry(encoded_feature).or_insert(next_slot);
        if node.slot == next_slot {
            try_push(&mut self.output.encoded_features, encoded_feature)?;
        }
        Ok(Some(node))
    }
}

impl FlatTrees {
    /// Compiles `trees`, or returns `None` if they are too large or unsupported.
    pub fn compile_trees(trees: &[Arc<Tree>]) -> Result<Option<FlatTrees>> {
        let node_count: usize = trees.iter().map(|tree| tree.node_count()).sum();
        let is_supported = |tree: &Arc<Tree>| {
            let header = tree.header();
            header.outputs == Outputs::Regression(1) && !header.splits_missing_fractionally
        };
        if node_count > MAX_NODES.min(MAX_MEAN_TREE_NODES * trees.len())
            || !trees.iter().all(is_supported)
        {
            return Ok(None);
        }
        let mut compiler = Compiler {
            output: FlatTrees {
                nodes: try_with_capacity(node_count)?,
                roots: try_with_capacity(trees.len())?,
                bitsets: vec![0],
                encoded_features: Vec::new(),
                listed_categories: list_categories(trees)?,
            },
            slots: FxHashMap::default(),
            max_bit_count: MIN_CATEGORY_BIT_LIMIT.max(MAX_CATEGORY_BITS_PER_NODE * node_count),
        };
        for tree in trees {
            check_reserve()?;
            compiler.output.roots.push(compiler.output.nodes.len() as u32);
            for (node_index, node) in tree.nodes().iter().enumerate() {
                let flat_node = match tree.split(node_index) {
                    Some(split) => compiler.compile_split(&split, node.left_offset())?,
                    None => match tree.leaf_value(node_index) {
                        LeafValue::Regression(&[value]) => {
                            Some(FlatNode { operand: value.to_bits(), ..FlatNode::default() })
                        }
                        _ => None,
                    },
                };
                let Some(flat_node) = flat_node else { return Ok(None) };
                compiler.output.nodes.push(flat_node);
            }
        }
        Ok(Some(compiler.output))
    }

    /// Adds tree `i`'s prediction for `row` to `sums[i % sums.len()]`. `encoded` is scratch space.
    pub fn add_row_predictions<T: Copy + Into<f64>>(
        &self,
        row: &[T],
        encoded: &mut EncodedRow,
        sums: &mut [f64],
    ) -> Result<()> {
        let slot_count = self.encoded_features.len() + 1;
        let has_categories = !self.listed_categories.is_empty();
        encoded.keys.clear();
        encoded.categories.clear();
        try_resize(&mut encoded.keys, slot_count, 0)?;
        try_resize(&mut encoded.categories, if has_categories { slot_count } else { 0 }, 0)?;
        for (&EncodedFeature { feature, encoding }, slot) in self.encoded_features.iter().zip(1..) {
            let value: f64 = row[feature].into();
            if let Encoding::Numeric { missing_key } = encoding {
                encoded.keys[slot] = if value.is_nan() { missing_key } else { to_order_key(value) };
            } else {
                let categories = &self.listed_categories[&feature];
                let index = find_category_index(categories, value as u32);
                encoded.categories[slot] =
                    if value.is_nan() { categories.len() } else { index } as u32;
            }
        }
        if has_categories {
            self.sum_leaf_values::<true>(encoded, sums);
        } else {
            self.sum_leaf_values::<false>(encoded, sums);
        }
        Ok(())
    }

    #[inline(never)]
    fn sum_leaf_values<const HAS_CATEGORIES: bool>(&self, row: &EncodedRow, sums: &mut [f64]) {
        let mut output = 0;
        for roots in self.roots.chunks(GROUP_SIZE) {
            let leaf_values = self.find_leaf_values::<HAS_CATEGORIES>(roots, row);
            if let [sum] = sums {
                *sum = leaf_values[..roots.len()].iter().fold(*sum, |sum, value| sum + value);
                continue;
            }
            for value in &leaf_values[..roots.len()] {
                sums[output] += value;
                output = if output + 1 == sums.len() { 0 } else { output + 1 };
            }
        }
    }

    /// Traverses the trees at `roots` in lockstep. A short group is padded with its last tree.
    #[inline(always)]
    fn find_leaf_values<const HAS_CATEGORIES: bool>(
        &self,
        roots: &[u32],
        row: &EncodedRow,
    ) -> [f64; GROUP_SIZE] {
        let mut node_ptrs = [self.nodes.as_ptr(); GROUP_SIZE];
        for (lane, node_ptr) in node_ptrs.iter_mut().enumerate() {
            *node_ptr = node_ptr.wrapping_add(roots[lane.min(roots.len() - 1)] as usize);
        }
        loop {
            let mut offset_union = 0;
            for node_ptr in &mut node_ptrs {
                // SAFETY: the nodes have the child offsets of a `Tree`, and a leaf reads slot 0, so
                // it routes to itself. `add_row_predictions` has filled every slot, and a bitset
                // has a bit for each category that the node's slot can hold.
                unsafe {
                    let node = &**node_ptr;
                    let slot = usize::from(node.slot);
                    let mut offset = u32::from(node.left_offset);
                    offset_union |= offset;
                    if HAS_CATEGORIES {
                        let bit = node.bitset_start + row.categories.get_unchecked(slot);
                        offset += (self.bitsets.get_unchecked(bit as usize / 64) >> (bit % 64))
                            as u32
                            & 1;
                    }
                    offset += u32::from(node.operand < *row.keys.get_unchecked(slot));
                    *node_ptr = node_ptr.add(offset as usize);
                }
            }
            if offset_union == 0 {
                // SAFETY: each pointer refers to a node.
                return node_ptrs.map(|node_ptr| f64::from_bits(unsafe { (*node_ptr).operand }));
            }
        }
    }
}
