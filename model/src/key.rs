//! A source key, or its first parts, packed so that it can be stored and compared.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Rows, Value};

/// The state stores it, so each tag below keeps its meaning for ever.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Key(pub Vec<u8>);

impl From<Key> for String {
    fn from(key: Key) -> Self {
        BASE64_STANDARD.encode(key.0)
    }
}

impl TryFrom<String> for Key {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        BASE64_STANDARD.decode(text).map(Self)
    }
}

impl Key {
    pub fn of<'a>(parts: impl IntoIterator<Item = Value<'a>>) -> Self {
        let mut key = Self::default();
        key.fill(parts);
        key
    }

    pub fn fill<'a>(&mut self, parts: impl IntoIterator<Item = Value<'a>>) {
        self.0.clear();
        parts.into_iter().for_each(|part| pack(part, &mut self.0));
    }

    pub fn parts(&self) -> usize {
        pieces(&self.0).count()
    }

    /// Whether a source can be asked for it. It cannot for a part that is no value of its type.
    pub fn can_be_looked_up(&self) -> bool {
        pieces(&self.0).all(|(tag, _)| !b"?0!".contains(&tag))
    }

    /// Appends a row of its parts.
    pub fn unpack(&self, out: &mut Rows) -> Result<()> {
        let damaged = || Error::halt("a key in the state is damaged");
        out.push_row();
        for (column, (tag, bytes)) in pieces(&self.0).enumerate() {
            if column >= out.width() {
                return Err(damaged());
            } else if tag == b'[' {
                out.set_list(column, |push| {
                    pieces(bytes).try_for_each(|piece| push(unpack(piece).ok_or("a damaged list")?))
                });
            } else {
                out.set(column, unpack((tag, bytes)).ok_or_else(damaged)?);
            }
        }
        Ok(())
    }
}

fn pack(value: Value<'_>, out: &mut Vec<u8>) {
    let mut piece = |tag: u8, bytes: &[u8]| {
        out.push(tag);
        out.extend((bytes.len() as u32).to_be_bytes());
        out.extend_from_slice(bytes);
    };
    match value {
        Value::Unset => piece(b'?', &[]),
        Value::Null => piece(b'0', &[]),
        Value::Invalid(text) => piece(b'!', text.as_bytes()),
        Value::Bool(flag) => piece(b'b', &[flag.into()]),
        Value::Int(number) => piece(b'i', &number.to_be_bytes()),
        Value::UInt(number) => piece(b'u', &number.to_be_bytes()),
        Value::Float(number) => piece(b'f', &number.to_be_bytes()),
        Value::Double(number) => piece(b'F', &number.to_be_bytes()),
        Value::Decimal(digits) => piece(b'n', digits.as_bytes()),
        Value::Text(text) => piece(b's', text.as_bytes()),
        Value::Bytes(bytes) => piece(b'x', bytes),
        Value::Uuid(bytes) => piece(b'U', &bytes),
        Value::Date(days) => piece(b'd', &days.to_be_bytes()),
        Value::Timestamp(micros) => piece(b'T', &micros.to_be_bytes()),
        Value::Time(micros) => piece(b't', &micros.to_be_bytes()),
        Value::Duration(micros) => piece(b'D', &micros.to_be_bytes()),
        Value::List(list) => piece(b'[', &Key::of(list.iter()).0),
    }
}

fn pieces(mut packed: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (&[tag, length @ ..], rest) = packed.split_first_chunk::<5>()?;
        let bytes;
        (bytes, packed) = rest.split_at_checked(u32::from_be_bytes(length) as usize)?;
        Some((tag, bytes))
    })
}

fn unpack((tag, bytes): (u8, &[u8])) -> Option<Value<'_>> {
    let (text, long) =
        (|| str::from_utf8(bytes).ok(), || bytes.try_into().ok().map(i64::from_be_bytes));
    Some(match tag {
        b'?' => Value::Unset,
        b'0' => Value::Null,
        b'!' => Value::Invalid(text()?),
        b'b' => Value::Bool(bytes == [1]),
        b'i' => Value::Int(long()?),
        b'u' => Value::UInt(long()? as u64),
        b'f' => Value::Float(f32::from_be_bytes(bytes.try_into().ok()?)),
        b'F' => Value::Double(f64::from_bits(long()? as u64)),
        b'n' => Value::Decimal(text()?),
        b's' => Value::Text(text()?),
        b'x' => Value::Bytes(bytes),
        b'U' => Value::Uuid(bytes.try_into().ok()?),
        b'd' => Value::Date(i32::from_be_bytes(bytes.try_into().ok()?)),
        b'T' => Value::Timestamp(long()?),
        b't' => Value::Time(long()?),
        b'D' => Value::Duration(long()?),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_form_that_state_format_3_stores_reads_back() {
        use Value::*;
        let parts = [
            Null,
            Invalid("x"),
            Bool(true),
            Int(-1),
            UInt(u64::MAX),
            Float(0.5),
            Double(-0.0),
            Decimal("1.0"),
            Text("é"),
            Bytes(&[0]),
            Uuid([7; 16]),
            Date(-1),
            Timestamp(1),
            Time(2),
            Duration(-3),
        ];
        let key = Key::of(parts);
        let tags: Vec<u8> = pieces(&key.0).map(|(tag, _)| tag).collect();
        assert_eq!(tags, b"0!biufFnsxUdTtD");
        assert_eq!(String::from(Key::of([Int(1)])), "aQAAAAgAAAAAAAAAAQ==");
        let mut rows = Rows::new(key.parts());
        key.unpack(&mut rows).unwrap();
        assert_eq!(Vec::from_iter((0..parts.len()).map(|at| rows.get(0, at))), parts);
        assert!(!key.can_be_looked_up() && key.unpack(&mut Rows::new(1)).is_err());
    }
}
