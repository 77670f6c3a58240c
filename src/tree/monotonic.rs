//! Bounds on node values under monotonic constraints, shared by both tree learners.

/// The closed interval that contains the values of a node and of its descendants.
#[derive(Clone, Copy)]
pub(crate) struct Bounds {
    pub low: f64,
    pub high: f64,
}

impl Bounds {
    pub const UNBOUNDED: Bounds = Bounds { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn clamp(self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }

    /// Returns the bounds of the left and the right child of a split.
    ///
    /// If `monotonic_sign` is nonzero, they meet at `midpoint`, the mean of the children's values.
    pub fn split_at(self, midpoint: f64, monotonic_sign: i8) -> [Bounds; 2] {
        let boundary = self.clamp(midpoint);
        let lower = Bounds { high: boundary, ..self };
        let upper = Bounds { low: boundary, ..self };
        match monotonic_sign {
            0 => [self; 2],
            1.. => [lower, upper],
            ..0 => [upper, lower],
        }
    }
}
