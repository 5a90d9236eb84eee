//! Reads a message's bytes. Running off the end is an error, never a panic.

use rowferry_model::{Error, Result};

#[derive(Clone, Copy)]
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

#[cold]
pub(crate) fn malformed() -> Error {
    Error::halt("the source sent a malformed event or message")
}

impl<'a> Input<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub(crate) fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        self.0.split_off(..count).ok_or_else(malformed)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub(crate) fn little_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Little-endian, in two's complement.
    #[inline]
    pub(crate) fn signed(&mut self, width: usize) -> Result<i64> {
        let spare = 64 - 8 * width;
        Ok((self.little_endian(width)? << spare) as i64 >> spare)
    }

    #[inline]
    pub(crate) fn big_endian(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// Bytes after a length that is `width` bytes wide.
    #[inline]
    pub(crate) fn prefixed(&mut self, width: usize) -> Result<&'a [u8]> {
        let length = self.little_endian(width)?;
        self.take(length as usize)
    }

    /// Bytes after a one-byte length, of a value whose last zeros were left out.
    pub(crate) fn zero_filled<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (sent, mut whole) = (self.prefixed(1)?, [0; N]);
        whole.get_mut(..sent.len()).ok_or_else(malformed)?.copy_from_slice(sent);
        Ok(whole)
    }

    /// Bytes up to a zero, which is passed over.
    pub(crate) fn until_zero(&mut self) -> Result<&'a [u8]> {
        let text = self.take(memchr::memchr(0, self.0).ok_or_else(malformed)?)?;
        self.byte().map(|_| text)
    }

    /// MySQL's length-encoded integer.
    #[inline]
    pub(crate) fn packed(&mut self) -> Result<usize> {
        let number = match self.byte()? {
            small @ 0..=250 => u64::from(small),
            252 => self.little_endian(2)?,
            253 => self.little_endian(3)?,
            254 => self.little_endian(8)?,
            _ => return Err(malformed()),
        };
        Ok(number as usize)
    }

    #[inline]
    pub(crate) fn packed_bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.packed()?;
        self.take(length)
    }
}

/// Whether bit `index` is set, counting from the low bit of the first byte.
#[inline]
pub(crate) fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
