//! Sorts and looks up large sets of texts, such as the categories of an identifier column.

use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::memory::try_collect;

/// Returns the index of one occurrence of each distinct text, in ascending order of the texts.
pub fn sort_distinct(texts: &[impl AsRef<[u8]>]) -> Result<Vec<usize>> {
    // Comparing inline prefixes avoids a cache miss for each comparison.
    let mut entries = try_collect(texts.iter().enumerate().map(|(index, text)| {
        let text = text.as_ref();
        let mut prefix = [0; 16];
        let length = text.len().min(prefix.len());
        prefix[..length].copy_from_slice(&text[..length]);
        (u128::from_be_bytes(prefix), index)
    }))?;
    let compare = |first: &(u128, usize), second: &(u128, usize)| {
        first.0.cmp(&second.0).then_with(|| texts[first.1].as_ref().cmp(texts[second.1].as_ref()))
    };
    entries.sort_unstable_by(compare);
    entries.dedup_by(|first, second| compare(first, second).is_eq());
    try_collect(entries.into_iter().map(|(_, index)| index))
}

/// Returns the index of each of `texts` in `categories`, or -1 if it is absent.
pub fn find_indices<Text: AsRef<[u8]>>(categories: &[Text], texts: &[Text]) -> Result<Vec<i64>> {
    let mut index_by_text = FxHashMap::default();
    index_by_text.try_reserve(categories.len())?;
    index_by_text.extend(categories.iter().map(Text::as_ref).zip(0..));
    try_collect(texts.iter().map(|text| index_by_text.get(text.as_ref()).copied().unwrap_or(-1)))
}

/// Assigns consecutive codes to texts in order of first occurrence.
#[derive(Default)]
pub struct TextFactorizer<'a> {
    code_by_text: FxHashMap<&'a str, i64>,
}

impl<'a> TextFactorizer<'a> {
    /// Returns the code of `text`. It equals the number of distinct texts so far if `text` is new.
    pub fn assign_code(&mut self, text: &'a str) -> Result<i64> {
        self.code_by_text.try_reserve(1)?;
        let next_code = self.code_by_text.len() as i64;
        Ok(*self.code_by_text.entry(text).or_insert(next_code))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            ..ProptestConfig::default()
        })]

        #[test]
        fn sort_and_lookup_match_reference(
            texts in prop::collection::vec("(a{15})?[\0abé]{0,3}", 0..40),
            queries in prop::collection::vec("(a{15})?[\0abé]{0,3}", 0..10),
        ) {
            let expected = Vec::from_iter(BTreeSet::from_iter(texts.iter().cloned()));
            let indices = sort_distinct(&texts)?;
            prop_assert_eq!(&Vec::from_iter(indices.iter().map(|&index| texts[index].clone())), &expected);
            for (query, actual) in queries.iter().zip(find_indices(&expected, &queries)?) {
                prop_assert_eq!(actual, expected.binary_search(query).map_or(-1, |index| index as i64));
            }
        }
    }
}
