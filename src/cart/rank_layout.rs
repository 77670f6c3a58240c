//! Decides where a node reads its ranks: in the columns, in the dataset's packed rows, or in a block
//! that is partitioned together with its rows. The choice never changes a tree.

use super::params::TreeParams;
use crate::data::{MAX_ROWS, PackedRows, RankedFeatures};
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::CACHE_LINE_BYTES;

/// Smaller tables stay in an L2 cache in any layout. The tests pack their small problems too.
const MIN_PACKED_BYTES: usize = if cfg!(test) { 1024 } else { 1 << 19 };
/// Longer rows gain at most a fifth in speed, and a second copy of their ranks dominates the memory.
const MAX_ROW_BYTES_PER_DRAW: usize = 24;
/// With larger leaves, too few nodes read the packed rows to repay building them.
const MAX_LEAF_ROWS: usize = 32;

/// The node sizes up to which each layout is used. The block has priority.
#[derive(Default)]
pub(super) struct RankLayout<'a> {
    pub max_block_rows: usize,
    packed_rows: Option<&'a PackedRows>,
    max_packed_rows: usize,
}

/// Whether to partition all `word_count` words of a row in every node. Moving a word costs about
/// half as much as gathering a rank.
fn prefers_block(word_count: usize, max_features: usize) -> bool {
    word_count <= 2 * max_features
}

/// Builds the packed rows of `features`, if the trees of `params` are faster with them.
pub(crate) fn prepare_rank_layout(
    features: &RankedFeatures,
    params: &TreeParams,
    job: &Job,
) -> Result<()> {
    let Some(packing) = features.packing() else { return Ok(()) };
    let row_bytes = packing.word_count() * size_of::<u32>();
    let max_features = params.max_features.min(features.columns.len());
    let depth = params.max_depth.min(MAX_ROWS.ilog2() as usize);
    let leaf_rows = (features.row_count() >> depth).max(params.min_samples_leaf);
    let is_faster = !prefers_block(packing.word_count(), max_features)
        && row_bytes <= max_features * MAX_ROW_BYTES_PER_DRAW
        && features.row_count() * row_bytes >= MIN_PACKED_BYTES
        && leaf_rows <= MAX_LEAF_ROWS;
    if is_faster { features.build_packed_rows(job) } else { Ok(()) }
}

impl<'a> RankLayout<'a> {
    /// Selects the layouts for a tree that draws `max_features` features in each node.
    pub fn new(features: &'a RankedFeatures, is_classification: bool, max_features: usize) -> Self {
        let Some(packing) = features.packing() else { return RankLayout::default() };
        let word_count = packing.word_count();
        let row_bytes = word_count * size_of::<u32>();
        let max_block_bytes = match is_classification {
            _ if prefers_block(word_count, max_features) => 16 << 20,
            // The regression subtree kernel requires the block.
            false if word_count <= 6 * max_features => 1 << 19,
            _ => 0,
        };
        // A node of this size touches as many cache lines in its rows as the drawn columns have.
        let column_bytes = features.row_count() * row_bytes / features.columns.len();
        let max_packed_rows = max_features * column_bytes / (row_bytes + CACHE_LINE_BYTES);
        RankLayout {
            max_block_rows: max_block_bytes / row_bytes,
            packed_rows: features.packed_rows(),
            max_packed_rows,
        }
    }

    /// The packed rows, if a node of `row_count` rows outside the block should read them.
    #[inline(always)]
    pub fn select_packed_rows(&self, row_count: usize) -> Option<&'a PackedRows> {
        self.packed_rows.filter(|_| row_count <= self.max_packed_rows)
    }
}
