//! MySQL's binary DECIMAL: big-endian groups of nine digits on each side of the point, with a
//! shorter group at each outer end. The first bit is flipped, and a negative number has every bit
//! flipped as well.

use rowferry_model::Result;

use crate::wire::{Input, malformed};

const BYTES_FOR_DIGITS: [usize; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

/// Appends the number as SELECT prints it.
pub(super) fn write_decimal(
    input: &mut Input<'_>,
    precision: u8,
    scale: u8,
    out: &mut String,
) -> Result<()> {
    let whole = usize::from(precision.checked_sub(scale).ok_or_else(malformed)?);
    let scale = usize::from(scale);
    let negative = input.0.first().ok_or_else(malformed)? & 0x80 == 0;
    let full_groups = std::iter::repeat_n(9, whole / 9 + scale / 9);
    let groups = [whole % 9].into_iter().chain(full_groups).chain([scale % 9]);
    let (mut digits, mut filled) = ([b'0'; 255], 0);
    for count in groups.filter(|&count| count > 0) {
        let width = BYTES_FOR_DIGITS[count];
        let mut group = input.big_endian(width)?;
        if filled == 0 {
            group ^= 0x80 << (8 * (width - 1));
        }
        if negative {
            group ^= (1 << (8 * width)) - 1;
        }
        for digit in digits[filled..filled + count].iter_mut().rev() {
            *digit = b'0' + (group % 10) as u8;
            group /= 10;
        }
        filled += count;
    }
    let digits = str::from_utf8(&digits[..filled]).map_err(|_| malformed())?;
    let (whole, fraction) = digits.split_at(whole);
    let whole = whole.trim_start_matches('0');
    out.push_str(if negative { "-" } else { "" });
    out.push_str(if whole.is_empty() { "0" } else { whole });
    out.push_str(if fraction.is_empty() { "" } else { "." });
    out.push_str(fraction);
    Ok(())
}
