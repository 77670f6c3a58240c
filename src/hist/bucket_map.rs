//! A monotonic map from feature values to buckets that each hold few rows.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

/// The bucket of missing values.
pub(super) const MISSING_BUCKET: u16 = 0;
/// The largest number of buckets on one side of the median. Both sides must fit in a `u16`.
const MAX_SIDE_LEN: usize = (1 << 15) - 1;
/// With more buckets, scanning them would take longer than sorting the rows that they exclude.
const MIN_ROWS_PER_SIDE_BUCKET: usize = 4;

/// Buckets have equal widths near the median, and grow geometrically with the distance from it. That
/// also divides heavy tails evenly.
pub(super) struct BucketMap {
    median: f64,
    /// The distance from the median at which the widths start to grow.
    spread: f64,
    /// The bits that the logarithm of a distance is shifted by, below and above the median.
    shifts: [u32; 2],
    side_len: u64,
}

impl BucketMap {
    /// Fits the map to a `sample` of a column of `row_count` rows. Returns `None` if more than a
    /// quarter of its values are repeats, or if a quartile is infinite.
    pub fn from_sample(sample: &[f64], row_count: usize) -> Option<BucketMap> {
        let mut values = Vec::from_iter(sample.iter().copied().filter(|value| !value.is_nan()));
        let value_count = values.len();
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        let last_index = values.len().checked_sub(1)?;
        let [min, lower_quartile, median, upper_quartile, max] =
            std::array::from_fn(|quartile| values[quartile * last_index / 4]);
        let spread = (median - lower_quartile).min(upper_quartile - median);
        if 4 * values.len() < 3 * value_count || !spread.is_normal() {
            return None;
        }
        let side_len = (row_count / MIN_ROWS_PER_SIDE_BUCKET).clamp(1, MAX_SIDE_LEN) as u64;
        // The other rows can be more extreme than the sample.
        let compute_shift =
            |distance: f64| (compute_log_distance(2.0 * distance, spread) / side_len).bit_width();
        let shifts = [median - min, max - median].map(compute_shift);
        Some(BucketMap { median, spread, shifts, side_len })
    }

    pub fn bucket_count(&self) -> usize {
        2 * self.side_len as usize + 1
    }

    /// Writes the bucket of each of `values`. The compiler vectorizes the loop.
    #[simd]
    pub fn find_buckets<S: Simd>(&self, _simd: S, values: &[f64], buckets: &mut [u16]) {
        let BucketMap { median, spread, shifts: [low_shift, high_shift], side_len } = *self;
        for (bucket, &value) in buckets.iter_mut().zip(values) {
            let is_low = value < median;
            let log_distance = compute_log_distance((value - median).abs(), spread);
            let shifted =
                if is_low { log_distance >> low_shift } else { log_distance >> high_shift };
            let offset = (shifted as i64).min(side_len as i64 - 1);
            let index = side_len as i64 + if is_low { -offset } else { offset + 1 };
            *bucket = if value.is_nan() { MISSING_BUCKET } else { index as u16 };
        }
    }
}

/// Approximates `log2(1 + distance / spread)` monotonically, with 52 fractional bits.
#[inline(always)]
fn compute_log_distance(distance: f64, spread: f64) -> u64 {
    (distance + spread).to_bits().wrapping_sub(spread.to_bits()) & i64::MAX as u64
}
