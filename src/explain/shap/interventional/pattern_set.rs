//! Removes duplicates among the patterns of the rows at a leaf.

use crate::error::Result;
use crate::memory::try_resize;

/// The hash table takes half of a 32 KiB L1 cache, and patterns of this many slots never collide.
const HASH_BITS: u32 = 12;

/// The distinct patterns of a sequence. After a hash collision, a pattern can be listed again.
pub(super) struct PatternSet {
    /// By hash, an index into `patterns`. Entries are verified, so the table is never cleared.
    index_by_hash: Box<[u32; 1 << HASH_BITS]>,
    patterns: Vec<u64>,
    pattern_count: usize,
    indices: Vec<u32>,
    row_count: usize,
}

impl Default for PatternSet {
    fn default() -> PatternSet {
        PatternSet {
            index_by_hash: Box::new([0; 1 << HASH_BITS]),
            patterns: Vec::new(),
            pattern_count: 0,
            indices: Vec::new(),
            row_count: 0,
        }
    }
}

impl PatternSet {
    /// Replaces the contents with `row_patterns`. The loop has no data-dependent branch.
    #[inline(always)]
    pub fn assign_rows(&mut self, row_patterns: impl ExactSizeIterator<Item = u64>) -> Result<()> {
        self.row_count = row_patterns.len();
        if self.indices.len() < self.row_count {
            try_resize(&mut self.indices, self.row_count, 0)?;
            try_resize(&mut self.patterns, self.row_count, 0)?;
        }
        let patterns = self.patterns.as_mut_slice();
        let index_by_hash = &mut *self.index_by_hash;
        let mut pattern_count = 0;
        for (pattern, index) in row_patterns.zip(&mut self.indices) {
            let hash = pattern ^ pattern >> HASH_BITS ^ pattern >> (2 * HASH_BITS);
            let entry = &mut index_by_hash[hash as usize % (1 << HASH_BITS)];
            patterns[pattern_count as usize] = pattern;
            let candidate = (*entry).min(pattern_count);
            let is_match = patterns[candidate as usize] == pattern;
            *index = std::hint::select_unpredictable(is_match, candidate, pattern_count);
            *entry = *index;
            pattern_count += u32::from(*index == pattern_count);
        }
        self.pattern_count = pattern_count as usize;
        Ok(())
    }

    /// The patterns, in order of first occurrence.
    pub fn patterns(&self) -> &[u64] {
        &self.patterns[..self.pattern_count]
    }

    /// The index of each row's pattern.
    pub fn indices(&self) -> &[u32] {
        &self.indices[..self.row_count]
    }
}
