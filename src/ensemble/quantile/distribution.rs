//! The conditional distribution of one row's target, and its quantiles.

/// Keeps rounding from deciding where the cumulative weight equals a quantile exactly.
const ROUNDING_FACTOR: f64 = 1.0 - 1e-12;

/// A neighborhood whose cumulative weight is found by bisection.
pub(super) struct LargeNeighborhood<'a> {
    pub ranks: &'a [u32],
    pub cumulative_weights: &'a [f64],
    /// The factor from a row weight to its weight in the distribution.
    pub scale: f64,
    /// The number of `ranks` below the start, the end and the midpoint of the search interval.
    pub start: usize,
    pub end: usize,
    pub midpoint: usize,
}

impl LargeNeighborhood<'_> {
    /// The weight of the first `count` ranks.
    pub fn get_prefix_weight(&self, count: usize) -> f64 {
        if count == 0 || self.cumulative_weights.is_empty() {
            count as f64
        } else {
            self.cumulative_weights[count - 1]
        }
    }
}

/// The conditional distribution of one row's target, over the ranks.
#[derive(Default)]
pub(super) struct TargetDistribution<'a> {
    /// By rank, the weight from enumerated neighborhoods. All zero between rows.
    pub weights: Vec<f64>,
    /// The ranks that have such weight.
    pub support: Vec<u32>,
    /// For each of `support`, the cumulative weight.
    pub cumulative_weights: Vec<f64>,
    pub large_neighborhoods: Vec<LargeNeighborhood<'a>>,
}

impl TargetDistribution<'_> {
    /// Sorts `support`, and moves `weights` into `cumulative_weights`.
    pub fn accumulate_weights(&mut self) {
        self.support.sort_unstable();
        self.cumulative_weights.clear();
        let mut total = 0.0;
        self.cumulative_weights.extend(self.support.iter().map(|&rank| {
            total += std::mem::take(&mut self.weights[rank as usize]);
            total
        }));
    }

    /// Returns the lowest rank in the support whose cumulative probability is at least `quantile`.
    pub fn find_quantile(&mut self, quantile: f64) -> u32 {
        let mut total = self.cumulative_weights.last().copied().unwrap_or(0.0);
        if self.large_neighborhoods.is_empty() {
            let required_weight = quantile * total * ROUNDING_FACTOR;
            let index = self.cumulative_weights.partition_point(|&sum| sum < required_weight);
            return self.support[index.min(self.support.len() - 1)];
        }
        let mut low = self.support.first().copied().unwrap_or(u32::MAX);
        let mut high = self.support.last().copied().unwrap_or(0);
        for neighborhood in &mut self.large_neighborhoods {
            neighborhood.start = 0;
            neighborhood.end = neighborhood.ranks.len();
            total += neighborhood.scale * neighborhood.get_prefix_weight(neighborhood.end);
            low = low.min(neighborhood.ranks[0]);
            high = high.max(neighborhood.ranks[neighborhood.end - 1]);
        }
        while low < high {
            let midpoint = low.midpoint(high);
            let count = self.support.partition_point(|&rank| rank <= midpoint);
            let mut weight =
                count.checked_sub(1).map_or(0.0, |index| self.cumulative_weights[index]);
            for neighborhood in &mut self.large_neighborhoods {
                let ranks = &neighborhood.ranks[neighborhood.start..neighborhood.end];
                neighborhood.midpoint =
                    neighborhood.start + ranks.partition_point(|&rank| rank <= midpoint);
                weight +=
                    neighborhood.scale * neighborhood.get_prefix_weight(neighborhood.midpoint);
            }
            let neighborhoods = self.large_neighborhoods.iter_mut();
            if weight < quantile * total * ROUNDING_FACTOR {
                low = midpoint + 1;
                neighborhoods.for_each(|neighborhood| neighborhood.start = neighborhood.midpoint);
            } else {
                high = midpoint;
                neighborhoods.for_each(|neighborhood| neighborhood.end = neighborhood.midpoint);
            }
        }
        low
    }
}
