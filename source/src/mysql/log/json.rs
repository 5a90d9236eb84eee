//! MySQL's binary JSON, printed exactly as SELECT prints it, so that log and copy agree.

use std::fmt::Write;

use base64::Engine;
use rowferry_model::Result;

use super::decimal::write_decimal;
use super::table_map::type_code;
use super::wire::{Bytes, malformed};
use crate::mysql::temporal::{DateTime, unpack_time, write_time};

/// MySQL itself stops at 100.
const MAX_DEPTH: usize = 128;

const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;

/// Appends the document. Strings in it are not checked to be UTF-8.
pub(super) fn write_json(document: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let mut printer = Printer { out, scalar: String::new() };
    match document.split_first() {
        Some((&kind, value)) => printer.value(kind, Bytes(value), 0),
        // What a NOT NULL column holds when it was given no value.
        None => printer.value(LITERAL, Bytes(&[0]), 0),
    }
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    scalar: String,
}

impl Printer<'_> {
    fn value(&mut self, kind: u8, mut input: Bytes<'_>, depth: usize) -> Result<()> {
        let text = &mut self.scalar;
        text.clear();
        let _ = match kind {
            0..=3 if depth < MAX_DEPTH => return self.container(kind, input, depth),
            LITERAL => {
                let literal = ["null", "true", "false"].get(usize::from(input.byte()?));
                text.write_str(literal.ok_or_else(malformed)?)
            }
            INT16 => write!(text, "{}", input.little_endian(2)? as i16),
            UINT16 => write!(text, "{}", input.little_endian(2)?),
            INT32 => write!(text, "{}", input.little_endian(4)? as i32),
            UINT32 => write!(text, "{}", input.little_endian(4)?),
            9 => write!(text, "{}", input.little_endian(8)? as i64),
            10 => write!(text, "{}", input.little_endian(8)?),
            11 => write_double(f64::from_bits(input.little_endian(8)?), text),
            12 => {
                self.string(counted(&mut input)?);
                return Ok(());
            }
            15 => return self.opaque(input.byte()?, counted(&mut input)?),
            _ => return Err(malformed()),
        };
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// A count and a size, an entry for each key and each value, then what those point to.
    fn container(&mut self, kind: u8, whole: Bytes<'_>, depth: usize) -> Result<()> {
        let (is_object, width) = (kind < 2, if kind.is_multiple_of(2) { 2 } else { 4 });
        let from = |offset: u64| whole.0.get(offset as usize..).map(Bytes).ok_or_else(malformed);
        let mut entries = whole;
        let count = entries.little_endian(width)? as usize;
        entries.take(width)?;
        let mut keys = Bytes(entries.take(if is_object { count * (width + 2) } else { 0 })?);
        self.out.push(if is_object { b'{' } else { b'[' });
        for index in 0..count {
            self.out.extend_from_slice(if index > 0 { b", " } else { b"" });
            if is_object {
                let (offset, length) = (keys.little_endian(width)?, keys.little_endian(2)?);
                self.string(from(offset)?.take(length as usize)?);
                self.out.extend_from_slice(b": ");
            }
            let (kind, mut slot) = (entries.byte()?, Bytes(entries.take(width)?));
            let inline = matches!(kind, LITERAL | INT16 | UINT16)
                || (width == 4 && matches!(kind, INT32 | UINT32));
            let value = if inline { slot } else { from(slot.little_endian(width)?)? };
            self.value(kind, value, depth + 1)?;
        }
        self.out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }

    /// A value of an SQL type that JSON lacks.
    fn opaque(&mut self, sql_type: u8, data: &[u8]) -> Result<()> {
        use type_code::*;
        let (mut input, text) = (Bytes(data), &mut self.scalar);
        let quote: &[u8] = if sql_type == NEWDECIMAL { b"" } else { b"\"" };
        match sql_type {
            NEWDECIMAL => {
                let (precision, scale) = (input.byte()?, input.byte()?);
                write_decimal(&mut input, precision, scale, text)?;
            }
            TIME => write_time(unpack_time(input.little_endian(8)? as i64), text),
            DATE | DATETIME | TIMESTAMP => {
                let moment = DateTime::unpack(input.little_endian(8)? as i64);
                moment.write_date(text);
                if sql_type != DATE {
                    text.push(' ');
                    write_time(moment.micros_of_day, text);
                }
            }
            VAR_STRING => {
                self.string(data);
                return Ok(());
            }
            _ => {
                let _ = write!(text, "base64:type{sql_type}:");
                // The server breaks the line after each 76 characters.
                for (index, line) in data.chunks(57).enumerate() {
                    text.push_str(if index > 0 { "\\n" } else { "" });
                    base64::prelude::BASE64_STANDARD.encode_string(line, text);
                }
            }
        }
        self.out.extend([quote, text.as_bytes(), quote].into_iter().flatten());
        Ok(())
    }

    fn string(&mut self, bytes: &[u8]) {
        self.out.push(b'"');
        for &byte in bytes {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                8 => self.out.extend(b"\\b"),
                9 => self.out.extend(b"\\t"),
                10 => self.out.extend(b"\\n"),
                12 => self.out.extend(b"\\f"),
                13 => self.out.extend(b"\\r"),
                0..0x20 => self.out.extend(format!("\\u{byte:04x}").bytes()),
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
    }
}

/// Bytes after a length in groups of seven bits, the lowest first.
fn counted<'a>(input: &mut Bytes<'a>) -> Result<&'a [u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let byte = input.byte()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return input.take(length);
        }
    }
    Err(malformed())
}

/// The shortest digits that read back the same, with an exponent only for extreme sizes.
fn write_double(number: f64, out: &mut String) -> std::fmt::Result {
    let scientific = format!("{number:e}");
    let exponent = scientific.rsplit_once('e').and_then(|(_, exponent)| exponent.parse().ok());
    let has_fraction = number.fract() != 0.0;
    match exponent.unwrap_or(0) {
        ..-15 => out.write_str(&scientific),
        _ if has_fraction => write!(out, "{number}"),
        15.. => out.write_str(&scientific),
        _ => write!(out, "{number}.0"),
    }
}
