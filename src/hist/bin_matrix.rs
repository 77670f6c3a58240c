//! The bins of several features in row-major order, from which histograms are accumulated.
//!
//! A dense matrix holds a few feature bundles of one byte per row, so that its histogram fits in the L1
//! cache. A sparse matrix holds sparse features, and those with more than 256 bins, in CSR form.

use std::ops::Range;

use super::feature_bundle::FeatureBundle;
use crate::error::Result;
use crate::memory::try_zeroed;
use crate::parallel::Job;

/// Each bundle takes 4 kB of histogram, and an L1 cache has 32 to 48 kB.
pub(crate) const MAX_BUNDLES_PER_MATRIX: usize = 12;
/// The bins between the histograms of two bundles. With 256, equal codes would share a cache set.
pub(crate) const HISTOGRAM_STRIDE: usize = 260;
/// The rows of one parallel task of the transposition to row-major order.
const TRANSPOSE_TASK_ROWS: usize = 1 << 14;

/// Evaluates `$body` with the constant `$name` set to the bundle count of a dense matrix.
macro_rules! dispatch_bundle_count {
    ($bundle_count:expr, $name:ident => $body:block) => {
        dispatch_bundle_count!($bundle_count, $name => $body, 1 2 3 4 5 6 7 8 9 10 11)
    };
    ($bundle_count:expr, $name:ident => $body:block, $($count:literal)+) => {
        match $bundle_count {
            $($count => {
                const $name: usize = $count;
                $body
            })+
            _ => {
                const $name: usize = $crate::hist::bin_matrix::MAX_BUNDLES_PER_MATRIX;
                $body
            }
        }
    };
}
pub(super) use dispatch_bundle_count;

/// The bins of all rows.
pub(crate) enum BinStorage {
    /// The code of each bundle, for each row.
    Dense { codes: Vec<u8> },
    /// The histogram bins of each row, in ascending order.
    Sparse { row_offsets: Vec<usize>, bins: Vec<u32> },
}

/// Features whose histograms are built in one pass over the rows.
pub(crate) struct BinMatrix {
    pub storage: BinStorage,
    /// The histogram bins that rows are added to. A dense matrix has one range per bundle.
    pub accumulated_ranges: Vec<Range<usize>>,
}

impl BinMatrix {
    pub(super) fn from_bundles(bundles: &[&FeatureBundle], job: &Job) -> Result<BinMatrix> {
        let mut codes = try_zeroed(bundles[0].codes.len() * bundles.len())?;
        job.map(
            codes.chunks_mut(TRANSPOSE_TASK_ROWS * bundles.len()).enumerate(),
            |(task, codes)| {
                dispatch_bundle_count!(bundles.len(), COUNT => {
                    transpose_codes::<COUNT>(bundles, task * TRANSPOSE_TASK_ROWS, codes)
                });
                Ok(())
            },
        )?;
        let accumulated_ranges = list_bundle_ranges(bundles.iter().copied());
        Ok(BinMatrix { storage: BinStorage::Dense { codes }, accumulated_ranges })
    }

    /// The number of additions in a histogram of all rows.
    pub fn entry_count(&self) -> usize {
        match &self.storage {
            BinStorage::Dense { codes } => codes.len(),
            BinStorage::Sparse { bins, .. } => bins.len(),
        }
    }

    /// The length of its histogram.
    pub fn bin_count(&self) -> usize {
        match self.storage {
            BinStorage::Dense { .. } => self.accumulated_ranges.len() * HISTOGRAM_STRIDE,
            BinStorage::Sparse { .. } => self.accumulated_ranges[0].end,
        }
    }
}

/// Returns the histogram bins of each of `bundles`.
pub(super) fn list_bundle_ranges<'a>(
    bundles: impl Iterator<Item = &'a FeatureBundle>,
) -> Vec<Range<usize>> {
    let starts = (0..).step_by(HISTOGRAM_STRIDE);
    starts.zip(bundles).map(|(start, bundle)| start..start + bundle.code_count).collect()
}

/// Fills `output` with the codes of the rows from `start_row` on.
fn transpose_codes<const BUNDLE_COUNT: usize>(
    bundles: &[&FeatureBundle],
    start_row: usize,
    output: &mut [u8],
) {
    let rows = output.as_chunks_mut::<BUNDLE_COUNT>().0;
    let columns: [_; BUNDLE_COUNT] =
        std::array::from_fn(|index| &bundles[index].codes[start_row..][..rows.len()]);
    for (index, row) in rows.iter_mut().enumerate() {
        *row = columns.map(|column| column[index]);
    }
}
