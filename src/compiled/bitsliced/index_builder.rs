//! Computes the bitmap index of a tile of dense rows.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8, u32x8};
use fearless_simd_macros::simd;

use super::bitmap::{Bitmap, TILE_ROWS, WORD_COUNT};
use super::index_layout::{CategoricalFeature, IndexLayout, NumericFeature, TypedThresholds};
use super::thresholds::{MaskInts, Thresholds, compare_blocks};

/// Rows of feature values, at intervals of `stride` elements.
#[derive(Clone, Copy)]
pub(super) struct TileRows<'a, T> {
    pub values: &'a [T],
    pub stride: usize,
    /// In `1..=TILE_ROWS`.
    pub row_count: usize,
}

/// The values of one feature. The elements past the tile's row count are arbitrary.
#[repr(align(64))]
struct Column<T>([T; TILE_ROWS]);

impl<T> Column<T> {
    /// Copies `feature` from `rows`, and returns it in blocks of one value per bitmap word.
    #[inline(always)]
    fn gather_feature<U: Copy + Into<f64>>(
        &mut self,
        rows: TileRows<U>,
        feature: usize,
        convert: impl Fn(f64) -> T,
    ) -> &[[T; WORD_COUNT]] {
        let source = &rows.values[feature..=feature + (rows.row_count - 1) * rows.stride];
        for (row, value) in self.0[..rows.row_count].iter_mut().enumerate() {
            // SAFETY: `source` ends at the last row. A volatile read prevents a hardware gather.
            *value =
                convert(unsafe { source.as_ptr().add(row * rows.stride).read_volatile() }.into());
        }
        &self.0.as_chunks().0[..rows.row_count.div_ceil(WORD_COUNT)]
    }
}

/// A vector with one value for each word of a bitmap.
trait BlockVector<S: Simd>: SimdFloat<S, Element: From<f32>> {
    fn round_value(value: f64) -> Self::Element;

    fn narrow_words(words: MaskInts<S, Self>) -> u32x8<S>;
}

impl<S: Simd> BlockVector<S> for f32x8<S> {
    #[inline(always)]
    fn round_value(value: f64) -> f32 {
        value as f32
    }

    #[inline(always)]
    fn narrow_words(words: MaskInts<S, Self>) -> u32x8<S> {
        words.bitcast()
    }
}

impl<S: Simd> BlockVector<S> for f64x8<S> {
    #[inline(always)]
    fn round_value(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn narrow_words(words: MaskInts<S, Self>) -> u32x8<S> {
        let (low, high) = words.split();
        low.narrow(high).bitcast()
    }
}

/// Replaces each bitmap with the union of itself and the following ones.
#[inline(always)]
fn accumulate_suffixes<S: Simd>(simd: S, bitmaps: &mut [Bitmap]) {
    let mut union = Bitmap::EMPTY.load(simd);
    for bitmap in bitmaps.iter_mut().rev() {
        union |= bitmap.load(simd);
        *bitmap = Bitmap::from_vector(union);
    }
}

impl NumericFeature {
    /// Writes the feature's bitmaps. `column` and `ranks` are scratch space.
    #[inline(always)]
    fn index_rows<S: Simd, V: BlockVector<S>, T: Copy + Into<f64>>(
        &self,
        simd: S,
        thresholds: &Thresholds<V::Element>,
        rows: TileRows<T>,
        column: &mut Column<V::Element>,
        ranks: &mut Column<u32>,
        index: &mut [Bitmap],
    ) {
        let blocks = column.gather_feature(rows, self.feature, V::round_value);
        if let Some(low_bit_count) = self.low_bit_count {
            let ranks = &mut ranks.0[..blocks.len() * WORD_COUNT];
            thresholds.rank_values::<S, V>(simd, blocks.as_flattened(), ranks);
            self.index_ranks(simd, ranks, low_bit_count, index);
        } else {
            let bitmap_pairs = index[self.low_bitmaps.clone()].as_chunks_mut::<2>().0;
            for (&pair, bitmaps) in thresholds.list_pairs().iter().zip(bitmap_pairs) {
                let [first, second] = compare_blocks::<S, V>(simd, blocks, pair);
                bitmaps[0] = Bitmap::from_vector(V::narrow_words(first));
                bitmaps[1] = Bitmap::from_vector(V::narrow_words(second));
            }
        }
        let Some(start) = self.missing_right_start else { return };
        let mut words = V::Mask::splat(simd, false).to_vector();
        for block in blocks.iter().rev() {
            words = words + words - V::from_slice(simd, block).is_nan().to_vector();
        }
        let missing_rows = V::narrow_words(words);
        for (source, destination) in self.high_bitmaps.clone().zip(start..) {
            index[destination] = Bitmap::from_vector(index[source].load(simd) | missing_rows);
        }
    }

    /// Writes the range-encoded bitmaps of the two digits of `ranks`.
    #[inline(always)]
    fn index_ranks<S: Simd>(
        &self,
        simd: S,
        ranks: &[u32],
        low_bit_count: u32,
        index: &mut [Bitmap],
    ) {
        let [low_bitmaps, high_bitmaps] = index
            .get_disjoint_mut([self.low_bitmaps.clone(), self.high_bitmaps.clone()])
            .expect("each digit has its own bitmaps");
        low_bitmaps.fill(Bitmap::EMPTY);
        high_bitmaps.fill(Bitmap::EMPTY);
        for (bit, block) in ranks.as_chunks::<WORD_COUNT>().0.iter().enumerate() {
            for (word, &rank) in block.iter().enumerate() {
                // SAFETY: a rank is at most the threshold count, for which both digits have bitmaps.
                unsafe {
                    low_bitmaps
                        .get_unchecked_mut((rank & ((1 << low_bit_count) - 1)) as usize)
                        .0[word] |= 1 << bit;
                    high_bitmaps.get_unchecked_mut((rank >> low_bit_count) as usize).0[word] |=
                        1 << bit;
                }
            }
        }
        accumulate_suffixes(simd, low_bitmaps);
        accumulate_suffixes(simd, high_bitmaps);
    }
}

impl CategoricalFeature {
    /// Writes the bitmap of each split. `category_rows` is scratch space for one bitmap per
    /// category, and one for all other values. `categories` is scratch space too.
    #[inline(always)]
    fn index_values<S: Simd>(
        &self,
        simd: S,
        values: &[f64],
        categories: &mut Column<u32>,
        category_rows: &mut [Bitmap],
        index: &mut [Bitmap],
    ) {
        let category_rows = &mut category_rows[..=self.category_count];
        category_rows.fill(Bitmap::EMPTY);
        // A separate pass keeps the latency of the conversion out of the store addresses.
        for (category, &value) in categories.0.iter_mut().zip(values) {
            let code = if value.is_nan() { u32::MAX } else { value as u32 };
            *category = (code as usize).min(self.category_count) as u32;
        }
        for (bit, &block) in
            categories.0[..values.len()].as_chunks::<WORD_COUNT>().0.iter().enumerate()
        {
            for (word, category) in block.into_iter().enumerate() {
                category_rows[category as usize].0[word] |= 1 << bit;
            }
        }
        for (split, bitmap) in self.splits.iter().zip(&mut index[self.first_bitmap..]) {
            let mut right_rows = u32x8::splat(simd, if split.missing_right { u32::MAX } else { 0 });
            for &category in &split.non_default_categories {
                right_rows ^= category_rows[category as usize].load(simd);
            }
            *bitmap = Bitmap::from_vector(right_rows);
        }
    }
}

impl IndexLayout {
    /// Fills `index` for `rows`. `category_rows` is scratch space.
    #[simd]
    pub fn build_index<S: Simd, T: Copy + Into<f64>>(
        &self,
        simd: S,
        rows: TileRows<T>,
        category_rows: &mut [Bitmap],
        index: &mut [Bitmap],
    ) {
        let mut f32_column = Column([0.0; _]);
        let mut f64_column = Column([0.0; _]);
        let mut ranks = Column([0; _]);
        index[0] = Bitmap::FULL;
        index[1] = Bitmap::EMPTY;
        for feature in &self.numeric_features {
            match &feature.thresholds {
                TypedThresholds::F32(thresholds) => {
                    feature.index_rows::<S, f32x8<S>, T>(
                        simd,
                        thresholds,
                        rows,
                        &mut f32_column,
                        &mut ranks,
                        index,
                    );
                }
                TypedThresholds::F64(thresholds) => {
                    feature.index_rows::<S, f64x8<S>, T>(
                        simd,
                        thresholds,
                        rows,
                        &mut f64_column,
                        &mut ranks,
                        index,
                    );
                }
            }
        }
        for feature in &self.categorical_features {
            let values =
                f64_column.gather_feature(rows, feature.feature, |value| value).as_flattened();
            feature.index_values(simd, values, &mut ranks, category_rows, index);
        }
    }
}
