//! Feature bundling: features with few bins share one byte per row, whose code identifies one of the
//! combinations of bins that occur.

use super::binning::{BinEdges, BinnedFeature};
use crate::data::Ranks;
use crate::error::Result;
use crate::memory::try_filled;
use crate::parallel::Job;

/// The number of distinct values of a byte.
pub(super) const MAX_CODE_COUNT: usize = 256;
/// Unbundling a histogram costs time at every node, so each code of a bundle needs this many rows.
const MIN_ROWS_PER_CODE: usize = 64;
/// The rows of one parallel task of a merge, which takes about 15 microseconds.
const ROWS_PER_TASK: usize = 1 << 14;

/// A feature within a bundle.
pub(super) struct BundledFeature {
    pub feature: usize,
    pub edges: BinEdges,
    pub most_frequent_bin: usize,
    pub bin_by_code: Vec<u8>,
}

/// One code per row, which encodes the bins of one or more features.
pub(super) struct FeatureBundle {
    pub codes: Box<[u8]>,
    pub code_count: usize,
    pub features: Vec<BundledFeature>,
}

impl FeatureBundle {
    fn new(binned: BinnedFeature, row_count: usize) -> Result<FeatureBundle> {
        let BinnedFeature { feature, edges, bins, most_frequent_bin, .. } = binned;
        let codes = match bins {
            Ranks::U8(codes) => codes,
            _ => {
                let default_bin =
                    if let Ranks::Sparse { default_rank, .. } = bins { default_rank } else { 0 };
                let mut codes = try_filled(default_bin as u8, row_count)?;
                bins.for_each_entry(row_count, |row, bin| codes[row as usize] = bin as u8);
                codes.into()
            }
        };
        let code_count = edges.bin_count();
        let features = vec![BundledFeature {
            feature,
            edges,
            most_frequent_bin: most_frequent_bin as usize,
            bin_by_code: (0..code_count).map(|bin| bin as u8).collect(),
        }];
        Ok(FeatureBundle { codes, code_count, features })
    }

    /// Moves the features of `other` into this bundle, unless that needs more than `max_code_count`
    /// codes. Returns whether it did.
    fn try_merge(
        &mut self,
        other: &mut FeatureBundle,
        max_code_count: usize,
        job: &Job,
    ) -> Result<bool> {
        let pair_count = other.code_count << 8;
        let mark_pairs = |(codes, other_codes): (&[u8], &[u8])| {
            let mut marks = vec![0u8; pair_count];
            for (&code, &other_code) in codes.iter().zip(other_codes) {
                marks[pack_pair(code, other_code)] = 1;
            }
            Ok(marks)
        };
        let exceeds_limit = |marks: &[u8]| {
            marks.iter().map(|&mark| usize::from(mark)).sum::<usize>() > max_code_count
        };
        // It first marks the pairs that occur with 1, and then holds their new codes.
        let mut chunks = self.codes.chunks(ROWS_PER_TASK).zip(other.codes.chunks(ROWS_PER_TASK));
        let mut code_by_pair = mark_pairs(chunks.next().unwrap_or_default())?;
        // The first chunk rejects most merges.
        if !exceeds_limit(&code_by_pair) {
            job.fold_in_order(
                chunks,
                || (),
                |(), chunk| mark_pairs(chunk),
                |marks| {
                    code_by_pair
                        .iter_mut()
                        .zip(marks)
                        .for_each(|(mark, other_mark)| *mark |= other_mark)
                },
            )?;
        }
        if exceeds_limit(&code_by_pair) {
            return Ok(false);
        }
        let pairs = Vec::from_iter((0..code_by_pair.len()).filter(|&pair| code_by_pair[pair] == 1));
        for (code, &pair) in pairs.iter().enumerate() {
            code_by_pair[pair] = code as u8;
        }
        let chunks = self.codes.chunks_mut(ROWS_PER_TASK).zip(other.codes.chunks(ROWS_PER_TASK));
        job.map(chunks, |(codes, other_codes)| {
            let code_by_pair = &code_by_pair[..];
            for (code, &other_code) in codes.iter_mut().zip(other_codes) {
                *code = code_by_pair[pack_pair(*code, other_code)];
            }
            Ok(())
        })?;
        for (features, shift) in [(&mut self.features, 0), (&mut other.features, 8)] {
            for BundledFeature { bin_by_code, .. } in features {
                *bin_by_code = pairs.iter().map(|pair| bin_by_code[pair >> shift & 0xff]).collect();
            }
        }
        self.features.append(&mut other.features);
        self.code_count = pairs.len();
        Ok(true)
    }
}

#[inline(always)]
fn pack_pair(code: u8, other_code: u8) -> usize {
    usize::from(other_code) << 8 | usize::from(code)
}

/// Bundles `features` greedily, in ascending order of their bin count.
pub(super) fn bundle_features(
    mut features: Vec<BinnedFeature>,
    row_count: usize,
    job: &Job,
) -> Result<Vec<FeatureBundle>> {
    features.sort_by_key(|feature| feature.edges.bin_count());
    let max_code_count = (row_count / MIN_ROWS_PER_CODE).min(MAX_CODE_COUNT);
    let mut bundles = Vec::<FeatureBundle>::new();
    for feature in features {
        job.check_cancelled()?;
        let mut bundle = FeatureBundle::new(feature, row_count)?;
        if 2 * bundle.code_count <= max_code_count
            && let Some(last) = bundles.last_mut()
            && last.try_merge(&mut bundle, max_code_count, job)?
        {
            continue;
        }
        bundles.push(bundle);
    }
    Ok(bundles)
}
