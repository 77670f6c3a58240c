//! Holds the ranks of a node's drawn features, one per slot, for any storage format.

use std::ops::Range;

use fearless_simd::Simd;

use crate::cart::feature_sampler::SampledFeature;
use crate::cart::node_view::NodeView;
use crate::cart::rank_view::RankView;
use crate::cart::row_table::RowTable;
use crate::data::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::try_resize;
use crate::simd::{AlignedVec, SIMD_PADDING};

/// The maximum number of features that are evaluated together.
pub(super) const MAX_SLOTS: usize = 16;
/// The minimum number of slots. Large nodes use only these, so that their ranks stay in the cache.
const MIN_SLOTS: usize = 8;
/// The total number of ranks in all slots, above which a node uses fewer slots.
const RANK_BUFFER_BUDGET: usize = 4096;

/// Where a slot's ranks are.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum RankStorage {
    /// In the slot, one per row.
    #[default]
    Dense,
    /// In the row table's rank block, under this feature index.
    Block(u32),
    /// In the slot, for this many sparse entries, followed by the default rank of all other rows.
    Sparse(u32),
    /// In the slot, one for each of this many categories instead of one per row.
    PerCategory(u32),
}

#[derive(Default)]
pub(super) struct FeatureBuffers {
    pub storage: [RankStorage; MAX_SLOTS],
    /// The distance between slots. It is zero if at most one slot at a time stores its own ranks.
    stride: usize,
    node_range: Range<usize>,
    is_in_block: bool,
    ranks: AlignedVec<u32>,
    /// For sparse slots, the index in the node of each entry's row.
    sparse_positions: Vec<u32>,
    scratch: Vec<u32>,
}

impl FeatureBuffers {
    /// The length of a buffer that holds all slots, for a tree with `row_count` rows.
    fn compute_capacity(row_count: usize) -> usize {
        (MIN_SLOTS * (row_count + 2 * SIMD_PADDING)).max(RANK_BUFFER_BUDGET) + SIMD_PADDING
    }

    pub fn reserve(&mut self, row_count: usize, is_sparse: bool) -> Result<()> {
        self.ranks.try_reserve_scratch(Self::compute_capacity(row_count))?;
        try_resize(
            &mut self.sparse_positions,
            if is_sparse { Self::compute_capacity(row_count) } else { 0 },
            0,
        )
    }

    /// Prepares for `node`, and returns its slot count. `modifies_ranks` must be set if the search
    /// overwrites the ranks of any feature.
    #[inline(always)]
    pub fn start_node(
        &mut self,
        row_table: &RowTable,
        node: &Range<usize>,
        modifies_ranks: bool,
    ) -> usize {
        self.node_range = node.clone();
        self.is_in_block = row_table.is_in_block(node);
        self.stride = if self.is_in_block && !modifies_ranks && !row_table.has_streamed_fields() {
            0
        } else {
            (node.len() / SIMD_PADDING + 1) * SIMD_PADDING
        };
        if self.stride * MAX_SLOTS <= RANK_BUFFER_BUDGET {
            MAX_SLOTS
        } else {
            (RANK_BUFFER_BUDGET / self.stride).max(MIN_SLOTS)
        }
    }

    /// Loads `features` from the packed rows into the slots from `first_slot` on. Returns `false` if
    /// the node reads its ranks elsewhere.
    #[inline(always)]
    pub fn try_load_packed_features<S: Simd>(
        &mut self,
        simd: S,
        node: NodeView,
        first_slot: usize,
        features: &[SampledFeature],
    ) -> bool {
        let packed_rows = node.context.rank_layout.select_packed_rows(self.node_range.len());
        let Some(packed_rows) = packed_rows.filter(|_| !self.is_in_block) else { return false };
        let output = &mut self.ranks[first_slot * self.stride..];
        let row_ids = node.row_table.row_ids_for_gather(&self.node_range);
        row_ids.gather_packed_ranks(simd, packed_rows, features, output, self.stride);
        self.storage[first_slot..][..features.len()].fill(RankStorage::Dense);
        true
    }

    /// Loads a feature into `slot`. Returns `false` if loading shows that it is constant in the
    /// node.
    #[inline(always)]
    pub fn load_feature<S: Simd>(
        &mut self,
        simd: S,
        row_table: &RowTable,
        slot: usize,
        feature: u32,
        column: &RankedColumn,
    ) -> bool {
        self.storage[slot] = match &column.ranks {
            _ if self.is_in_block && row_table.is_streamed(feature as usize) => {
                let ranks = &mut self.ranks[slot * self.stride..][..self.stride];
                let padded_len = self.node_range.len().next_multiple_of(SIMD_PADDING);
                row_table.unpack_ranks(
                    simd,
                    &self.node_range,
                    feature as usize,
                    &mut ranks[..padded_len],
                );
                RankStorage::Dense
            }
            _ if self.is_in_block => RankStorage::Block(feature),
            Ranks::Sparse { entries, default_rank } => {
                match self.intersect_sparse_entries(row_table, slot, entries) {
                    0 => return false,
                    // `default_rank` does not occur, so it must not widen the rank range.
                    entry_count if entry_count == self.node_range.len() => {
                        self.densify_ranks(slot, entry_count, *default_rank);
                        RankStorage::Dense
                    }
                    entry_count => {
                        self.ranks[slot * self.stride + entry_count] = *default_rank;
                        RankStorage::Sparse(entry_count as u32)
                    }
                }
            }
            dense_ranks => {
                row_table
                    .row_ids_for_gather(&self.node_range)
                    .gather_ranks(dense_ranks, &mut self.ranks[slot * self.stride..]);
                RankStorage::Dense
            }
        };
        true
    }

    #[inline(always)]
    pub fn rank_view<'a>(&'a self, row_table: &'a RowTable, slot: usize) -> RankView<'a> {
        let view_slot = |len| RankView::from_unpacked(&self.ranks[slot * self.stride..], len);
        match self.storage[slot] {
            RankStorage::Dense => view_slot(self.node_range.len()),
            RankStorage::Block(feature) => {
                row_table.block_ranks(&self.node_range, feature as usize)
            }
            RankStorage::Sparse(entry_count) => view_slot(entry_count as usize + 1),
            RankStorage::PerCategory(category_count) => view_slot(category_count as usize),
        }
    }

    /// The indices in the node of a sparse slot's rows.
    pub fn sparse_positions(&self, slot: usize, entry_count: u32) -> &[u32] {
        &self.sparse_positions[slot * self.stride..][..entry_count as usize]
    }

    /// Stores one rank per row in `slot` itself, and returns those ranks.
    #[inline(always)]
    pub fn materialize_ranks(&mut self, row_table: &RowTable, slot: usize) -> &mut [u32] {
        let start = slot * self.stride;
        let row_count = self.node_range.len();
        match std::mem::take(&mut self.storage[slot]) {
            RankStorage::Dense => {}
            RankStorage::PerCategory(_) => {
                unreachable!("a PerCategory slot must be reloaded before its rows are read")
            }
            RankStorage::Block(feature) => {
                let ranks = row_table.block_ranks(&self.node_range, feature as usize).iter();
                self.ranks[start..][..row_count]
                    .iter_mut()
                    .zip(ranks)
                    .for_each(|(output, rank)| *output = rank);
            }
            RankStorage::Sparse(entry_count) => self.densify_ranks(
                slot,
                entry_count as usize,
                self.ranks[start + entry_count as usize],
            ),
        }
        &mut self.ranks[start..][..row_count]
    }

    /// Expands a sparse slot to one rank per row.
    #[inline(always)]
    pub fn densify_if_sparse(&mut self, row_table: &RowTable, slot: usize) {
        if let RankStorage::Sparse(_) = self.storage[slot] {
            self.materialize_ranks(row_table, slot);
        }
    }

    /// Replaces each row's rank in `slot` by its entry in `new_ranks`.
    #[inline(always)]
    pub fn remap_ranks(&mut self, row_table: &RowTable, slot: usize, new_ranks: &[u32]) {
        let RankStorage::Block(feature) = self.storage[slot] else {
            for rank in self.materialize_ranks(row_table, slot) {
                *rank = new_ranks[*rank as usize];
            }
            return;
        };
        let ranks = row_table.block_ranks(&self.node_range, feature as usize).iter();
        let slot_ranks = &mut self.ranks[slot * self.stride..][..self.node_range.len()];
        slot_ranks
            .iter_mut()
            .zip(ranks)
            .for_each(|(output, rank)| *output = new_ranks[rank as usize]);
        self.storage[slot] = RankStorage::Dense;
    }

    /// Fills `slot` with one rank per category.
    #[inline(always)]
    pub fn store_category_ranks(&mut self, slot: usize, ranks: impl ExactSizeIterator<Item = u32>) {
        self.storage[slot] = RankStorage::PerCategory(ranks.len() as u32);
        self.ranks[slot * self.stride..]
            .iter_mut()
            .zip(ranks)
            .for_each(|(output, rank)| *output = rank);
    }

    /// Stores the entries of a sparse column whose rows are in the node, and returns their count.
    fn intersect_sparse_entries(
        &mut self,
        row_table: &RowTable,
        slot: usize,
        entries: &[(u32, u32)],
    ) -> usize {
        let ranks = &mut self.ranks[slot * self.stride..];
        let row_indices = &mut self.sparse_positions[slot * self.stride..];
        let start = self.node_range.start as u32;
        let row_count = self.node_range.len();
        let mut entry_count = 0;
        // A binary search costs about as much as scanning this many entries.
        const BINARY_SEARCH_COST: usize = 24;
        if row_count * BINARY_SEARCH_COST < entries.len() {
            for (&row, row_index) in row_table.row_ids(&self.node_range).iter().zip(0..) {
                // The searches are independent, so that their memory reads overlap.
                let entry_index = entries.partition_point(|&(entry_row, _)| entry_row < row);
                let (entry_row, rank) = entries[entry_index.min(entries.len() - 1)];
                row_indices[entry_count] = row_index;
                ranks[entry_count] = rank;
                entry_count += usize::from(entry_row == row);
            }
            return entry_count;
        }
        let row_positions = row_table.row_positions();
        for &(row, rank) in entries {
            let row_index = row_positions[row as usize].wrapping_sub(start);
            row_indices[entry_count] = row_index;
            ranks[entry_count] = rank;
            entry_count += usize::from((row_index as usize) < row_count);
        }
        entry_count
    }

    fn densify_ranks(&mut self, slot: usize, entry_count: usize, default_rank: u32) {
        let ranks = &mut self.ranks[slot * self.stride..][..self.node_range.len()];
        self.scratch.clear();
        self.scratch.extend_from_slice(&ranks[..entry_count]);
        ranks.fill(default_rank);
        for (&row_index, &rank) in
            self.sparse_positions[slot * self.stride..].iter().zip(&self.scratch)
        {
            ranks[row_index as usize] = rank;
        }
    }
}
