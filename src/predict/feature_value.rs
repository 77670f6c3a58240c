//! The representations of a feature value during tree traversal.

use bytemuck::TransparentWrapper;

use crate::tree::{Node, Tree};

/// A feature value as stored in a row buffer.
pub(super) trait FeatureValue: Copy + 'static {
    /// The value in slot 0 of every row. A leaf reads it, and must not route it right.
    const SENTINEL: Self;

    /// The number of rows that are interleaved in memory.
    const INTERLEAVED_ROWS: usize = 1;

    fn is_sentinel(self) -> bool;

    /// Converts `value`, which is NaN if it is missing.
    fn from_f64(value: f64) -> Self;

    /// Evaluates the split at `node`. Calls `get_tree` only if the condition is stored in the tree.
    fn goes_right<'a>(&self, node: &Node, get_tree: impl FnOnce() -> &'a Tree) -> bool;
}

/// A non-missing value, for trees that have only `f32` thresholds.
impl FeatureValue for f32 {
    const SENTINEL: f32 = f32::NEG_INFINITY;

    #[inline(always)]
    fn is_sentinel(self) -> bool {
        self == Self::SENTINEL
    }

    #[inline(always)]
    fn from_f64(value: f64) -> f32 {
        value as f32
    }

    #[inline(always)]
    fn goes_right<'a>(&self, node: &Node, _: impl FnOnce() -> &'a Tree) -> bool {
        node.exceeds_threshold_or_nan(*self)
    }
}

/// Like `f32`, for wide sparse rows. Their trees are deep and most rows follow the same path, so
/// interleaving the rows makes them share cache lines.
#[derive(Clone, Copy, Default)]
pub(super) struct InterleavedF32(f32);

impl FeatureValue for InterleavedF32 {
    const SENTINEL: Self = InterleavedF32(f32::SENTINEL);
    const INTERLEAVED_ROWS: usize = 16;

    #[inline(always)]
    fn is_sentinel(self) -> bool {
        self.0.is_sentinel()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        InterleavedF32(value as f32)
    }

    #[inline(always)]
    fn goes_right<'a>(&self, node: &Node, _: impl FnOnce() -> &'a Tree) -> bool {
        node.exceeds_threshold_or_nan(self.0)
    }
}

/// A possibly missing value, for trees that have only `f32` thresholds. Element 0 is read by nodes
/// that route missing values left, and element 1 by nodes that route them right.
impl FeatureValue for [f32; 2] {
    const SENTINEL: Self = [f32::SENTINEL; 2];

    #[inline(always)]
    fn is_sentinel(self) -> bool {
        self[0].is_sentinel()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        [(value as f32).max(f32::NEG_INFINITY), value as f32]
    }

    #[inline(always)]
    fn goes_right<'a>(&self, node: &Node, _: impl FnOnce() -> &'a Tree) -> bool {
        node.exceeds_threshold_or_nan(self[usize::from(node.missing_right())])
    }
}

/// Any value, for any tree.
impl FeatureValue for f64 {
    const SENTINEL: f64 = f64::NAN;

    #[inline(always)]
    fn is_sentinel(self) -> bool {
        self.is_nan()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn goes_right<'a>(&self, node: &Node, get_tree: impl FnOnce() -> &'a Tree) -> bool {
        get_tree().goes_right(node, *self)
    }
}

/// A non-missing value, for trees that have only numeric splits.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct NumericF64(f64);

// SAFETY: the type is a transparent wrapper, and has no invariant.
unsafe impl TransparentWrapper<f64> for NumericF64 {}

impl FeatureValue for NumericF64 {
    const SENTINEL: Self = NumericF64(f64::SENTINEL);

    #[inline(always)]
    fn is_sentinel(self) -> bool {
        self.0.is_sentinel()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        NumericF64(value)
    }

    #[inline(always)]
    fn goes_right<'a>(&self, node: &Node, get_tree: impl FnOnce() -> &'a Tree) -> bool {
        get_tree().exceeds_threshold(node, self.0)
    }
}

/// The kinds of non-finite value that occur in a batch.
#[derive(Default, Clone, Copy)]
pub(super) struct NonFiniteFlags {
    pub has_missing: bool,
    pub has_infinite: bool,
}

impl NonFiniteFlags {
    #[inline(always)]
    pub fn record_value(&mut self, value: f64) {
        self.has_missing |= value.is_nan();
        self.has_infinite |= value.is_infinite();
    }
}
