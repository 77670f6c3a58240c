//! The in-bag rows of each leaf, and the integers that store them.
//!
//! A row's *sample code* in a tree is its bootstrap count times the tree's node count, plus the
//! node index of its leaf. It is 0 for an out-of-bag row, and is stored in little-endian order.

use crate::data::Matrix;
use crate::ensemble::leaf_index::{ABSENT, TreeLeafIndex};
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_filled, try_push, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::{RowBatch, RowSelection, compute_batch_rows};
use crate::sampling::BootstrapSampler;
use crate::tree::Tree;

/// Returns the sample codes of the training rows in `matrix`, with shape (trees, rows, bytes), in
/// as few bytes as hold them. Without a `sampler`, every tree has every row once.
pub fn encode_samples(
    model: &Model,
    matrix: Matrix,
    sampler: Option<&BootstrapSampler>,
    job: &Job,
) -> Result<Vec<u8>> {
    let encoders = [try_encode::<2>, try_encode::<3>, try_encode::<4>, try_encode::<8>];
    for encode in encoders {
        if let Some(codes) = encode(model, matrix, sampler, job)? {
            return Ok(codes);
        }
    }
    unreachable!("a count and a node index have 32 bits each")
}

#[inline(always)]
fn read_code(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte))
}

#[inline(always)]
fn write_code<const WIDTH: usize>(code: u64, bytes: &mut [u8; WIDTH]) {
    bytes.copy_from_slice(&code.to_le_bytes()[..WIDTH]);
}

/// Returns `None` if a code needs more than `WIDTH` bytes.
fn try_encode<const WIDTH: usize>(
    model: &Model,
    matrix: Matrix,
    sampler: Option<&BootstrapSampler>,
    job: &Job,
) -> Result<Option<Vec<u8>>> {
    let row_count = matrix.shape().0;
    let batch_rows = compute_batch_rows(model, matrix, 1)?;
    ensure!(
        row_count > 0 && sampler.is_none_or(|sampler| sampler.row_count() == row_count),
        "X has {row_count} rows, expected the training data"
    );
    let mut bytes = try_zeroed::<u8>(model.trees().len() * row_count * WIDTH)?;
    let codes = bytes.as_chunks_mut::<WIDTH>().0;
    // Each task copies every batch of rows, so there is one task per thread.
    let trees_per_task = model.trees().len().div_ceil(job.thread_count());
    let tasks =
        model.trees().chunks(trees_per_task).zip(codes.chunks_mut(trees_per_task * row_count));
    let is_encoded = job.map(tasks, |(trees, codes)| {
        let mut masks = Vec::new();
        for (tree, codes) in trees.iter().zip(codes.chunks_mut(row_count)) {
            job.check_cancelled()?;
            let draw_counts = match sampler {
                Some(sampler) => sampler.draw_counts(tree.header().key, job)?,
                None => try_filled(1, row_count)?,
            };
            let node_count = tree.node_count() as u64;
            let max_count = draw_counts.iter().copied().max().unwrap_or(0);
            if ((u64::from(max_count) + 1) * node_count).bit_width() as usize > 8 * WIDTH {
                return Ok(false);
            }
            for (code, &draw_count) in codes.iter_mut().zip(&draw_counts) {
                write_code(u64::from(draw_count) * node_count, code);
            }
            let mask_words = draw_counts.chunks(u64::BITS as usize).map(|counts| {
                counts.iter().rfold(0, |word, &count| word << 1 | u64::from(count > 0))
            });
            try_push(&mut masks, try_collect(mask_words)?)?;
        }
        let mut batch = RowBatch::default();
        for row_offset in (0..row_count).step_by(batch_rows) {
            batch.load(model, matrix, row_offset..row_count.min(row_offset + batch_rows))?;
            let in_bag_rows = RowSelection::Masked { masks: &masks, row_offset };
            batch.for_each_leaf(trees, in_bag_rows, job, |tree_index, rows, leaves| {
                let codes = &mut codes[tree_index * row_count + row_offset..];
                for (&row, leaf) in rows.iter().zip(leaves) {
                    let code = &mut codes[row as usize];
                    write_code(read_code(code) + trees[tree_index].node_index(leaf) as u64, code);
                }
            })?;
        }
        Ok(true)
    })?;
    Ok((!is_encoded.contains(&false)).then_some(bytes))
}

/// The in-bag rows of one tree.
pub(super) struct TreeSamples {
    pub index: TreeLeafIndex,
    /// The bootstrap count of each of `index.ranks()`.
    pub draw_counts: Vec<u32>,
}

impl TreeSamples {
    /// Indexes the rows in `row_by_rank`, given each training row's sample code in `width` bytes.
    pub fn decode_samples(
        tree: &Tree,
        codes: &[u8],
        width: usize,
        row_by_rank: &[u32],
    ) -> Result<TreeSamples> {
        let node_count = tree.node_count() as u64;
        let mut leaf_by_rank = try_zeroed::<u32>(row_by_rank.len())?;
        let mut count_by_rank = try_zeroed::<u32>(row_by_rank.len())?;
        for (rank, &row) in row_by_rank.iter().enumerate() {
            let code = read_code(&codes[row as usize * width..][..width]);
            let draw_count = code / node_count;
            ensure!(draw_count <= u32::MAX.into(), "a stored bootstrap count is not below 2^32");
            count_by_rank[rank] = draw_count as u32;
            leaf_by_rank[rank] = if draw_count > 0 { (code % node_count) as u32 } else { ABSENT };
        }
        let index = TreeLeafIndex::group_by_node(&leaf_by_rank, tree.node_count())?;
        let draw_counts = index.ranks().iter().map(|&rank| count_by_rank[rank as usize]);
        Ok(TreeSamples { draw_counts: try_collect(draw_counts)?, index })
    }
}
