//! MariaDB's compression, of events and of COMPRESSED columns. The first byte's low three bits
//! give the width of the original length, which stands before the zlib data.

use flate2::{Decompress, FlushDecompress, Status};
use rowferry_model::Result;

use crate::wire::{Input, malformed};

const MAX_BYTES: usize = 1 << 30;

pub(super) fn inflate_event(mut input: Input<'_>) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    inflate(input.byte()?, input, true, &mut out).map(|()| out)
}

pub(super) fn inflate_column<'a>(mut input: Input<'a>, out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    const WITHOUT_WRAPPER: u8 = 8;
    // An empty value has no first byte, and one that was too short to shrink has a zero.
    match input.byte().unwrap_or(0) {
        0 => Ok(input.0),
        first => inflate(first, input, first & WITHOUT_WRAPPER == 0, out).map(|()| &out[..]),
    }
}

fn inflate(first: u8, mut input: Input<'_>, has_wrapper: bool, out: &mut Vec<u8>) -> Result<()> {
    let length = input.big_endian(usize::from(first & 7))? as usize;
    if first >> 4 != 8 || length > MAX_BYTES {
        return Err(malformed());
    }
    *out = Vec::with_capacity(length);
    match Decompress::new(has_wrapper).decompress_vec(input.0, out, FlushDecompress::Finish) {
        Ok(Status::StreamEnd) if out.len() == length => Ok(()),
        _ => Err(malformed()),
    }
}
