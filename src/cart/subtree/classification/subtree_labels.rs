//! The classes of a subtree's rows, numbered from 0 for each output.

use fearless_simd::prelude::*;

use crate::cart::context::{NodeState, TreeContext};
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::cart::row_table::RowTable;
use crate::data::Targets;
use crate::simd::{load, store};

/// The maximum number of outputs that have several classes in one subtree.
const MAX_OUTPUTS: u32 = 32;

/// An output other than the first. The rows are not sorted by its classes.
#[derive(Default)]
pub(super) struct UnsortedOutput {
    /// The class index of each row.
    pub classes: CompactedRows,
    /// The [`RowMask`] of each class.
    rows_by_class: [u32; MAX_SUBTREE_ROWS],
    pub class_count: usize,
}

impl UnsortedOutput {
    /// Numbers the `labels` of `rows` in the order of their first occurrence.
    #[inline(always)]
    fn from_labels<S: Simd>(simd: S, labels: &CompactedRows, rows: RowMask) -> Self {
        let mut output = UnsortedOutput::default();
        let mut remaining_rows = rows;
        while remaining_rows.0 != 0 {
            let label = labels.0[remaining_rows.first_row()];
            let class = S::u32s::splat(simd, output.class_count as u32);
            let mut class_rows = 0;
            for offset in (0..MAX_SUBTREE_ROWS).step_by(S::u32s::LEN) {
                let has_label = load::<S, S::u32s>(simd, &labels.0, offset).simd_eq(label);
                let classes = has_label.select(class, load(simd, &output.classes.0, offset));
                store(classes, &mut output.classes.0, offset);
                class_rows |= (has_label.to_bitmask() as u32) << offset;
            }
            output.rows_by_class[output.class_count] = class_rows;
            output.class_count += 1;
            remaining_rows.0 &= !class_rows;
        }
        output
    }

    /// Whether all `rows` have the same class.
    #[inline(always)]
    pub fn is_pure(&self, rows: RowMask) -> bool {
        let class = self.classes.0[rows.first_row()] as usize;
        rows.0 & !self.rows_by_class[class % MAX_SUBTREE_ROWS] == 0
    }
}

#[derive(Default)]
pub(super) struct SubtreeLabels {
    /// Three bytes per row. From the lowest: row index, weight, and class index in the first output.
    pub packed_rows: CompactedRows,
    /// The other outputs that have several classes in the subtree.
    pub unsorted_outputs: Vec<UnsortedOutput>,
}

impl SubtreeLabels {
    /// Loads the rows of `root`. Returns `false` if they vary in more than [`MAX_OUTPUTS`] outputs,
    /// or if their squared class weights may sum to more than an `i16`.
    #[inline(always)]
    pub fn try_load_rows<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        root: &NodeState,
    ) -> bool {
        let labels = row_table.labels(&root.rows);
        let mut class_index = 0;
        let mut previous_label = labels.get(0);
        let rows = labels.iter().zip(row_table.sample_counts(&root.rows).iter());
        for ((label, weight), (packed_row, row)) in rows.zip(self.packed_rows.0.iter_mut().zip(0..))
        {
            class_index += u32::from(label != previous_label);
            previous_label = label;
            *packed_row = class_index << 16 | weight << 8 | row;
        }

        self.unsorted_outputs.clear();
        let Targets::Classification { labels: label_columns, .. } = &context.targets.values else {
            unreachable!("a classification criterion has class targets")
        };
        let mut row_labels = CompactedRows::default();
        for column in &label_columns[1..] {
            row_table.row_ids_for_gather(&root.rows).gather_values(column, &mut row_labels.0);
            let rows = RowMask::from_row_count(labels.len);
            let output = UnsortedOutput::from_labels(simd, &row_labels, rows);
            if output.class_count > 1 {
                self.unsorted_outputs.push(output);
                let output_count = 1 + self.unsorted_outputs.len() as u32;
                if output_count > MAX_OUTPUTS
                    || output_count * root.sample_count.pow(2) > i16::MAX as u32
                {
                    return false;
                }
            }
        }
        true
    }

    /// The first output's class index of `row`. It is ascending in `row`.
    #[inline(always)]
    pub fn get_class(&self, row: usize) -> u32 {
        self.packed_rows.0[row] >> 16
    }

    /// Whether all `rows` have the same class in every output.
    #[inline(always)]
    pub fn is_pure(&self, rows: RowMask) -> bool {
        self.get_class(rows.first_row()) == self.get_class(rows.last_row())
            && self.unsorted_outputs.iter().all(|output| output.is_pure(rows))
    }
}
