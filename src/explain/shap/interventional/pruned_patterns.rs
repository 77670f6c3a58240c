//! The kernel for large trees, with one mask of background rows at a time. Each explained row
//! carries the mask of the background rows whose patterns are disjoint from its own, and leaves the
//! traversal when that mask is empty. In a full tree, a row reaches about a tenth of the leaves.

use fearless_simd::prelude::*;

use super::bit_sets::{MASK_ROWS, RowMask, mask_first_rows};
use super::columns::KernelInput;
use super::leaf_solver::{LeafBackground, LeafSolver};
use super::shap_sums::ShapSums;
use crate::error::Result;
use crate::memory::{try_push, try_reserve, try_resize};
use crate::simd::{SIMD_PADDING, compress_lanes, load, mask_first_lanes, store};

/// The 32-bit fields of a row's state are the words of its background mask, the two words of its
/// pattern's complement, and its row index. Failing a slot clears bits in all but the last.
const MASK_FIELDS: usize = MASK_ROWS / u32::BITS as usize;
const PATTERN_FIELD: usize = MASK_FIELDS;
const ROW_FIELD: usize = PATTERN_FIELD + 2;
const FIELD_COUNT: usize = ROW_FIELD + 1;

/// With up to this many columns, each has a slot from the root on. A leaf's table then matches the
/// layout of the sums, and adding it as vectors is faster than scattering fewer slots. At 28
/// columns it is slower.
const MAX_PREASSIGNED_SLOTS: usize = 16;

/// A node that the traversal has yet to visit.
#[derive(Clone, Copy)]
struct PendingNode {
    node: usize,
    slot_count: usize,
    /// The start of its `slot_count` entries in [`PrunedPatterns::slot_masks`].
    mask_offset: usize,
    /// The start of its `row_count` entries in each of [`PrunedPatterns::fields`].
    field_offset: usize,
    row_count: usize,
}

/// The buffers of the kernel. They are valid for one block of rows.
#[derive(Default)]
pub(super) struct PrunedPatterns {
    stack: Vec<PendingNode>,
    /// The states of the rows of the pending nodes. Padding lanes hold valid row indices.
    fields: [Vec<u32>; FIELD_COUNT],
    /// For each pending node and slot, the background rows that do not fail it.
    slot_masks: Vec<RowMask>,
    has_preassigned_slots: bool,
    solver: LeafSolver,
}

impl PrunedPatterns {
    /// `input.background` must have at most [`MASK_ROWS`] rows.
    #[inline(always)]
    pub fn add_tree<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        sums: &mut ShapSums,
    ) -> Result<()> {
        let row_count = input.rows.row_count();
        self.reserve_fields(row_count)?;
        let initial_state = create_state(mask_first_rows(input.background.row_count()), u64::MAX);
        for (field, &value) in self.fields.iter_mut().zip(&initial_state[..ROW_FIELD]) {
            field[..row_count].fill(value);
        }
        self.fields[ROW_FIELD]
            .iter_mut()
            .zip(0..row_count as u32)
            .for_each(|(field, row)| *field = row);
        let column_count = input.rows.column_count();
        self.has_preassigned_slots = column_count <= MAX_PREASSIGNED_SLOTS;
        let slot_count = if self.has_preassigned_slots { column_count } else { 0 };
        self.slot_masks.clear();
        for slot in 0..slot_count {
            self.solver.path.assign_slot(slot, slot as u32);
            try_push(&mut self.slot_masks, RowMask::MAX)?;
        }
        let root = PendingNode { node: 0, slot_count, mask_offset: 0, field_offset: 0, row_count };
        try_push(&mut self.stack, root)?;
        while let Some(pending) = self.stack.pop() {
            self.slot_masks.truncate(pending.mask_offset + pending.slot_count);
            if let Some(left_child) = input.tree.tree.left_child(pending.node) {
                input.job.check_cancelled()?;
                self.visit_split(simd, input, pending, left_child)?;
            } else if sums.select_leaf(input.tree, pending.node) {
                self.add_leaf(simd, input, pending, sums)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn reserve_fields(&mut self, len: usize) -> Result<()> {
        if self.fields[ROW_FIELD].len() < len + SIMD_PADDING {
            for field in &mut self.fields {
                try_resize(field, len + SIMD_PADDING, 0)?;
            }
        }
        Ok(())
    }

    /// Pushes the children that any row reaches. The right child reuses the parent's storage.
    #[inline(always)]
    fn visit_split<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        parent: PendingNode,
        left_child: usize,
    ) -> Result<()> {
        let KernelInput { tree, rows, background, .. } = *input;
        let slot =
            self.solver.path.assign_slot(parent.slot_count, tree.column_by_node[parent.node]);
        let slot_count = parent.slot_count.max(slot + 1);
        let mut right = PendingNode { node: left_child + 1, slot_count, row_count: 0, ..parent };
        let mut left = PendingNode {
            node: left_child,
            mask_offset: parent.mask_offset + slot_count,
            field_offset: parent.field_offset + parent.row_count + SIMD_PADDING,
            ..right
        };

        let mut right_background: RowMask = 0;
        let background_column = background.get_split_column(tree, parent.node);
        for vector in (0..background.row_count().div_ceil(S::u32s::LEN)).rev() {
            let goes_right = background_column.route_from(simd, vector * S::u32s::LEN);
            right_background =
                right_background << S::u32s::LEN | RowMask::from(goes_right.to_bitmask());
        }
        try_reserve(&mut self.slot_masks, slot_count + 1)?;
        self.slot_masks.resize(left.mask_offset, RowMask::MAX);
        self.slot_masks.extend_from_within(parent.mask_offset..);
        self.slot_masks[left.mask_offset + slot] &= !right_background;
        self.slot_masks[right.mask_offset + slot] &= right_background;
        let left_failure = create_state(self.slot_masks[left.mask_offset + slot], !(1 << slot));
        let right_failure = create_state(self.slot_masks[right.mask_offset + slot], !(1 << slot));

        self.reserve_fields(left.field_offset + parent.row_count)?;
        let len = left.field_offset + parent.row_count + SIMD_PADDING;
        let mut fields = self.fields.each_mut().map(|field| &mut field[..len]);
        let column = rows.get_split_column(tree, parent.node);
        let slot_bits = create_state(0, 1 << slot);
        for start in (0..parent.row_count).step_by(S::u32s::LEN) {
            let mut state = [S::u32s::splat(simd, 0); FIELD_COUNT];
            for (field, lanes) in state.iter_mut().enumerate() {
                *lanes = load(simd, fields[field], parent.field_offset + start);
            }
            let row_indices = &fields[ROW_FIELD][parent.field_offset + start..][..S::u32s::LEN];
            let goes_right = column.route_rows(
                simd,
                #[inline(always)]
                |lane| row_indices[lane] as usize,
            );
            let slot_lanes = (state[PATTERN_FIELD] & slot_bits[PATTERN_FIELD])
                | (state[PATTERN_FIELD + 1] & slot_bits[PATTERN_FIELD + 1]);
            let has_failed = slot_lanes.simd_eq(0);
            let lanes =
                RowLanes::<S> { state, is_valid: mask_first_lanes(simd, parent.row_count - start) };
            lanes.append_to(&mut left, has_failed | goes_right, &left_failure, &mut fields);
            lanes.append_to(&mut right, has_failed | !goes_right, &right_failure, &mut fields);
        }
        for child in [right, left] {
            if child.row_count > 0 {
                try_push(&mut self.stack, child)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_leaf<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        leaf: PendingNode,
        sums: &mut ShapSums,
    ) -> Result<()> {
        let get_field = |field: usize| &self.fields[field][leaf.field_offset..][..leaf.row_count];
        let words = get_field(PATTERN_FIELD).iter().zip(get_field(PATTERN_FIELD + 1));
        self.solver.patterns.assign_rows(
            words.map(|(&low, &high)| !(u64::from(high) << u32::BITS | u64::from(low))),
        )?;
        let background = LeafBackground {
            slot_count: leaf.slot_count,
            masks: &self.slot_masks[leaf.mask_offset..],
            multiplicities: &[1.0; MASK_ROWS][..input.background.row_count()],
        };
        let table = self.solver.solve_leaf(simd, &background, input.job)?;
        if self.has_preassigned_slots {
            sums.add_vectors_to_rows(simd, &table, get_field(ROW_FIELD));
        } else {
            sums.scatter_to_rows(&table, get_field(ROW_FIELD));
        }
        Ok(())
    }
}

/// Splits a background mask and the complement of a pattern into fields. All bits of the row index
/// are set.
#[inline(always)]
fn create_state(mask: RowMask, pattern_complement: u64) -> [u32; FIELD_COUNT] {
    std::array::from_fn(|field| match field {
        ..PATTERN_FIELD => (mask >> (field as u32 * u32::BITS)) as u32,
        PATTERN_FIELD..ROW_FIELD => {
            (pattern_complement >> ((field - PATTERN_FIELD) as u32 * u32::BITS)) as u32
        }
        _ => u32::MAX,
    })
}

/// The states of one vector of rows.
struct RowLanes<S: Simd> {
    state: [S::u32s; FIELD_COUNT],
    is_valid: S::mask32s,
}

impl<S: Simd> RowLanes<S> {
    /// Intersects the states of the rows in `fails` with `failure`, and appends the rows whose mask
    /// is not empty to `child`.
    #[inline(always)]
    fn append_to(
        &self,
        child: &mut PendingNode,
        fails: S::mask32s,
        failure: &[u32; FIELD_COUNT],
        fields: &mut [&mut [u32]; FIELD_COUNT],
    ) {
        let mut state = self.state;
        for field in 0..ROW_FIELD {
            state[field] = fails.select(state[field] & failure[field], state[field]);
        }
        let mut mask_union = state[0];
        for &lanes in &state[1..MASK_FIELDS] {
            mask_union |= lanes;
        }
        let is_kept = self.is_valid & mask_union.simd_ne(0);
        let offset = child.field_offset + child.row_count;
        for field in 0..FIELD_COUNT {
            store(compress_lanes::<S>(state[field], is_kept), fields[field], offset);
        }
        child.row_count += is_kept.to_bitmask().count_ones() as usize;
    }
}
