//! Cells as a cell block holds them, in the form of HBase's `KeyValueCodec`.

use bytes::{Buf, BufMut, Bytes};
use rowferry_model::Result;

use super::errors::malformed;

pub(super) const CODEC: &str = "org.apache.hadoop.hbase.codec.KeyValueCodec";

/// The lengths of the row and family, the timestamp and the kind.
const KEY_OVERHEAD: usize = 2 + 1 + 8 + 1;

/// That, and the lengths of the whole, the key and the value. HBase's size limit counts them all.
pub(crate) const CELL_OVERHEAD: usize = KEY_OVERHEAD + 3 * 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CellKind {
    Put = 4,
    /// These two hide every version up to their timestamp.
    DeleteColumn = 12,
    DeleteFamily = 14,
}

/// What the cells of one mutation share.
pub(crate) struct CellPlace<'a> {
    pub(crate) row: &'a [u8],
    pub(crate) family: &'a [u8],
    pub(crate) millis: i64,
}

impl CellPlace<'_> {
    #[inline]
    pub(crate) fn write(&self, kind: CellKind, qualifier: &[u8], value: &[u8], out: &mut Vec<u8>) {
        let key_length = KEY_OVERHEAD + self.row.len() + self.family.len() + qualifier.len();
        out.put_u32((8 + key_length + value.len()) as u32);
        out.put_u32(key_length as u32);
        out.put_u32(value.len() as u32);
        out.put_u16(self.row.len() as u16);
        out.extend_from_slice(self.row);
        out.push(self.family.len() as u8);
        out.extend_from_slice(self.family);
        out.extend_from_slice(qualifier);
        out.put_i64(self.millis);
        out.push(kind as u8);
        out.extend_from_slice(value);
    }
}

#[derive(Debug, PartialEq)]
pub(crate) struct Cell {
    pub(crate) row: Bytes,
    pub(crate) qualifier: Bytes,
    pub(crate) millis: i64,
    pub(crate) value: Bytes,
}

pub(super) fn read_block(mut block: Bytes) -> Result<Vec<Cell>> {
    std::iter::from_fn(|| (!block.is_empty()).then(|| read(&mut block).ok_or_else(malformed)))
        .collect()
}

fn read(block: &mut Bytes) -> Option<Cell> {
    let length = block.try_get_u32().ok()?;
    let mut cell = take(block, length as usize)?;
    let (key_length, value_length) = (cell.try_get_u32().ok()?, cell.try_get_u32().ok()?);
    let mut key = take(&mut cell, key_length as usize)?;
    let row_length = key.try_get_u16().ok()?;
    let row = take(&mut key, row_length.into())?;
    let family_length = key.try_get_u8().ok()?;
    take(&mut key, family_length.into())?;
    let qualifier = key.split_to(key.len().checked_sub(8 + 1)?);
    Some(Cell {
        row,
        qualifier,
        millis: key.get_i64(),
        value: take(&mut cell, value_length as usize)?,
    })
}

pub(super) fn take(bytes: &mut Bytes, count: usize) -> Option<Bytes> {
    (count <= bytes.len()).then(|| bytes.split_to(count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_reads_back_and_a_damaged_one_is_an_error_or_other_cells() {
        let mut block = Vec::new();
        let place = CellPlace { row: b"row", family: b"cf", millis: 7 };
        (0..2).for_each(|_| place.write(CellKind::Put, b"name", b"value", &mut block));
        assert_eq!(block.len(), 2 * (CELL_OVERHEAD + 14));
        let cell = || Cell {
            row: "row".into(),
            qualifier: "name".into(),
            millis: 7,
            value: "value".into(),
        };
        assert_eq!(read_block(block.clone().into()), Ok(vec![cell(), cell()]));
        for end in (1..block.len()).filter(|end| end * 2 != block.len()) {
            assert_eq!(read_block(block[..end].to_vec().into()), Err(malformed()));
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut damaged = block.clone();
            damaged[random.usize(..block.len())] = random.u8(..);
            assert!(read_block(damaged.into()).map_or(true, |cells| cells.len() <= 2));
        }
    }
}
