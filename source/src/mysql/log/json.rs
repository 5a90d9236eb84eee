//! MySQL's binary JSON, printed exactly as SELECT prints it, so that log and copy agree.

use std::fmt::Write;

use base64::Engine;
use rowferry_model::Result;

use super::decimal::write_decimal;
use super::table_map::type_code;
use crate::mysql::reading::write_float;
use crate::mysql::temporal::{DateTime, unpack_time, write_time};
use crate::wire::{Input, malformed};

/// MySQL itself stops at 100.
const MAX_DEPTH: usize = 128;

const LITERAL: u8 = 4;
const INT16: u8 = 5;
const UINT16: u8 = 6;
const INT32: u8 = 7;
const UINT32: u8 = 8;

/// One value, of any depth.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    kind: u8,
    bytes: Input<'a>,
}

impl<'a> Element<'a> {
    pub(super) fn of_document(document: &'a [u8]) -> Self {
        // A NOT NULL column that was given no value is empty, and reads as null.
        let (&kind, bytes) = document.split_first().unwrap_or((&LITERAL, &[0]));
        Self { kind, bytes: Input(bytes) }
    }

    /// `None` if it is neither an object nor an array.
    pub(super) fn is_object(self) -> Option<bool> {
        (self.kind < LITERAL).then_some(self.kind < 2)
    }

    /// A container is a count and a size, an entry for each key and each value, then what those
    /// point to.
    pub(super) fn for_each_member(
        self,
        mut visit: impl FnMut(Option<&'a [u8]>, Element<'a>) -> Result<()>,
    ) -> Result<()> {
        let (is_object, width) = (self.kind < 2, if self.kind.is_multiple_of(2) { 2 } else { 4 });
        let from =
            |offset: u64| self.bytes.0.get(offset as usize..).map(Input).ok_or_else(malformed);
        let mut entries = self.bytes;
        let count = entries.little_endian(width)? as usize;
        entries.take(width)?;
        let mut keys = Input(entries.take(if is_object { count * (width + 2) } else { 0 })?);
        for _ in 0..count {
            let mut key =
                || from(keys.little_endian(width)?)?.take(keys.little_endian(2)? as usize);
            let key = is_object.then(&mut key).transpose()?;
            let (kind, mut slot) = (entries.byte()?, Input(entries.take(width)?));
            let inline = matches!(kind, LITERAL | INT16 | UINT16)
                || (width == 4 && matches!(kind, INT32 | UINT32));
            visit(
                key,
                Self { kind, bytes: if inline { slot } else { from(slot.little_endian(width)?)? } },
            )?;
        }
        Ok(())
    }
}

/// Appends its text. Strings in it are not checked to be UTF-8.
pub(super) fn write_element(element: Element<'_>, out: &mut Vec<u8>) -> Result<()> {
    Printer { out, scalar: String::new() }.value(element, 0)
}

struct Printer<'a> {
    out: &'a mut Vec<u8>,
    scalar: String,
}

impl Printer<'_> {
    fn value(&mut self, element: Element<'_>, depth: usize) -> Result<()> {
        let Element { kind, bytes: mut input } = element;
        let text = &mut self.scalar;
        text.clear();
        let _ = match kind {
            0..=3 if depth < MAX_DEPTH => return self.container(element, depth),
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
                write_string(counted(&mut input)?, self.out);
                return Ok(());
            }
            15 => return self.opaque(input.byte()?, counted(&mut input)?),
            _ => return Err(malformed()),
        };
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    fn container(&mut self, element: Element<'_>, depth: usize) -> Result<()> {
        let (is_object, mut separator) = (element.is_object() == Some(true), &b""[..]);
        self.out.push(if is_object { b'{' } else { b'[' });
        element.for_each_member(|key, value| {
            self.out.extend_from_slice(std::mem::replace(&mut separator, b", "));
            if let Some(key) = key {
                write_string(key, self.out);
                self.out.extend_from_slice(b": ");
            }
            self.value(value, depth + 1)
        })?;
        self.out.push(if is_object { b'}' } else { b']' });
        Ok(())
    }

    /// A value of an SQL type that JSON lacks.
    fn opaque(&mut self, sql_type: u8, data: &[u8]) -> Result<()> {
        use type_code::*;
        let (mut input, text) = (Input(data), &mut self.scalar);
        let quote: &[u8] = if sql_type == NEWDECIMAL { b"" } else { b"\"" };
        match sql_type {
            NEWDECIMAL => {
                let (precision, scale) = (input.byte()?, input.byte()?);
                write_decimal(&mut input, precision, scale, text)?;
            }
            TIME => write_time(unpack_time(input.little_endian(8)? as i64), text),
            DATE | DATETIME | TIMESTAMP => {
                let moment = DateTime::unpack(input.little_endian(8)? as i64);
                if sql_type == DATE { moment.write_date(text) } else { moment.write(text) }
            }
            VAR_STRING => {
                write_string(data, self.out);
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
}

pub(super) fn write_string(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in bytes {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            8 => out.extend(b"\\b"),
            9 => out.extend(b"\\t"),
            10 => out.extend(b"\\n"),
            12 => out.extend(b"\\f"),
            13 => out.extend(b"\\r"),
            0..0x20 => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

/// Bytes after a length in groups of seven bits, the lowest first.
fn counted<'a>(input: &mut Input<'a>) -> Result<&'a [u8]> {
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

/// A whole number gets a fraction, so that it reads back as a double.
fn write_double(number: f64, out: &mut String) -> std::fmt::Result {
    write_float(number, out);
    out.write_str(if out.contains(['.', 'e']) { "" } else { ".0" })
}
