//! Stored text to Unicode. Copy and log both hand over the stored bytes, so they cannot differ.
//!
//! Libraries lack several of MySQL's older sets and map others differently, so the table of each
//! comes from the server's own CONVERT. A code that it turns into `?` is invalid, not a `?`.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hashbrown::HashMap;
use rowferry_model::{Result, Value};
use tokio::sync::Mutex;

use super::server::{Server, quote};

const INVALID: Value<'_> = Value::Invalid("text that is not valid in its character set");
const AMBIGUOUS: Value<'_> = Value::Invalid("a key whose character has another code too");

/// The codes to ask about, as the values that each of their bytes can take.
type Codes = &'static [RangeInclusive<u8>];
const ONE_BYTE: Codes = &[0..=0xff];
const TWO_BYTES: Codes = &[0x81..=0xfe, 0x40..=0xfe];
const EUC_THREE_BYTES: Codes = &[0x8f..=0x8f, 0xa1..=0xfe, 0xa1..=0xfe];
const GB18030_FOUR_BYTES: Codes = &[0x81..=0x84, 0x30..=0x39, 0x81..=0xfe, 0x30..=0x39];

#[derive(Debug, Clone)]
pub(super) enum Charset {
    Utf8,
    Utf16 {
        is_big_endian: bool,
    },
    /// UCS-2 and UTF-32: big-endian code points of this many bytes.
    Wide(usize),
    Table(Arc<CodeTable>),
}

#[derive(Debug, Clone, Copy)]
struct Mapping {
    character: char,
    /// The character converts back to this code, and not to another.
    is_reversible: bool,
}

#[derive(Debug)]
pub(super) struct CodeTable {
    one_byte: [Option<Mapping>; 256],
    /// By the code's bytes as a big-endian number. No code begins another.
    longer: HashMap<u32, Mapping>,
    extends_ascii: bool,
    is_gb18030: bool,
}

/// The tables fetched so far, by name.
#[derive(Default)]
pub(super) struct Charsets(Mutex<HashMap<String, Charset>>);

/// A collation's name begins with that of its character set.
pub(super) fn charset_name(collation: &str) -> &str {
    match collation.split('_').next().unwrap_or(collation) {
        // Its name before MySQL 8.0.30.
        "utf8" => "utf8mb3",
        name => name,
    }
}

impl Charset {
    /// With no collation, bytes that are wanted as text must be UTF-8.
    pub(super) async fn of(server: &Server, collation: Option<&str>) -> Result<Self> {
        let name = match collation.map(charset_name) {
            None | Some("utf8mb4" | "utf8mb3" | "binary") => return Ok(Self::Utf8),
            Some("utf16") => return Ok(Self::Utf16 { is_big_endian: true }),
            Some("utf16le") => return Ok(Self::Utf16 { is_big_endian: false }),
            Some("ucs2") => return Ok(Self::Wide(2)),
            Some("utf32") => return Ok(Self::Wide(4)),
            Some(name) => name,
        };
        let mut known = server.charsets.0.lock().await;
        if !known.contains_key(name) {
            known.insert(
                name.to_owned(),
                Self::Table(Arc::new(CodeTable::fetch(server, name).await?)),
            );
        }
        Ok(known[name].clone())
    }

    /// What stands between the members of a SET.
    pub(super) fn comma(&self) -> &'static [u8] {
        match self {
            Self::Utf16 { is_big_endian: true } | Self::Wide(2) => b"\0,",
            Self::Utf16 { .. } => b",\0",
            Self::Wide(_) => b"\0\0\0,",
            Self::Utf8 | Self::Table(_) => b",",
        }
    }

    /// In a key, two codes for one character would merge two rows, so only one of them is valid.
    #[inline]
    pub(super) fn decode<'a>(
        &self,
        bytes: &'a [u8],
        in_key: bool,
        out: &'a mut String,
    ) -> Value<'a> {
        out.clear();
        let failure = match self {
            Self::Table(table) if !(table.extends_ascii && bytes.is_ascii()) => {
                table.decode(bytes, in_key, out).err()
            }
            Self::Utf8 | Self::Table(_) => {
                return str::from_utf8(bytes).map_or(INVALID, Value::Text);
            }
            &Self::Utf16 { is_big_endian } => {
                let (units, rest) = bytes.as_chunks();
                let read = if is_big_endian { u16::from_be_bytes } else { u16::from_le_bytes };
                let mut decoded = char::decode_utf16(units.iter().copied().map(read));
                let is_whole = decoded.all(|character| character.map(|c| out.push(c)).is_ok());
                (!is_whole || !rest.is_empty()).then_some(INVALID)
            }
            &Self::Wide(width) => {
                let mut decoded = bytes.chunks(width).map(|code| char::from_u32(number(code)));
                let is_whole = decoded.all(|character| character.map(|c| out.push(c)).is_some());
                (!is_whole || !bytes.len().is_multiple_of(width)).then_some(INVALID)
            }
        };
        failure.unwrap_or(Value::Text(out))
    }
}

fn number(code: &[u8]) -> u32 {
    code.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
}

impl CodeTable {
    async fn fetch(server: &Server, name: &str) -> Result<Self> {
        let sql =
            "SELECT maxlen FROM information_schema.character_sets WHERE character_set_name = ?";
        let kinds: &[Codes] = match server.query::<u8>(sql, (name,)).await?.pop() {
            Some(2) => &[ONE_BYTE, TWO_BYTES],
            Some(3) => &[ONE_BYTE, TWO_BYTES, EUC_THREE_BYTES],
            Some(4) => &[ONE_BYTE, TWO_BYTES, GB18030_FOUR_BYTES],
            _ => &[ONE_BYTE],
        };
        let (mut one_byte, mut longer) = ([None::<Mapping>; 256], HashMap::new());
        for codes in kinds {
            for row in server.query(&conversion_sql(name, codes), ()).await? {
                let (code, text, is_reversible): (u32, Option<Vec<u8>>, Option<bool>) = row;
                let is_reversible = is_reversible == Some(true);
                let text = text.and_then(|text| String::from_utf8(text).ok());
                let Some(character) = text.and_then(|text| text.parse::<char>().ok()) else {
                    continue;
                };
                // These two stand in for what has no mapping.
                if matches!(character, '?' | char::REPLACEMENT_CHARACTER) && !is_reversible {
                    continue;
                }
                let mapping = Mapping { character, is_reversible };
                match one_byte.get_mut(code as usize) {
                    Some(slot) => *slot = Some(mapping),
                    None => drop(longer.insert(code, mapping)),
                }
            }
        }
        // Where a character's ASCII code is one of several, as `\` is in sjis, that one is the valid one.
        for (code, mapping) in one_byte.iter_mut().enumerate().take(0x80) {
            if let Some(mapping) =
                mapping.as_mut().filter(|m| !m.is_reversible && m.character as usize == code)
            {
                mapping.is_reversible = true;
                let others =
                    longer.values_mut().filter(|other| other.character == mapping.character);
                others.for_each(|other| other.is_reversible = false);
            }
        }
        let is_itself =
            |byte: u8| one_byte[usize::from(byte)].is_some_and(|m| m.character == char::from(byte));
        let extends_ascii = (0..0x80).all(is_itself);
        Ok(Self { one_byte, longer, extends_ascii, is_gb18030: name == "gb18030" })
    }

    fn decode(
        &self,
        mut bytes: &[u8],
        in_key: bool,
        out: &mut String,
    ) -> Result<(), Value<'static>> {
        while !bytes.is_empty() {
            let mut lengths = 1..=bytes.len().min(4);
            let found = lengths.find_map(|length| Some((self.mapping(&bytes[..length])?, length)));
            let (mapping, length) = found.ok_or(INVALID)?;
            if in_key && !mapping.is_reversible {
                return Err(AMBIGUOUS);
            }
            out.push(mapping.character);
            bytes = &bytes[length..];
        }
        Ok(())
    }

    #[inline]
    fn mapping(&self, code: &[u8]) -> Option<Mapping> {
        match *code {
            [byte] => self.one_byte[usize::from(byte)],
            // The planes past the first follow each other in order.
            [a @ 0x90..=0xe3, b @ 0x30..=0x39, c @ 0x81..=0xfe, d @ 0x30..=0x39]
                if self.is_gb18030 =>
            {
                let [a, b, c, d] = [a - 0x90, b - 0x30, c - 0x81, d - 0x30].map(u32::from);
                let character = char::from_u32(0x1_0000 + ((a * 10 + b) * 126 + c) * 10 + d)?;
                Some(Mapping { character, is_reversible: true })
            }
            _ => self.longer.get(&number(code)).copied(),
        }
    }
}

/// Gives each code, its text in UTF-8, and whether that converts back to it.
fn conversion_sql(charset: &str, codes: Codes) -> String {
    let byte_values = |(at, values): (usize, &RangeInclusive<u8>)| {
        let rows: Vec<_> = values.clone().map(|value| format!("SELECT {value} AS v")).collect();
        format!("({}) AS b{at}", rows.join(" UNION ALL "))
    };
    let tables: Vec<_> = codes.iter().enumerate().map(byte_values).collect();
    let code =
        (1..codes.len()).fold("b0.v".to_owned(), |high, at| format!("({high} * 256 + b{at}.v)"));
    let charset = quote(charset);
    let text = format!("CONVERT(CONVERT(CHAR({code}) USING {charset}) USING utf8mb4)");
    format!(
        "SELECT {code}, CAST({text} AS BINARY), \
         CAST(CONVERT({text} USING {charset}) AS BINARY) = CHAR({code}) FROM {}",
        tables.join(", ")
    )
}
