//! Groups of features, each of which one thread searches for splits. No model depends on the grouping.

use std::ops::Range;
use std::sync::Arc;

use super::bin_matrix::{BinMatrix, BinStorage, HISTOGRAM_STRIDE, list_bundle_ranges};
use super::binning::{BinEdges, BinnedFeature};
use super::feature_bundle::{BundledFeature, FeatureBundle};
use crate::data::Ranks;
use crate::error::Result;
use crate::memory::try_zeroed;
use crate::parallel::Job;

/// The location of a feature in a dense group.
pub(crate) struct BundleLocation {
    /// The index of its bundle in the group.
    pub index: usize,
    /// The feature's bin for each code of that bundle.
    pub bin_by_code: Vec<u8>,
}

/// A feature within a group.
pub(crate) struct GroupedFeature {
    pub feature: usize,
    pub edges: BinEdges,
    /// Its bins in the group's histogram.
    pub bin_range: Range<usize>,
    /// The bin that is not accumulated, but computed as the total minus the other bins.
    pub implicit_bin: Option<usize>,
    /// Its range in the group's cumulative histogram.
    pub sum_range: Range<usize>,
    /// `None` in a sparse group.
    pub bundle: Option<BundleLocation>,
}

/// The features of a [`BinMatrix`], or those of some consecutive bundles of it.
pub(crate) struct FeatureGroup {
    pub matrix: Arc<BinMatrix>,
    /// The index of its first bundle in `matrix`. The groups of a matrix are adjacent, in this order.
    pub first_bundle: usize,
    /// The codes of each bundle. Empty if `matrix` is sparse.
    pub bundle_codes: Vec<Box<[u8]>>,
    /// In ascending order of the feature index.
    pub features: Vec<GroupedFeature>,
    /// The histogram bins that rows are added to.
    pub accumulated_ranges: Vec<Range<usize>>,
    /// Pairs of a bundle's histogram bin, and a feature's histogram bin that it is added to.
    pub bundle_bin_map: Vec<(u32, u32)>,
    /// The length of the histogram.
    pub bin_count: usize,
    /// The length of the cumulative histogram.
    pub sum_count: usize,
}

impl FeatureGroup {
    fn new(
        matrix: Arc<BinMatrix>,
        mut features: Vec<GroupedFeature>,
        accumulated_ranges: Vec<Range<usize>>,
    ) -> FeatureGroup {
        features.sort_unstable_by_key(|feature| feature.feature);
        let mut sum_count = 0;
        let mut bundle_bin_map = Vec::new();
        for feature in &mut features {
            feature.sum_range = sum_count..sum_count + feature.edges.sum_count();
            sum_count = feature.sum_range.end;
            if let (Some(bundle), Some(implicit_bin)) = (&feature.bundle, feature.implicit_bin) {
                let start_bin = feature.bin_range.start as u32;
                for (bundle_bin, &bin) in
                    (bundle.index * HISTOGRAM_STRIDE..).zip(&bundle.bin_by_code)
                {
                    if usize::from(bin) != implicit_bin {
                        bundle_bin_map.push((bundle_bin as u32, start_bin + u32::from(bin)));
                    }
                }
            }
        }
        let bundle_bin_map = interleave_destinations(bundle_bin_map);
        let end_bin = features.iter().map(|feature| feature.bin_range.end).max().unwrap_or(0);
        let bin_count = end_bin.max(accumulated_ranges.len() * HISTOGRAM_STRIDE);
        FeatureGroup {
            matrix,
            first_bundle: 0,
            bundle_codes: Vec::new(),
            features,
            accumulated_ranges,
            bundle_bin_map,
            bin_count,
            sum_count,
        }
    }

    /// Returns one group for each of `parts`. They share one matrix.
    pub(super) fn from_bundle_parts(
        parts: Vec<Vec<FeatureBundle>>,
        job: &Job,
    ) -> Result<Vec<FeatureGroup>> {
        let matrix =
            Arc::new(BinMatrix::from_bundles(&Vec::from_iter(parts.iter().flatten()), job)?);
        let mut next_bundle = 0;
        let create_group = |bundles: Vec<FeatureBundle>| {
            let first_bundle = next_bundle;
            next_bundle += bundles.len();
            FeatureGroup {
                first_bundle,
                ..FeatureGroup::from_bundles(Arc::clone(&matrix), bundles)
            }
        };
        Ok(parts.into_iter().map(create_group).collect())
    }

    fn from_bundles(matrix: Arc<BinMatrix>, bundles: Vec<FeatureBundle>) -> FeatureGroup {
        let accumulated_ranges = list_bundle_ranges(bundles.iter());
        let mut bundle_codes = Vec::new();
        let mut features = Vec::new();
        let mut next_free_bin = bundles.len() * HISTOGRAM_STRIDE;
        for (index, bundle) in bundles.into_iter().enumerate() {
            let bundle_start = index * HISTOGRAM_STRIDE;
            let is_shared = bundle.features.len() > 1;
            for BundledFeature { feature, edges, most_frequent_bin, bin_by_code } in bundle.features
            {
                let start_bin = if is_shared { next_free_bin } else { bundle_start };
                let bin_range = start_bin..start_bin + edges.bin_count();
                next_free_bin = next_free_bin.max(bin_range.end);
                features.push(GroupedFeature {
                    feature,
                    edges,
                    bin_range,
                    implicit_bin: is_shared.then_some(most_frequent_bin),
                    sum_range: 0..0,
                    bundle: Some(BundleLocation { index, bin_by_code }),
                });
            }
            bundle_codes.push(bundle.codes);
        }
        FeatureGroup { bundle_codes, ..FeatureGroup::new(matrix, features, accumulated_ranges) }
    }

    pub(super) fn from_sparse_features(
        binned_features: Vec<BinnedFeature>,
        row_count: usize,
    ) -> Result<Self> {
        // A sparse feature omits its zeros, even if another bin has more rows.
        let get_implicit_bin = |binned: &BinnedFeature| match binned.bins {
            Ranks::Sparse { default_rank, .. } => default_rank,
            _ => binned.most_frequent_bin,
        };
        // The counts are shifted by two, so that after the prefix sum `row_offsets[row + 1]` is the
        // write cursor of `row`, and after the writes it is the end of `row`.
        let mut row_offsets = try_zeroed(row_count + 2)?;
        for binned in &binned_features {
            let implicit_bin = get_implicit_bin(binned);
            binned.bins.for_each_entry(row_count, |row, bin| {
                row_offsets[row as usize + 2] += usize::from(bin != implicit_bin);
            });
        }
        for index in 2..row_offsets.len() {
            row_offsets[index] += row_offsets[index - 1];
        }
        let mut bins = try_zeroed(row_offsets[row_count + 1])?;
        let mut features = Vec::new();
        let mut bin_count = 0;
        for binned in binned_features {
            let implicit_bin = get_implicit_bin(&binned);
            let start_bin = bin_count;
            binned.bins.for_each_entry(row_count, |row, bin| {
                if bin != implicit_bin {
                    bins[row_offsets[row as usize + 1]] = start_bin as u32 + bin;
                    row_offsets[row as usize + 1] += 1;
                }
            });
            bin_count += binned.edges.bin_count();
            features.push(GroupedFeature {
                feature: binned.feature,
                edges: binned.edges,
                bin_range: start_bin..bin_count,
                implicit_bin: Some(implicit_bin as usize),
                sum_range: 0..0,
                bundle: None,
            });
        }
        let accumulated_ranges = Vec::from_iter(std::iter::once(0..bin_count));
        let storage = BinStorage::Sparse { row_offsets, bins };
        let matrix = BinMatrix { storage, accumulated_ranges: accumulated_ranges.clone() };
        Ok(FeatureGroup::new(Arc::new(matrix), features, accumulated_ranges))
    }
}

/// Orders pairs of a source and a destination so that consecutive ones have different destinations. An
/// addition to a bin has to wait for the previous one.
fn interleave_destinations(mut pairs: Vec<(u32, u32)>) -> Vec<(u32, u32)> {
    pairs.sort_unstable_by_key(|&(_, destination)| destination);
    let runs = pairs.chunk_by(|a, b| a.1 == b.1);
    let mut indexed_pairs = Vec::from_iter(runs.flat_map(|run| run.iter().copied().enumerate()));
    indexed_pairs.sort_unstable_by_key(|&(index, (_, destination))| (index, destination));
    indexed_pairs.into_iter().map(|(_, pair)| pair).collect()
}

/// Iterates over the distinct matrices of `groups`.
pub(super) fn iter_matrices(groups: &[FeatureGroup]) -> impl Iterator<Item = &BinMatrix> {
    groups.iter().filter(|group| group.first_bundle == 0).map(|group| &*group.matrix)
}
