//! The training statistics of a node, and their encoding.

use crate::bytes::{ByteReader, ByteWriter, MAX_VARINT_BYTES};
use crate::error::{Error, Result};

/// The training statistics of a node. Prediction does not read them, so a tree stores them in a
/// variable-length encoding: two bytes for a typical leaf.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct NodeRecord {
    /// The number of distinct training rows in the node.
    pub row_count: u32,
    /// Their weight, in the tree's weight unit.
    pub weight: f64,
    /// Their impurity, in the tree's target unit. Zero where class probabilities imply it.
    pub impurity: f64,
}

impl NodeRecord {
    /// An upper bound on the bytes that [`NodeRecord::write`] appends.
    pub(crate) const MAX_BYTES: usize = 2 * MAX_VARINT_BYTES + 2 * size_of::<f64>();

    #[inline(always)]
    pub(crate) fn write(&self, output: &mut Vec<u8>) {
        let truncated_weight = self.weight as u32;
        // Zero means that the weight follows as an `f64`.
        let integer_weight =
            if f64::from(truncated_weight) == self.weight { truncated_weight } else { 0 };
        output.write_varint(self.row_count.into());
        output.write_varint(u64::from(integer_weight) << 1 | u64::from(self.impurity != 0.0));
        if integer_weight == 0 {
            output.write_f64(self.weight);
        }
        if self.impurity != 0.0 {
            output.write_f64(self.impurity);
        }
    }

    #[inline(always)]
    pub(crate) fn read(reader: &mut ByteReader) -> Result<NodeRecord> {
        let row_count =
            reader.read_bounded(u32::MAX as usize, "a node's row count exceeds 2^32 - 1")? as u32;
        let tag = reader.read_varint()?;
        let weight = if tag >> 1 == 0 { reader.read_f64()? } else { (tag >> 1) as f64 };
        let impurity = if tag & 1 == 1 { reader.read_f64()? } else { 0.0 };
        if weight >= 0.0 && weight.is_finite() && impurity.is_finite() {
            Ok(NodeRecord { row_count, weight, impurity })
        } else {
            Err(Error::Corrupt(
                "a node has a negative or non-finite weight, or a non-finite impurity",
            ))
        }
    }
}
