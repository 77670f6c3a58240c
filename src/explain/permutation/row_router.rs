//! Evaluates split conditions on stored rows, with the bounds check done once per row.

use crate::explain::row_store::{DenseRows, SparseRows, ValueLookup};
use crate::tree::{Node, Tree};

/// Rows that can be routed at a node. A leaf never routes a row right.
pub(super) trait RowRouter: ValueLookup {
    /// A reference to a row.
    type Handle: Copy + Default;

    /// Returns a handle for `row`, or panics unless the row exists and has `slot_count` slots. It
    /// also checks the sentinel in slot 0, which is what keeps a traversal at its leaf.
    fn row_handle(&self, row: u32, slot_count: usize) -> Self::Handle;

    /// # Safety
    /// `handle` must come from [`RowRouter::row_handle`], with `slot_count > node.slot()`.
    unsafe fn goes_right(&self, tree: &Tree, node: &Node, handle: Self::Handle) -> bool;
}

/// Rows that support every kind of split, and missing values.
pub(super) trait F64Rows: ValueLookup {}

impl F64Rows for DenseRows<f64> {}
impl F64Rows for SparseRows {}

/// A handle is the row's index.
impl<R: F64Rows> RowRouter for R {
    type Handle = usize;

    #[inline(always)]
    fn row_handle(&self, row: u32, _slot_count: usize) -> usize {
        assert!(self.get(row as usize, 0).is_nan());
        row as usize
    }

    #[inline(always)]
    unsafe fn goes_right(&self, tree: &Tree, node: &Node, handle: usize) -> bool {
        tree.goes_right(node, self.get(handle, node.slot()))
    }
}

/// Valid only for trees that have only `f32` thresholds. A handle points to the row's slot 0.
impl RowRouter for DenseRows<f32> {
    type Handle = *const f32;

    #[inline(always)]
    fn row_handle(&self, row: u32, slot_count: usize) -> *const f32 {
        let (values, stride) = self.values_and_stride();
        let slots = &values[row as usize * stride..][..slot_count];
        assert!(slots[0] == f32::NEG_INFINITY);
        slots.as_ptr()
    }

    #[inline(always)]
    unsafe fn goes_right(&self, _: &Tree, node: &Node, handle: *const f32) -> bool {
        // SAFETY: `row_handle` checked that all slots of the row are within `self`.
        let value = unsafe { *handle.add(node.slot()) };
        // No value is NaN. This form of the comparison compiles to a single carry flag.
        node.exceeds_threshold_or_nan(value)
    }
}
