//! Stored text to Unicode. Copy and log both hand over the stored bytes, so they cannot differ.

use rowferry_model::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Charset {
    Utf8,
    Ascii,
    Latin1,
}

/// MySQL's latin1 is Windows-1252, with the five unassigned bytes kept as control characters.
const LATIN1_FROM_0X80: [char; 32] = [
    '€', '\u{81}', '‚', 'ƒ', '„', '…', '†', '‡', 'ˆ', '‰', 'Š', '‹', 'Œ', '\u{8d}', 'Ž', '\u{8f}',
    '\u{90}', '‘', '’', '“', '”', '•', '–', '—', '˜', '™', 'š', '›', 'œ', '\u{9d}', 'ž', 'Ÿ',
];

/// A collation's name begins with that of its character set.
pub(super) fn charset_name(collation: &str) -> &str {
    collation.split('_').next().unwrap_or(collation)
}

impl Charset {
    pub(super) fn of_collation(collation: &str) -> Option<Self> {
        match charset_name(collation) {
            "utf8mb4" | "utf8mb3" | "utf8" => Some(Self::Utf8),
            "ascii" => Some(Self::Ascii),
            "latin1" => Some(Self::Latin1),
            _ => None,
        }
    }

    pub(super) fn decode<'a>(self, bytes: &'a [u8], scratch: &'a mut String) -> Value<'a> {
        if self == Self::Utf8 || bytes.is_ascii() {
            return str::from_utf8(bytes)
                .map_or(Value::Invalid("text that is not UTF-8"), Value::Text);
        }
        if self == Self::Ascii {
            return Value::Invalid("text that is not ASCII");
        }
        scratch.clear();
        scratch.extend(bytes.iter().map(|&byte| match byte {
            0x80..=0x9f => LATIN1_FROM_0X80[usize::from(byte - 0x80)],
            _ => char::from(byte),
        }));
        Value::Text(scratch)
    }
}
