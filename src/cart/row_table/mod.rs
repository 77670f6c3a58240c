//! The rows of one tree, ordered so that every node is a contiguous range of positions.

mod copy;
mod rank_block;
mod table;

pub(super) use self::table::{RowTable, count_label_bits};
