//! Selects a systematic sample of a large node's rows, stratified by class.

use std::ops::Range;

use super::rank_view::RankView;
use crate::rng::Rng;

/// Rows are sampled in chunks of this size, which share cache lines and are copied as one vector.
const CHUNK_ROWS: usize = 8;

/// The rows of one class, of which every `stride`-th chunk is sampled.
pub(super) struct SampledRun {
    /// Relative to the node's first row.
    rows: Range<usize>,
    first_chunk: usize,
    pub stride: usize,
}

impl SampledRun {
    #[inline(always)]
    fn iter_chunk_starts(&self) -> impl ExactSizeIterator<Item = usize> {
        let start = self.rows.start + self.first_chunk * CHUNK_ROWS;
        (start..self.rows.end).step_by(self.stride * CHUNK_ROWS)
    }

    /// The number of sampled rows. Only the last chunk of the run can be incomplete.
    pub fn count_rows(&self) -> usize {
        let includes_last_chunk =
            (self.rows.len() - 1) / CHUNK_ROWS % self.stride == self.first_chunk;
        let padding = self.rows.len().next_multiple_of(CHUNK_ROWS) - self.rows.len();
        self.iter_chunk_starts().len() * CHUNK_ROWS - usize::from(includes_last_chunk) * padding
    }
}

/// Fills `runs` with one unsampled run for each class of the ascending `labels`.
pub(super) fn find_class_runs(labels: RankView, runs: &mut Vec<SampledRun>) {
    runs.clear();
    let mut start = 0;
    while start < labels.len {
        let label = labels.get(start);
        let words = &labels.words[start..labels.len];
        let end = start + words.partition_point(|word| word >> labels.shift & labels.mask == label);
        runs.push(SampledRun { rows: start..end, first_chunk: 0, stride: 1 });
        start = end;
    }
}

/// Draws a sample of one in `max_stride` rows. A class whose share of that sample would be below the
/// mean is sampled with a smaller stride.
pub(super) fn draw_sample(runs: &mut [SampledRun], max_stride: usize, rng: &mut Rng) {
    let row_count: usize = runs.iter().map(|run| run.rows.len()).sum();
    let mean_sample_size = (row_count / (max_stride * runs.len())).max(CHUNK_ROWS);
    for run in runs {
        run.stride = (run.rows.len() / mean_sample_size).clamp(1, max_stride);
        run.first_chunk = rng.next_below(run.stride);
    }
}

/// Copies the sampled rows of `column` to `output`. Both must be padded to a whole chunk.
#[inline]
pub(super) fn copy_sampled_rows(column: &[u32], runs: &[SampledRun], output: &mut [u32]) {
    let mut len = 0;
    for run in runs {
        for start in run.iter_chunk_starts() {
            output[len..][..CHUNK_ROWS].copy_from_slice(&column[start..][..CHUNK_ROWS]);
            len += CHUNK_ROWS.min(run.rows.end - start);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn sample_has_every_stride_th_chunk_and_all_rows_of_rare_classes() {
        let class_sizes = [3, 5001, 90, 1203];
        let labels = Vec::from_iter(
            (0..).zip(class_sizes).flat_map(|(label, size)| std::iter::repeat_n(label, size)),
        );
        let positions = Vec::from_iter(0..(labels.len() + CHUNK_ROWS) as u32);
        let mut runs = Vec::new();
        for seed in 0..40 {
            find_class_runs(RankView::from_unpacked(&labels, labels.len()), &mut runs);
            assert!(runs.iter().map(SampledRun::count_rows).eq(class_sizes));
            draw_sample(&mut runs, 8, &mut RngKey(seed).to_rng());
            assert!(runs.iter().map(|run| run.stride).eq([1, 8, 1, 6]));
            let expected = Vec::from_iter(runs.iter().flat_map(|run| {
                let get_chunk = |row: usize| (row - run.rows.start) / CHUNK_ROWS;
                run.rows.clone().filter(move |&row| get_chunk(row) % run.stride == run.first_chunk)
            }));
            let mut actual = vec![0; expected.len() + CHUNK_ROWS];
            copy_sampled_rows(&positions, &runs, &mut actual);
            actual.truncate(runs.iter().map(SampledRun::count_rows).sum());
            assert!(actual.into_iter().map(|row| row as usize).eq(expected));
        }
    }
}
