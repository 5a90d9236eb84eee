//! Big numbers in the bytes that Java gives them, which both targets use.

use num_bigint::BigInt;

/// Two's complement in as few bytes as hold it, as Java writes it. Keys are compared as
/// bytes, so any other form would hide the row from other clients.
pub(crate) fn write_varint(number: i128, out: &mut Vec<u8>) {
    let sign_bits = if number < 0 { number.leading_ones() } else { number.leading_zeros() };
    out.extend_from_slice(&number.to_be_bytes()[(sign_bits as usize - 1) / 8..]);
}

/// The scale in four bytes, and then the digits as a varint.
pub(crate) fn write_decimal(text: &str, out: &mut Vec<u8>) -> Option<()> {
    const DIGITS_IN_I128: usize = 38;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    out.extend(i32::try_from(fraction.len()).ok()?.to_be_bytes());
    if text.len() > DIGITS_IN_I128 {
        out.extend(format!("{whole}{fraction}").parse::<BigInt>().ok()?.to_signed_bytes_be());
        return Some(());
    }
    let mut digits = whole.trim_start_matches('-').chars().chain(fraction.chars());
    let size =
        digits.try_fold(0, |size, digit| Some(size * 10 + i128::from(digit.to_digit(10)?)))?;
    write_varint(if text.starts_with('-') { -size } else { size }, out);
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::written;

    #[test]
    fn numbers_of_every_size_match_the_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = random.i128(..) >> random.u32(0..128);
            let expected = BigInt::from(number).to_signed_bytes_be();
            assert_eq!(written(|out| write_varint(number, out)), expected);
            let decimal = written(|out| write_decimal(&number.to_string(), out).unwrap());
            assert_eq!(decimal[4..], expected);
        }
    }
}
