//! Sets of categories, packed into one pool of words per tree.
//!
//! A set is a header, `word_count << 1 | is_bitset`, and then either a bitset or a sorted list.

/// A bitset has constant-time lookup, so it is preferred up to this multiple of the list's size.
const MAX_BITSET_SIZE_RATIO: usize = 2;

/// An upper bound on the words that [`append_category_set`] appends.
pub(super) fn count_max_words(categories: &[u32]) -> usize {
    1 + MAX_BITSET_SIZE_RATIO * categories.len()
}

/// Appends the set of `categories`, which must be ascending.
pub(super) fn append_category_set(pool: &mut Vec<u32>, categories: &[u32]) {
    let word_count = categories.last().map_or(0, |&max_category| max_category as usize / 32 + 1);
    if word_count > MAX_BITSET_SIZE_RATIO * categories.len() {
        pool.push((categories.len() as u32) << 1);
        pool.extend_from_slice(categories);
        return;
    }
    pool.push((word_count as u32) << 1 | 1);
    let start = pool.len();
    pool.resize(start + word_count, 0);
    for &category in categories {
        pool[start + category as usize / 32] |= 1 << (category % 32);
    }
}

/// A view of the set that starts at the first word of a pool slice.
#[derive(Clone, Copy)]
pub(super) struct CategorySet<'a>(pub &'a [u32]);

impl<'a> CategorySet<'a> {
    #[inline]
    fn is_list(self) -> bool {
        self.0[0] & 1 == 0
    }

    #[inline]
    fn words(self) -> &'a [u32] {
        &self.0[1..][..self.0[0] as usize >> 1]
    }

    /// The set that follows this one in the pool.
    pub fn next_set(self) -> CategorySet<'a> {
        CategorySet(&self.0[1 + self.words().len()..])
    }

    #[inline]
    pub fn contains(self, category: u32) -> bool {
        if self.is_list() {
            return self.words().binary_search(&category).is_ok();
        }
        self.words()
            .get(category as usize / 32)
            .is_some_and(|word| word >> (category % 32) & 1 == 1)
    }

    pub fn to_vec(self) -> Vec<u32> {
        if self.is_list() { self.words().to_vec() } else { list_set_bits(self.words()) }
    }
}

/// Returns the indices of the set bits in ascending order.
pub(super) fn list_set_bits(words: &[u32]) -> Vec<u32> {
    let mut indices = Vec::new();
    for (&(mut word), bit_offset) in words.iter().zip((0..).step_by(32)) {
        while word != 0 {
            indices.push(bit_offset + word.trailing_zeros());
            word &= word - 1;
        }
    }
    indices
}
