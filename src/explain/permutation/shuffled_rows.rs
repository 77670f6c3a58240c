//! Assigns a random donor to each out-of-bag row.

use crate::rng::RngKey;

/// The maximum number of rows in a batch, chosen so that they fit in the L1 cache.
pub(super) const BATCH_ROWS: usize = 128;

/// A tree's out-of-bag rows in random order, divided into batches. A row's donor is at a random
/// cyclic shift within the same batch, so both stay in the cache.
pub(super) struct ShuffledRows {
    rows: Vec<u32>,
    key: RngKey,
}

impl ShuffledRows {
    pub fn new(mut rows: Vec<u32>, key: RngKey) -> ShuffledRows {
        key.to_rng().shuffle(&mut rows);
        ShuffledRows { rows, key }
    }

    /// Batches of nearly equal size, each with an infinite iterator of shifts.
    pub fn batches(&self) -> impl Iterator<Item = (&[u32], impl Iterator<Item = usize>)> {
        let row_count = self.rows.len();
        let batch_count = row_count.div_ceil(BATCH_ROWS);
        (0..batch_count).map(move |batch_index| {
            let start = batch_index * row_count / batch_count;
            let end = (batch_index + 1) * row_count / batch_count;
            let batch = &self.rows[start..end];
            let mut rng = self.key.child(batch_index as u64).to_rng();
            // As in a uniform permutation, a row is its own donor with probability 1 / row_count.
            let draw_shift = move || match rng.next_below(row_count) {
                0 => 0,
                _ => 1 + rng.next_below(batch.len() - 1),
            };
            (batch, std::iter::repeat_with(draw_shift))
        })
    }
}
