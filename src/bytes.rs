//! Binary encoding of numbers: little-endian floats and LEB128 integers.

use crate::error::{Error, Result};

/// The longest LEB128 encoding of a `u64`.
pub(crate) const MAX_VARINT_BYTES: usize = 10;

/// Appends numbers to a buffer.
pub(crate) trait ByteWriter {
    fn write_varint(&mut self, value: u64);
    fn write_f64(&mut self, value: f64);
}

impl ByteWriter for Vec<u8> {
    #[inline]
    fn write_varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    #[inline]
    fn write_f64(&mut self, value: f64) {
        self.extend_from_slice(&value.to_le_bytes());
    }
}

/// Decodes numbers from the start of a slice that may be corrupt.
pub(crate) struct ByteReader<'a>(pub &'a [u8]);

impl ByteReader<'_> {
    #[inline]
    pub fn read_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, remainder) =
            self.0.split_first_chunk().ok_or(Error::Corrupt("unexpected end of data"))?;
        self.0 = remainder;
        Ok(*array)
    }

    #[inline]
    pub fn read_varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.read_array()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Error::Corrupt("a LEB128 integer exceeds 10 bytes"))
    }

    /// Reads an integer, and fails with `error_message` if it exceeds `limit`.
    #[inline]
    pub fn read_bounded(&mut self, limit: usize, error_message: &'static str) -> Result<usize> {
        let value = self.read_varint()?;
        if value <= limit as u64 { Ok(value as usize) } else { Err(Error::Corrupt(error_message)) }
    }

    /// Reads the length of a list whose items occupy at least one byte each.
    #[inline]
    pub fn read_length(&mut self) -> Result<usize> {
        self.read_bounded(self.0.len(), "a list length exceeds the remaining bytes")
    }

    #[inline]
    pub fn read_f64(&mut self) -> Result<f64> {
        self.read_array().map(f64::from_le_bytes)
    }
}
