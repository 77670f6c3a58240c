//! Loads a tree into the cache sequentially before a batch traverses it.

use crate::simd::CACHE_LINE_BYTES;
use crate::tree::{LeafValueStore, Node, Tree};

/// Below this ratio of nodes to rows, a sequential read is faster than a cache miss per node.
const MAX_PRELOAD_NODES_PER_ROW: usize = 80;
/// From this ratio, few nodes below the top of a tree are read by more than one row.
const MIN_COLD_NODES_PER_ROW: usize = 24;
/// The hardware prefetcher follows each stream separately, so one does not fill the memory bandwidth.
const STREAM_COUNT: usize = 8;

/// Whether most steps of `row_count` rows in a tree of `node_count` nodes miss the cache.
#[inline]
pub(super) fn is_cache_cold(node_count: usize, row_count: usize) -> bool {
    node_count >= MIN_COLD_NODES_PER_ROW * row_count
}

/// Loads the nodes, thresholds and regression values of `tree` into the cache, if `row_count` amortizes it.
pub(super) fn preload_tree(tree: &Tree, row_count: usize) {
    if tree.node_count() >= MAX_PRELOAD_NODES_PER_ROW * row_count {
        return;
    }
    touch_cache_lines(tree.nodes(), Node::value_index);
    touch_cache_lines(tree.f64_thresholds(), |threshold| threshold.to_bits() as u32);
    if let LeafValueStore::Regression { values, .. } = tree.values() {
        touch_cache_lines(values, |value| value.to_bits() as u32);
    }
}

/// Reads one word of each cache line of `items`. The CPU would drop this many consecutive prefetches.
fn touch_cache_lines<T>(items: &[T], read_word: impl Fn(&T) -> u32) {
    let line_len = CACHE_LINE_BYTES / size_of::<T>();
    let stream_lines = items.len().div_ceil(STREAM_COUNT * line_len);
    let mut checksum = 0;
    for line in 0..stream_lines {
        for stream in 0..STREAM_COUNT {
            checksum ^= items.get((stream * stream_lines + line) * line_len).map_or(0, &read_word);
        }
    }
    std::hint::black_box(checksum);
}
