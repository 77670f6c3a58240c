//! Copies rows to another table: whole nodes for another thread, or a sample of one node.

use std::ops::Range;

use super::table::RowTable;
use crate::cart::row_sample::{SampledRun, copy_sampled_rows};
use crate::error::Result;
use crate::memory::try_resize;

/// Copies `rows` of each column of `source` to the start of the same column of `destination`.
fn copy_columns(
    source: &[u32],
    source_stride: usize,
    rows: &Range<usize>,
    destination: &mut [u32],
    destination_stride: usize,
) {
    let columns = source.chunks(source_stride).zip(destination.chunks_mut(destination_stride));
    for (source_column, destination_column) in columns {
        destination_column[..rows.len()].copy_from_slice(&source_column[rows.clone()]);
    }
}

impl RowTable {
    /// Returns a table of the whole nodes at `rows`, whose positions then start at 0. The first of
    /// these nodes may be in the block. Its ranks and those of its neighbors there are copied.
    pub fn copy_rows(&self, rows: &Range<usize>) -> Result<RowTable> {
        let mut copy = RowTable {
            column_count: self.column_count,
            label_bits: self.label_bits,
            dataset_row_count: self.dataset_row_count,
            rank_fields: self.rank_fields.clone(),
            has_streamed_fields: self.has_streamed_fields,
            ..RowTable::default()
        };
        copy.set_capacity(rows.len());
        copy.table.try_resize(self.column_count * copy.stride, 0)?;
        copy_columns(&self.table, self.stride, rows, &mut copy.table, copy.stride);
        if self.is_in_block(rows) {
            let offset = self.block_range.start;
            let block_rows = rows.start - offset..rows.end.min(self.block_range.end) - offset;
            copy.reserve_block(0..block_rows.len(), self.block_word_count)?;
            let words = &mut copy.rank_block[..copy.block_stride * self.block_word_count];
            copy_columns(
                &self.rank_block,
                self.block_stride,
                &block_rows,
                words,
                copy.block_stride,
            );
        }
        if !self.row_positions.is_empty() {
            try_resize(&mut copy.row_positions, self.dataset_row_count, u32::MAX)?;
            copy.update_row_positions(0..rows.len());
        }
        Ok(copy)
    }

    /// Replaces this table by a sample of the rows of `node` in `source`, and returns its range.
    /// Each row's integer weight is multiplied by the stride of its run.
    pub fn load_sample(
        &mut self,
        source: &RowTable,
        node: &Range<usize>,
        runs: &[SampledRun],
    ) -> Result<Range<usize>> {
        let sample = 0..runs.iter().map(SampledRun::count_rows).sum();
        self.column_count = source.column_count;
        self.label_bits = source.label_bits;
        self.dataset_row_count = source.dataset_row_count;
        self.set_capacity(sample.len());
        // Clearing leaves only zeros after the row ids.
        self.table.clear();
        self.table.try_resize(self.column_count * self.stride, 0)?;
        let columns = source.table.chunks(source.stride).zip(self.table.chunks_mut(self.stride));
        for (source_column, column) in columns {
            copy_sampled_rows(&source_column[node.start..], runs, column);
        }
        let label_mask = (1 << self.label_bits) - 1;
        let mut counts = self.table[self.stride..].iter_mut();
        for run in runs {
            for count in counts.by_ref().take(run.count_rows()) {
                *count = ((*count & !label_mask) * run.stride as u32) | (*count & label_mask);
            }
        }
        self.block_range = 0..0;
        if source.is_in_block(node) {
            self.reserve_block(sample.clone(), source.block_word_count)?;
            self.rank_fields.clone_from(&source.rank_fields);
            self.has_streamed_fields = source.has_streamed_fields;
            let start = node.start - source.block_range.start;
            for word in 0..self.block_word_count {
                let source_column = &source.rank_block[word * source.block_stride + start..];
                copy_sampled_rows(
                    source_column,
                    runs,
                    &mut self.rank_block[word * self.block_stride..],
                );
            }
        }
        if !source.row_positions.is_empty() {
            try_resize(&mut self.row_positions, self.dataset_row_count, u32::MAX)?;
            self.update_row_positions(sample.clone());
        }
        Ok(sample)
    }

    /// Removes the positions of the rows of `sample`, so that the next sample does not include them.
    pub fn release_sample(&mut self, sample: &Range<usize>) {
        if !self.row_positions.is_empty() {
            for &row in &self.table[sample.clone()] {
                self.row_positions[row as usize] = u32::MAX;
            }
        }
    }
}
