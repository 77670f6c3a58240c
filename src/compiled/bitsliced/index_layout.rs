//! The layout of a tile's bitmap index, from which every split condition follows.
//!
//! A feature with few thresholds has one bitmap per threshold. Otherwise a value's rank among the
//! thresholds is split into two digits, and each digit is range-encoded: bitmap `d` has the rows
//! whose digit is at least `d`. That takes about `2 * sqrt(threshold_count)` bitmaps.

use std::ops::Range;

use super::bitmap::{BitmapOffset, TILE_ROWS};
use super::thresholds::Thresholds;
use crate::data::{from_order_key, to_order_key};
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_push, try_reserve, try_with_capacity};
use crate::parallel::Job;
use crate::tree::{Split, SplitRule};

/// A shorter sort takes about as long as waking a thread.
const MIN_PARALLEL_SORT_LEN: usize = 4096;
/// The index starts with a full and an empty bitmap: the high digit of a feature that has none.
pub(super) const CONSTANT_BITMAP_COUNT: usize = 2;

/// The rows that go right are `index[high + 1] | index[high] & index[low]`.
#[derive(Clone, Copy, Default)]
pub(super) struct Condition {
    pub high: BitmapOffset,
    pub low: BitmapOffset,
}

impl Condition {
    /// A placeholder for the condition of the split at `list_index` of a [`SplitList`].
    #[inline]
    pub fn from_list_index(list_index: u32) -> Condition {
        Condition { low: BitmapOffset::from_index(list_index as usize), ..Condition::default() }
    }

    /// The inverse of [`Condition::from_list_index`].
    #[inline]
    pub fn to_list_index(self) -> usize {
        self.low.to_index()
    }
}

pub(super) enum TypedThresholds {
    /// The values are rounded to `f32` before they are compared.
    F32(Thresholds<f32>),
    F64(Thresholds<f64>),
}

pub(super) struct NumericFeature {
    pub feature: usize,
    pub thresholds: TypedThresholds,
    /// The number of bits in a rank's low digit, if the thresholds are searched.
    pub low_bit_count: Option<u32>,
    /// One bitmap per threshold, or the bitmaps of the low digit.
    pub low_bitmaps: Range<usize>,
    pub high_bitmaps: Range<usize>,
    /// If some split sends missing values right, the start of a copy of `high_bitmaps` that
    /// includes those rows.
    pub missing_right_start: Option<usize>,
}

/// The condition of a categorical split.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CategorySplit {
    pub non_default_categories: Vec<u32>,
    pub missing_right: bool,
}

pub(super) struct CategoricalFeature {
    pub feature: usize,
    /// One more than the largest category in `splits`.
    pub category_count: usize,
    /// Distinct conditions, with one bitmap each from `first_bitmap`.
    pub splits: Vec<CategorySplit>,
    pub first_bitmap: usize,
}

#[derive(Default)]
pub(super) struct IndexLayout {
    pub numeric_features: Vec<NumericFeature>,
    pub categorical_features: Vec<CategoricalFeature>,
    pub bitmap_count: usize,
}

/// A threshold split, packed so that an integer sort orders by feature and then by threshold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ThresholdUse(u128);

impl ThresholdUse {
    fn new(split: &Split, threshold: f64, split_index: usize) -> ThresholdUse {
        let is_f32 = matches!(split.rule, SplitRule::ThresholdF32(_));
        let flags = u128::from(is_f32) << 1 | u128::from(split.missing_right);
        let key = u128::from(to_order_key(threshold));
        ThresholdUse((split.feature as u128) << 96 | key << 32 | (split_index as u128) << 2 | flags)
    }

    fn shift_index(self, offset: usize) -> ThresholdUse {
        ThresholdUse(self.0 + ((offset as u128) << 2))
    }

    fn feature(&self) -> usize {
        (self.0 >> 96) as usize
    }

    fn order_key(&self) -> u64 {
        (self.0 >> 32) as u64
    }

    fn split_index(&self) -> usize {
        self.0 as u32 as usize >> 2
    }

    fn is_f32(&self) -> bool {
        self.0 & 2 != 0
    }

    fn missing_right(&self) -> bool {
        self.0 & 1 != 0
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct CategoryUse {
    feature: usize,
    split: CategorySplit,
    split_index: usize,
}

/// Splits that need a condition, each with its index in the list.
pub(super) struct SplitList {
    threshold_uses: Vec<ThresholdUse>,
    category_uses: Vec<CategoryUse>,
}

impl SplitList {
    /// Keeps a split index within 30 bits. A split adds at most four bitmaps to the index.
    const MAX_SPLIT_COUNT: usize = BitmapOffset::MAX_COUNT / 8;

    pub fn try_with_capacity(split_count: usize) -> Result<SplitList> {
        Ok(SplitList { threshold_uses: try_with_capacity(split_count)?, category_uses: Vec::new() })
    }

    pub fn split_count(&self) -> usize {
        self.threshold_uses.len() + self.category_uses.len()
    }

    /// Adds `split`, and returns its index, or `None` if it is unsupported.
    #[inline]
    pub fn add_split(&mut self, split: Split) -> Result<Option<u32>> {
        let split_index = self.split_count();
        if let SplitRule::Categories { non_default_categories, .. } = split.rule {
            let category_use = CategoryUse {
                feature: split.feature,
                split: CategorySplit { non_default_categories, missing_right: split.missing_right },
                split_index,
            };
            try_push(&mut self.category_uses, category_use)?;
        } else {
            let threshold = split.rule.threshold();
            if threshold.is_nan() {
                return Ok(None);
            }
            try_push(&mut self.threshold_uses, ThresholdUse::new(&split, threshold, split_index))?;
        }
        Ok((split_index < Self::MAX_SPLIT_COUNT).then_some(split_index as u32))
    }

    /// Appends `other`, and returns whether the total count is supported.
    pub fn append_list(&mut self, other: SplitList) -> Result<bool> {
        let offset = self.split_count();
        if offset == 0 {
            *self = other;
            return Ok(true);
        }
        try_reserve(&mut self.threshold_uses, other.threshold_uses.len())?;
        try_reserve(&mut self.category_uses, other.category_uses.len())?;
        self.threshold_uses
            .extend(other.threshold_uses.into_iter().map(|entry| entry.shift_index(offset)));
        self.category_uses.extend(
            other
                .category_uses
                .into_iter()
                .map(|entry| CategoryUse { split_index: entry.split_index + offset, ..entry }),
        );
        Ok(self.split_count() <= Self::MAX_SPLIT_COUNT)
    }

    /// Assigns the bitmaps. Returns their layout, and the condition of each split.
    pub fn build_layout(mut self, job: &Job) -> Result<(IndexLayout, Vec<Condition>)> {
        let mut layout = IndexLayout { bitmap_count: CONSTANT_BITMAP_COUNT, ..Default::default() };
        let mut conditions = try_filled(Condition::default(), self.split_count())?;
        sort_in_parallel(&mut self.threshold_uses, job)?;
        for uses in self.threshold_uses.chunk_by(|left, right| left.feature() == right.feature()) {
            layout.add_numeric_feature(uses, &mut conditions)?;
        }
        self.category_uses.sort_unstable();
        for CategoryUse { feature, split, split_index } in self.category_uses {
            let low = BitmapOffset::from_index(layout.add_category_split(feature, split)?);
            conditions[split_index] = Condition { high: BitmapOffset::from_index(0), low };
        }
        Ok((layout, conditions))
    }
}

/// Partitions `items` into one range per thread, and sorts those in parallel.
fn sort_in_parallel<T: Ord + Send>(items: &mut [T], job: &Job) -> Result<()> {
    let mut ranges = vec![items];
    while 2 * ranges.len() <= job.thread_count() && ranges[0].len() > MIN_PARALLEL_SORT_LEN {
        let halves = job.map(ranges, |range| {
            let (low, _, high) = range.select_nth_unstable(range.len() / 2);
            Ok([low, high])
        })?;
        ranges = halves.into_flattened();
    }
    job.map(ranges, |range| {
        range.sort_unstable();
        Ok(())
    })?;
    Ok(())
}

impl IndexLayout {
    fn allocate_bitmaps(&mut self, count: usize) -> Range<usize> {
        self.bitmap_count += count;
        self.bitmap_count - count..self.bitmap_count
    }

    /// Adds the feature of `uses`, which are sorted, and writes their `conditions`.
    fn add_numeric_feature(
        &mut self,
        uses: &[ThresholdUse],
        conditions: &mut [Condition],
    ) -> Result<()> {
        let mut keys = try_collect(uses.iter().map(ThresholdUse::order_key))?;
        keys.dedup();
        // `SplitRule::threshold` rounds to the threshold of an `f32` rule.
        let values = keys.iter().map(|&key| from_order_key(key));
        let thresholds = if uses.iter().all(ThresholdUse::is_f32) {
            TypedThresholds::F32(Thresholds::new(values.map(|value| value as f32))?)
        } else {
            TypedThresholds::F64(Thresholds::new(values)?)
        };
        let is_searched = match &thresholds {
            TypedThresholds::F32(thresholds) => thresholds.is_searched(),
            TypedThresholds::F64(thresholds) => thresholds.is_searched(),
        };
        let low_bit_count = is_searched.then(|| keys.len().ilog2().div_ceil(2));
        let mut feature = NumericFeature {
            feature: uses[0].feature(),
            low_bit_count,
            low_bitmaps: self.allocate_bitmaps(match low_bit_count {
                Some(bit_count) => (1 << bit_count) + 1,
                None => keys.len().next_multiple_of(2),
            }),
            high_bitmaps: match low_bit_count {
                Some(bit_count) => self.allocate_bitmaps((keys.len() >> bit_count) + 2),
                None => 0..CONSTANT_BITMAP_COUNT,
            },
            missing_right_start: None,
            thresholds,
        };
        if uses.iter().any(ThresholdUse::missing_right) {
            let copy = self.allocate_bitmaps(feature.high_bitmaps.len());
            feature.missing_right_start = Some(copy.start);
        }
        let mut rank = 0;
        for threshold_use in uses {
            rank += usize::from(threshold_use.order_key() != keys[rank]);
            conditions[threshold_use.split_index()] =
                feature.get_condition(rank, threshold_use.missing_right());
        }
        try_push(&mut self.numeric_features, feature)
    }

    /// Returns the bitmap of `split`. The calls must be in ascending order of their arguments.
    fn add_category_split(&mut self, feature: usize, split: CategorySplit) -> Result<usize> {
        let features = &mut self.categorical_features;
        if features.last().is_none_or(|last| last.feature != feature) {
            let first_bitmap = self.bitmap_count;
            let splits = Vec::new();
            try_push(
                features,
                CategoricalFeature { feature, category_count: 0, splits, first_bitmap },
            )?;
        }
        let last = features.last_mut().expect("the feature has been added");
        if last.splits.last() != Some(&split) {
            let end = split.non_default_categories.last().map_or(0, |&last| last as usize + 1);
            last.category_count = last.category_count.max(end);
            try_push(&mut last.splits, split)?;
            self.bitmap_count += 1;
        }
        Ok(self.bitmap_count - 1)
    }

    /// Estimates the cycles to index a tile of `row_count` rows, as measured on AVX2.
    pub fn estimate_cycles(&self, row_count: usize) -> usize {
        let numeric_cycles =
            self.numeric_features.iter().map(|feature| match &feature.thresholds {
                TypedThresholds::F32(thresholds) => thresholds.estimate_tile_cycles(),
                TypedThresholds::F64(thresholds) => thresholds.estimate_tile_cycles(),
            });
        let categorical_cycles = self.categorical_features.iter().map(|feature| {
            let splits = feature.splits.iter();
            let entry_count: usize = splits.map(|split| split.non_default_categories.len()).sum();
            4 * row_count + feature.category_count + 12 * feature.splits.len() + entry_count
        });
        numeric_cycles.sum::<usize>() * row_count / TILE_ROWS
            + 40 * self.numeric_features.len()
            + categorical_cycles.sum::<usize>()
            + 2 * self.bitmap_count
    }
}

impl NumericFeature {
    /// Returns the condition that a value exceeds the threshold of the given `rank`.
    #[inline]
    fn get_condition(&self, rank: usize, missing_right: bool) -> Condition {
        let high_start = self.missing_right_start.filter(|_| missing_right);
        let mut high = high_start.unwrap_or(self.high_bitmaps.start);
        let mut low = self.low_bitmaps.start;
        if let Some(low_bit_count) = self.low_bit_count {
            high += rank >> low_bit_count;
            low += (rank & ((1 << low_bit_count) - 1)) + 1;
        } else {
            low += rank;
        }
        Condition { high: BitmapOffset::from_index(high), low: BitmapOffset::from_index(low) }
    }
}
