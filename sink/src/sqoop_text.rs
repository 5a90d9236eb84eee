//! Values as Sqoop prints them, which is as Java does. It departs only where that would lose data.

use std::fmt::{Debug, LowerExp};
use std::io::Write;

use rowferry_model::Value;
use rowferry_model::time::{MICROS_PER_DAY, MICROS_PER_SECOND, civil_date};

/// `None` for what has no text: NULL, a list, or an unset or invalid value.
#[inline]
pub(crate) fn write_text(value: Value<'_>, is_flag: bool, out: &mut Vec<u8>) -> Option<()> {
    let mut push = |text: &str| out.extend_from_slice(text.as_bytes());
    match value {
        Value::Text(text) | Value::Decimal(text) => push(text),
        Value::Int(number @ (0 | 1)) if is_flag => push(["false", "true"][number as usize]),
        Value::Bool(flag) => push(if flag { "true" } else { "false" }),
        Value::Int(number) => push(itoa::Buffer::new().format(number)),
        Value::UInt(number) => push(itoa::Buffer::new().format(number)),
        Value::Date(i32::MAX) | Value::Timestamp(i64::MAX) => push("infinity"),
        Value::Date(i32::MIN) | Value::Timestamp(i64::MIN) => push("-infinity"),
        Value::Float(number) => write_float(number, out).ok()?,
        Value::Double(number) => write_float(number, out).ok()?,
        Value::Bytes(bytes) => write_hex(bytes, out),
        Value::Uuid(_) => write!(out, "{value}").ok()?,
        Value::Date(days) => write_date(days.into(), out),
        Value::Timestamp(micros) => {
            write_date(micros.div_euclid(MICROS_PER_DAY), out);
            out.push(b' ');
            write_clock(micros.rem_euclid(MICROS_PER_DAY), out);
            if micros % MICROS_PER_SECOND == 0 {
                out.extend_from_slice(b".0");
            }
        }
        Value::Time(micros) | Value::Duration(micros) => write_clock(micros, out),
        Value::Null | Value::Unset | Value::List(_) | Value::Invalid(_) => return None,
    }
    Some(())
}

fn write_float<F: Copy + Into<f64> + Debug + LowerExp>(
    number: F,
    out: &mut Vec<u8>,
) -> std::io::Result<()> {
    let wide: f64 = number.into();
    if wide.is_infinite() {
        return write!(out, "{}Infinity", if wide < 0.0 { "-" } else { "" });
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return write!(out, "{number:?}");
    }
    // Java gives at least two digits.
    let mut text = format!("{number:e}");
    if !text.contains('.') {
        text = format!("{number:.1e}");
    }
    out.write_all(text.replace('e', "E").as_bytes())
}

fn write_hex(bytes: &[u8], out: &mut Vec<u8>) {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    out.extend(bytes.iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15), b' ']));
    out.truncate(out.len() - usize::from(!bytes.is_empty()));
}

/// Years are ISO 8601's, where 0000 is 1 BC.
fn write_date(days: i64, out: &mut Vec<u8>) {
    let (year, month, day) = civil_date(days);
    out.extend((year < 0).then_some(b'-'));
    write_padded(year.unsigned_abs(), 4, out);
    for part in [month, day] {
        out.push(b'-');
        write_padded(part.into(), 2, out);
    }
}

/// A fraction loses its last zeros.
fn write_clock(micros: i64, out: &mut Vec<u8>) {
    out.extend((micros < 0).then_some(b'-'));
    let (seconds, fraction) =
        (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    write_padded(seconds / 3600, 2, out);
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        write_padded(part, 2, out);
    }
    if fraction > 0 {
        out.push(b'.');
        write_padded(fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn write_padded(number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(value: Value<'_>) -> String {
        String::from_utf8(crate::written(|out| write_text(value, false, out).unwrap())).unwrap()
    }

    #[test]
    fn edges_read_as_java_prints_them() {
        use Value::*;
        for (value, expected) in [
            (Double(9_999_999.0), "9999999.0"),
            (Double(1e7), "1.0E7"),
            (Double(-0.001), "-0.001"),
            (Double(0.000_123), "1.23E-4"),
            (Double(-0.0), "-0.0"),
            (Double(5e-324), "4.9E-324"),
            (Float(0.001), "0.001"),
            (Float(f32::MAX), "3.4028235E38"),
            (Float(f32::NEG_INFINITY), "-Infinity"),
            (Bytes(&[0xde, 0xad, 0]), "de ad 00"),
            (Bytes(&[]), ""),
            (Timestamp(-1), "1969-12-31 23:59:59.999999"),
            (Timestamp(0), "1970-01-01 00:00:00.0"),
            (Date(-719_528), "0000-01-01"),
            (Date(-719_529), "-0001-12-31"),
            (Date(2_145_042_905), "5874897-12-31"),
            (Duration(-3_020_399_010_000), "-838:59:59.01"),
            (Time(0), "00:00:00"),
        ] {
            assert_eq!(text(value), expected);
        }
    }

    #[test]
    fn every_float_reads_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let (double, float) = (f64::from_bits(random.u64(..)), f32::from_bits(random.u32(..)));
            assert!(double.is_nan() || text(Value::Double(double)).parse() == Ok(double));
            assert!(float.is_nan() || text(Value::Float(float)).parse() == Ok(float));
        }
    }
}
