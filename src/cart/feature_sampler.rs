//! Draws the features that a node's split search evaluates, and decides when drawing stops.

use crate::data::RankedFeatures;
use crate::rng::{Rng, RngKey};

/// A set of features that are known to be constant in a node, and so in all its descendants.
///
/// It is only an optimization: a constant feature still counts as drawn, as in scikit-learn. So it
/// suffices to track the 128 features with the fewest distinct values.
#[derive(Clone, Copy, Default)]
pub(super) struct ConstantFeatures {
    low_bits: u64,
    high_bits: u64,
}

impl ConstantFeatures {
    #[inline(always)]
    fn to_bits(self) -> u128 {
        u128::from(self.high_bits) << 64 | u128::from(self.low_bits)
    }

    #[inline]
    pub fn insert(&mut self, feature: SampledFeature) {
        let bits = self.to_bits() | 1u128.unbounded_shl(feature.constant_bit);
        *self = ConstantFeatures { low_bits: bits as u64, high_bits: (bits >> 64) as u64 };
    }

    #[inline]
    pub fn contains(&self, feature: SampledFeature) -> bool {
        self.to_bits().unbounded_shr(feature.constant_bit) & 1 == 1
    }
}

/// A feature index, with its bit in [`ConstantFeatures`].
#[derive(Clone, Copy, Default)]
pub(super) struct SampledFeature {
    pub feature: u32,
    constant_bit: u32,
}

impl SampledFeature {
    pub const NONE: SampledFeature = SampledFeature { feature: 0, constant_bit: u32::MAX };

    /// The key of this feature's random stream in a node. Keys 0 and 1 belong to the children.
    #[inline]
    pub fn rng_key(self, node_key: RngKey) -> RngKey {
        node_key.child(2 + u64::from(self.feature))
    }

    /// The position of the random threshold within this feature's range in a node, in `[0, 1)`.
    #[inline(always)]
    pub fn draw_fraction(self, node_key: RngKey) -> f64 {
        (self.rng_key(node_key).0 >> 11) as i64 as f64 / (1u64 << 53) as f64
    }

    /// The random threshold of a numeric feature whose values in a node range from `low` to `high`.
    #[inline(always)]
    pub fn draw_threshold(self, node_key: RngKey, low: f64, high: f64) -> f64 {
        let fraction = self.draw_fraction(node_key);
        low * (1.0 - fraction) + high * fraction
    }
}

/// The draw state of one node. It is separate from the sampler so that it can stay in registers.
pub(super) struct FeatureDraw {
    rng: Rng,
    /// The number of features to draw. It starts at `max_features`, and can increase.
    limit: usize,
}

/// The result of a node's split search over the features drawn so far.
#[derive(Clone, Copy)]
pub(super) struct SearchProgress {
    pub row_count: usize,
    /// Whether an allowed split was found.
    pub has_split: bool,
    /// Whether a drawn feature varies, and the best split is not merely a fallback.
    pub has_usable_feature: bool,
}

/// An order that visits all features by repeatedly adding `stride` modulo their count.
#[derive(Clone, Copy)]
struct CyclicOrder {
    /// The index of the feature that was drawn last.
    index: usize,
    stride: usize,
}

/// Samples features without replacement, by a Fisher-Yates shuffle that advances on demand.
#[derive(Clone, Default)]
pub(super) struct FeatureSampler {
    /// Whether any of the features is categorical.
    pub has_categorical: bool,
    features: Vec<SampledFeature>,
    /// The swaps of the shuffle, for undoing it. Every node starts from the same order, so that its
    /// draws depend only on its key.
    swap_indices: Vec<u32>,
    drawn_count: usize,
    /// The number of features that are shuffled, or visited by [`FeatureSampler::peek_features`].
    shuffled_count: usize,
    /// The strides that are coprime to the feature count, and so visit every feature.
    coprime_strides: Vec<u32>,
    /// Replaces the shuffle in a node that draws all features.
    cyclic_order: Option<CyclicOrder>,
}

fn compute_gcd(first: u32, second: u32) -> u32 {
    if second == 0 { first } else { compute_gcd(second, first % second) }
}

/// Whether all splits of a node have the same gain, so that the first one found is the best.
#[inline(always)]
fn accepts_first_split(row_count: usize) -> bool {
    row_count == 2
}

impl FeatureSampler {
    /// Creates a sampler of the features whose indices are in `subset`.
    pub fn new(ranked_features: &RankedFeatures, subset: &[u32]) -> FeatureSampler {
        let get_column = |feature: u32| &ranked_features.columns[feature as usize];
        let mut features = Vec::from_iter(
            subset.iter().map(|&feature| SampledFeature { feature, constant_bit: 0 }),
        );
        let mut by_rank_count = Vec::from_iter(features.iter_mut());
        by_rank_count.sort_by_key(|sampled| get_column(sampled.feature).rank_count);
        for (sampled, bit) in by_rank_count.into_iter().zip(0..) {
            sampled.constant_bit = bit;
        }
        let feature_count = features.len() as u32;
        let is_coprime = |&stride: &u32| compute_gcd(feature_count, stride) == 1;
        FeatureSampler {
            has_categorical: subset.iter().any(|&feature| get_column(feature).is_categorical),
            swap_indices: vec![0; features.len()],
            features,
            drawn_count: 0,
            shuffled_count: 0,
            coprime_strides: (1..=feature_count).filter(is_coprime).collect(),
            cyclic_order: None,
        }
    }

    #[inline(always)]
    pub fn feature_count(&self) -> usize {
        self.features.len()
    }

    /// All features, in an unspecified order.
    pub fn features(&self) -> impl Iterator<Item = SampledFeature> {
        self.features.iter().copied()
    }

    /// Whether the current node has drawn every feature.
    #[inline(always)]
    pub fn is_exhausted(&self) -> bool {
        self.drawn_count >= self.feature_count()
    }

    /// Whether the current node has drawn fewer features than its limit.
    #[inline(always)]
    pub fn is_below_limit(&self, draw: &FeatureDraw) -> bool {
        self.drawn_count < draw.limit
    }

    /// The number of features that a node should evaluate together, at most `max_batch_size`.
    #[inline(always)]
    pub fn limit_batch_size(row_count: usize, max_batch_size: usize) -> usize {
        if accepts_first_split(row_count) { 1 } else { max_batch_size }
    }

    /// Restores the initial order, and starts a node that draws `max_features` features, which must
    /// not exceed the feature count.
    ///
    /// If the node draws all features, their order only breaks ties. A random start and stride are
    /// then as good as a shuffle: of any two features, each is equally likely to be drawn first.
    #[inline(always)]
    pub fn start_node(&mut self, node_key: RngKey, max_features: usize) -> FeatureDraw {
        let mut rng = node_key.to_rng();
        if self.cyclic_order.is_none() {
            for index in (0..self.shuffled_count).rev() {
                self.features.swap(index, self.swap_indices[index] as usize);
            }
        }
        self.drawn_count = 0;
        self.shuffled_count = 0;
        self.cyclic_order = (max_features == self.feature_count()).then(|| CyclicOrder {
            index: rng.next_below(max_features),
            stride: self.coprime_strides[rng.next_below(self.coprime_strides.len())] as usize,
        });
        FeatureDraw { rng, limit: max_features }
    }

    /// Returns whether the node must draw another batch. As in scikit-learn, drawing continues past
    /// `max_features`, one feature at a time, until a feature is usable.
    #[inline(always)]
    pub fn continue_drawing(&self, draw: &mut FeatureDraw, progress: SearchProgress) -> bool {
        if self.is_exhausted() || (progress.has_split && accepts_first_split(progress.row_count)) {
            return false;
        }
        if self.is_below_limit(draw) {
            return true;
        }
        draw.limit += 1;
        !progress.has_usable_feature
    }

    /// Excludes one drawn feature from the count towards `max_features`.
    #[inline(always)]
    pub fn discount_feature(&self, draw: &mut FeatureDraw) {
        draw.limit = self.feature_count().min(draw.limit + 1);
    }

    /// Draws until the limit is reached or `feature_batch` is full, omitting `constant_features`.
    /// Returns the number of features in the batch.
    #[inline(always)]
    pub fn draw_features(
        &mut self,
        draw: &mut FeatureDraw,
        constant_features: ConstantFeatures,
        feature_batch: &mut [SampledFeature],
    ) -> usize {
        let mut batch_size = 0;
        while self.is_below_limit(draw) && batch_size < feature_batch.len() {
            let feature = self.draw_feature(draw);
            feature_batch[batch_size] = feature;
            batch_size += usize::from(!constant_features.contains(feature));
        }
        batch_size
    }

    /// Draws one feature, regardless of the limit. The sampler must not be exhausted.
    #[inline(always)]
    pub fn draw_feature(&mut self, draw: &mut FeatureDraw) -> SampledFeature {
        self.drawn_count += 1;
        if let Some(order) = &mut self.cyclic_order {
            let next_index = order.index + order.stride;
            order.index = next_index.min(next_index.wrapping_sub(self.features.len()));
            return self.features[order.index];
        }
        if self.shuffled_count < self.drawn_count {
            self.shuffle_next(&mut draw.rng)
        } else {
            self.features[self.drawn_count - 1]
        }
    }

    /// Calls `visit` on the unvisited features among the next `2 * distance`, unless the next
    /// `distance` were all visited. It does not change which features are drawn.
    #[inline(always)]
    pub fn peek_features(
        &mut self,
        draw: &mut FeatureDraw,
        distance: usize,
        mut visit: impl FnMut(SampledFeature),
    ) {
        if self.shuffled_count >= self.drawn_count + distance {
            return;
        }
        let end = self.feature_count().min(self.drawn_count + 2 * distance);
        let Some(CyclicOrder { index, stride }) = self.cyclic_order else {
            for _ in self.shuffled_count..end {
                visit(self.shuffle_next(&mut draw.rng));
            }
            return;
        };
        let start = self.shuffled_count.max(self.drawn_count);
        for offset in start - self.drawn_count..end - self.drawn_count {
            visit(self.features[(index + (offset + 1) * stride) % self.feature_count()]);
        }
        self.shuffled_count = end;
    }

    /// Performs one step of the shuffle, and returns the feature that it selects.
    #[inline(always)]
    fn shuffle_next(&mut self, rng: &mut Rng) -> SampledFeature {
        let index = self.shuffled_count;
        let swap_index = index + rng.next_below(self.feature_count() - index);
        let feature = self.features[swap_index];
        self.features.swap(index, swap_index);
        self.swap_indices[index] = swap_index as u32;
        self.shuffled_count = index + 1;
        feature
    }
}
