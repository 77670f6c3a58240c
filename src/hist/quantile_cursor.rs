//! Finds the values that end the quantile bins of a feature.

/// Tracks the cumulative weight of a feature's values in ascending order.
pub(super) struct QuantileCursor {
    total_weight: u128,
    bin_count: u128,
    /// Multiplied by `bin_count`, so that quantile `k` is reached at `k * total_weight`.
    cumulative_weight: u128,
    next_boundary: u128,
}

impl QuantileCursor {
    pub fn new(total_weight: u64, bin_count: usize) -> QuantileCursor {
        let total_weight = u128::from(total_weight.max(1));
        QuantileCursor {
            total_weight,
            bin_count: bin_count as u128,
            cumulative_weight: 0,
            next_boundary: total_weight,
        }
    }

    /// Adds the `weight` of the next values, and returns whether that reaches another quantile.
    #[inline]
    pub fn add_weight(&mut self, weight: u64) -> bool {
        self.cumulative_weight += u128::from(weight) * self.bin_count;
        let is_boundary = self.cumulative_weight >= self.next_boundary;
        if is_boundary {
            self.next_boundary =
                (self.cumulative_weight / self.total_weight + 1) * self.total_weight;
        }
        is_boundary
    }
}
