//! Packs the ranks of several features into 32-bit words, so that entire rows are cheap to move.

use std::cmp::Reverse;
use std::sync::OnceLock;

use super::{RankedColumn, Ranks};
use crate::error::Result;
use crate::memory::try_zeroed;

/// The bit field that holds a feature's rank.
#[derive(Clone, Copy, Default)]
pub(crate) struct RankField {
    pub word_index: u32,
    pub shift: u32,
    pub mask: u32,
    /// Whether the field is in the bit stream, where it may continue in the next word.
    pub is_streamed: bool,
}

/// The layout of a dense dataset's features in the words of a row.
///
/// A word holds at most one field of more than 16 bits. If that wastes enough words, those fields
/// form a contiguous bit stream instead, which follows the other words.
pub(crate) struct RankPacking {
    pub fields: Vec<RankField>,
    /// The features of the bit stream, in its order.
    pub streamed_features: Vec<usize>,
    stream_word_count: usize,
    features_by_word: Vec<Vec<usize>>,
    /// The column of each word that holds several features, built on first use.
    packed_words: OnceLock<Result<Vec<Option<Ranks>>>>,
}

/// Two narrower fields fit in a word. The tests stream the fields of their small problems too.
const MIN_STREAMED_BITS: u32 = if cfg!(test) { 6 } else { 17 };
/// The minimum number of words that the bit stream must save, because its fields are slower to read.
const MIN_SAVED_WORDS: usize = 2;

impl RankPacking {
    /// Assigns the features outside the bit stream to words by best-fit decreasing bin packing.
    pub fn new(columns: &[RankedColumn]) -> RankPacking {
        let count_bits = |feature: usize| columns[feature].count_rank_bits();
        let mut features = Vec::from_iter(0..columns.len());
        features.sort_by_key(|&feature| Reverse(count_bits(feature)));
        let create_field = |feature: usize, bit_offset: u64, is_streamed: bool| RankField {
            word_index: (bit_offset / u64::from(u32::BITS)) as u32,
            shift: (bit_offset % u64::from(u32::BITS)) as u32,
            mask: u32::MAX >> (u32::BITS - count_bits(feature)),
            is_streamed,
        };
        let count_words = |features: &[usize]| {
            let bit_counts = features.iter().map(|&feature| count_bits(feature) as usize);
            bit_counts.sum::<usize>().div_ceil(u32::BITS as usize)
        };
        let wide_count =
            features.partition_point(|&feature| count_bits(feature) >= MIN_STREAMED_BITS);
        let uses_stream = count_words(&features[..wide_count]) + MIN_SAVED_WORDS <= wide_count;
        let streamed_features =
            Vec::from_iter(features.drain(..usize::from(uses_stream) * wide_count));
        let mut fields = vec![RankField::default(); columns.len()];
        let mut features_by_word = Vec::<Vec<usize>>::new();
        let mut words_by_free_bits = vec![Vec::new(); u32::BITS as usize + 1];
        for feature in features {
            let bit_count = count_bits(feature);
            let best_fit = (bit_count..u32::BITS).find_map(|free_bits| {
                Some((words_by_free_bits[free_bits as usize].pop()?, free_bits))
            });
            let (word_index, free_bits) = best_fit.unwrap_or_else(|| {
                features_by_word.push(Vec::new());
                (features_by_word.len() as u32 - 1, u32::BITS)
            });
            let word_end = u64::from(word_index + 1) * u64::from(u32::BITS);
            fields[feature] = create_field(feature, word_end - u64::from(free_bits), false);
            features_by_word[word_index as usize].push(feature);
            words_by_free_bits[(free_bits - bit_count) as usize].push(word_index);
        }
        let mut bit_offset = features_by_word.len() as u64 * u64::from(u32::BITS);
        for &feature in &streamed_features {
            fields[feature] = create_field(feature, bit_offset, true);
            bit_offset += u64::from(count_bits(feature));
        }
        RankPacking {
            fields,
            stream_word_count: count_words(&streamed_features),
            streamed_features,
            features_by_word,
            packed_words: OnceLock::new(),
        }
    }

    /// The number of words per row.
    pub fn word_count(&self) -> usize {
        self.features_by_word.len() + self.stream_word_count
    }

    /// Returns one column of `row_count` values for each word before the bit stream.
    pub fn try_word_columns<'a>(
        &'a self,
        columns: &'a [RankedColumn],
        row_count: usize,
    ) -> Result<impl Iterator<Item = &'a Ranks>> {
        let pack_if_shared = |features: &Vec<usize>| {
            (features.len() > 1).then(|| self.pack_word(features, columns, row_count)).transpose()
        };
        let packed_words = self
            .packed_words
            .get_or_init(|| self.features_by_word.iter().map(pack_if_shared).collect())
            .as_ref()
            .map_err(Clone::clone)?;
        let words = packed_words.iter().zip(&self.features_by_word);
        Ok(words.map(|(word, features)| word.as_ref().unwrap_or(&columns[features[0]].ranks)))
    }

    fn pack_word(
        &self,
        features: &[usize],
        columns: &[RankedColumn],
        row_count: usize,
    ) -> Result<Ranks> {
        fn insert_field<T: Copy + Into<u32>>(words: &mut [u32], ranks: &[T], shift: u32) {
            words.iter_mut().zip(ranks).for_each(|(word, &rank)| *word |= rank.into() << shift);
        }
        let mut words = try_zeroed(row_count)?;
        for &feature in features {
            let shift = self.fields[feature].shift;
            match &columns[feature].ranks {
                Ranks::U8(ranks) => insert_field(&mut words, ranks, shift),
                Ranks::U16(ranks) => insert_field(&mut words, ranks, shift),
                Ranks::U32(ranks) => insert_field(&mut words, ranks, shift),
                Ranks::Sparse { .. } => unreachable!("sparse columns are not packed"),
            }
        }
        Ok(Ranks::U32(words.into()))
    }
}
