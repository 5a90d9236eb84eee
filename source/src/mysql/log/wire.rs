//! Reads an event's bytes. Running off the end is an error, never a panic.

use rowferry_model::{Error, Result};

#[derive(Clone, Copy)]
pub(super) struct Bytes<'a>(pub(super) &'a [u8]);

#[cold]
pub(super) fn malformed() -> Error {
    Error::halt("the binlog holds a malformed event")
}

impl<'a> Bytes<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(super) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub(super) fn little_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    #[inline]
    pub(super) fn big_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes after a length that is `width` bytes wide.
    #[inline]
    pub(super) fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.little_endian(width)?;
        self.take(length as usize)
    }

    /// MySQL's length-encoded integer.
    pub(super) fn packed(&mut self) -> Result<usize> {
        let number = match self.byte()? {
            small @ 0..=250 => u64::from(small),
            252 => self.little_endian(2)?,
            253 => self.little_endian(3)?,
            254 => self.little_endian(8)?,
            _ => return Err(malformed()),
        };
        Ok(number as usize)
    }

    pub(super) fn packed_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

/// Whether bit `index` is set, counting from the low bit of the first byte.
#[inline]
pub(super) fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
