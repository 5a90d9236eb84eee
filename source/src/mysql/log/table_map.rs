//! A table's layout as the log describes it. Rows are decoded by the layout that they were
//! written with, and their columns are matched to ours by name.

use std::collections::HashMap;

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};

use crate::mysql::charset::charset_name;
use crate::mysql::reading::Reading;
use crate::mysql::server::Flavor;
use crate::mysql::types::MysqlType;
use crate::wire::{Input, malformed};

pub(super) mod type_code {
    pub(crate) const TINY: u8 = 1;
    pub(crate) const SHORT: u8 = 2;
    pub(crate) const LONG: u8 = 3;
    pub(crate) const FLOAT: u8 = 4;
    pub(crate) const DOUBLE: u8 = 5;
    pub(crate) const TIMESTAMP: u8 = 7;
    pub(crate) const LONGLONG: u8 = 8;
    pub(crate) const INT24: u8 = 9;
    pub(crate) const DATE: u8 = 10;
    pub(crate) const TIME: u8 = 11;
    pub(crate) const DATETIME: u8 = 12;
    pub(crate) const YEAR: u8 = 13;
    pub(crate) const VARCHAR: u8 = 15;
    pub(crate) const BIT: u8 = 16;
    pub(crate) const TIMESTAMP2: u8 = 17;
    pub(crate) const DATETIME2: u8 = 18;
    pub(crate) const TIME2: u8 = 19;
    pub(crate) const COMPRESSED_BLOB: u8 = 140;
    pub(crate) const COMPRESSED_VARCHAR: u8 = 141;
    pub(crate) const VECTOR: u8 = 242;
    pub(crate) const JSON: u8 = 245;
    pub(crate) const NEWDECIMAL: u8 = 246;
    pub(crate) const ENUM: u8 = 247;
    pub(crate) const SET: u8 = 248;
    pub(crate) const BLOB: u8 = 252;
    pub(crate) const VAR_STRING: u8 = 253;
    pub(crate) const STRING: u8 = 254;
    pub(crate) const GEOMETRY: u8 = 255;
}

mod field_code {
    pub(super) const SIGNEDNESS: u8 = 1;
    pub(super) const DEFAULT_CHARSET: u8 = 2;
    pub(super) const COLUMN_CHARSET: u8 = 3;
    pub(super) const COLUMN_NAME: u8 = 4;
    pub(super) const SET_LABELS: u8 = 5;
    pub(super) const ENUM_LABELS: u8 = 6;
    pub(super) const LABELS_DEFAULT_CHARSET: u8 = 10;
    pub(super) const LABELS_COLUMN_CHARSET: u8 = 11;
}

pub(super) struct Collations {
    pub(super) flavor: Flavor,
    /// Each collation's character set, by the collation's id.
    pub(super) charsets: HashMap<usize, String>,
}

#[derive(Debug)]
pub(super) struct LoggedColumn {
    pub(super) kind: MysqlType,
    /// The width of a string's length, or of an ENUM or SET.
    pub(super) width: usize,
    /// The log drops the zero bytes that fill a BINARY(n).
    pub(super) fill_to: usize,
    pub(super) is_compressed: bool,
    pub(super) labels: Vec<Vec<u8>>,
    /// The cells of our rows that it fills.
    pub(super) readings: Vec<Reading>,
}

pub(super) struct Layout {
    pub(super) columns: Vec<LoggedColumn>,
    /// The cells of our rows whose columns did not exist yet.
    pub(super) absent: Vec<usize>,
}

/// A column, with its name and character set.
type Named<'a> = (LoggedColumn, &'a [u8], Option<&'a str>);

/// `body` is what follows the table's name in the event.
fn named_columns<'a>(body: Input<'a>, collations: &'a Collations) -> Result<Vec<Named<'a>>> {
    let (codes, mut sizes, fields) = split(body)?;
    let mut details = Details::read(fields, collations)?;
    let named = |&code: &u8| {
        details.charset = None;
        let column = logged_column(code, &mut sizes, &mut details)?;
        Ok((column, details.names.packed_bytes()?, details.charset))
    };
    codes.iter().map(named).collect()
}

/// Reads the columns `wanted`, whose names are in lower case, only so as to compare them. `None` if one is missing.
pub(super) fn raw_layout(
    body: Input<'_>,
    wanted: &[String],
    collations: &Collations,
) -> Result<Option<Layout>> {
    let mut columns = Vec::new();
    for (mut column, name, _) in named_columns(body, collations)? {
        let name = String::from_utf8_lossy(name).to_lowercase();
        column.readings.extend(
            wanted
                .iter()
                .position(|found| *found == name)
                .map(|slot| Reading::raw(slot, column.kind)),
        );
        columns.push(column);
    }
    let found = columns.iter().filter(|column| !column.readings.is_empty()).count();
    Ok((found == wanted.len()).then_some(Layout { columns, absent: Vec::new() }))
}

/// `readings` are for the table's columns. Gives the name of one that the log has as another type.
pub(super) fn layout<'a>(
    body: Input<'_>,
    table: &'a SourceTable,
    readings: &[Reading],
    collations: &Collations,
) -> Result<Result<Layout, &'a str>> {
    let (mut columns, mut by_name, mut absent) = (Vec::new(), HashMap::new(), Vec::new());
    for (column, name, charset) in named_columns(body, collations)? {
        by_name.insert(name, (columns.len(), charset));
        columns.push(column);
    }
    for (slot, (column, reading)) in table.columns.iter().zip(readings).enumerate() {
        if !reading.in_key && !by_name.contains_key(column.name.as_bytes()) {
            absent.push(slot);
            continue;
        }
        let fits = |&&(at, charset): &&(usize, Option<&str>)| match (reading.kind, &columns[at]) {
            // MariaDB logs its own types as the bytes that they are stored in.
            (MysqlType::Uuid | MysqlType::Inet6, logged) => logged.fill_to == 16,
            (MysqlType::Inet4, logged) => logged.fill_to == 4,
            (kind, logged) => {
                let ours = column.collation.as_deref().map(charset_name);
                kind.kind() == logged.kind.kind() && ours.is_none_or(|ours| Some(ours) == charset)
            }
        };
        let Some(&(at, _)) = by_name.get(column.name.as_bytes()).filter(fits) else {
            return Ok(Err(&column.name));
        };
        if matches!(reading.kind, MysqlType::Uuid | MysqlType::Inet4 | MysqlType::Inet6) {
            columns[at].kind = reading.kind;
        }
        columns[at].readings.push(reading.clone());
    }
    Ok(Ok(Layout { columns, absent }))
}

/// MariaDB logs a SEQUENCE as a table of one row, with these columns first.
pub(super) fn is_sequence(body: Input<'_>) -> bool {
    let names = split(body).map(|(.., fields)| fields.get(&field_code::COLUMN_NAME).copied());
    matches!(names, Ok(Some(names)) if names.starts_with(b"\x15next_not_cached_value\x0dminimum_value"))
}

type Fields<'a> = HashMap<u8, &'a [u8]>;

/// The columns' type codes, their sizes, and the optional fields by code.
fn split(mut body: Input<'_>) -> Result<(&[u8], Input<'_>, Fields<'_>)> {
    let (codes, sizes) = (body.packed_bytes()?, Input(body.packed_bytes()?));
    body.take(codes.len().div_ceil(8))?;
    let mut fields = HashMap::new();
    while !body.is_empty() {
        fields.insert(body.byte()?, body.packed_bytes()?);
    }
    Ok((codes, sizes, fields))
}

fn logged_column(
    code: u8,
    sizes: &mut Input<'_>,
    details: &mut Details<'_>,
) -> Result<LoggedColumn> {
    use type_code::*;
    let (mut width, mut fill_to, mut labels) = (0, 0, Vec::new());
    let length_width = |max_bytes: usize| if max_bytes > 255 { 2 } else { 1 };
    let numeric = [TINY, SHORT, INT24, LONG, LONGLONG, YEAR, FLOAT, DOUBLE, NEWDECIMAL];
    let unsigned = numeric.contains(&code) && details.next_is_unsigned();
    let kind = match code {
        TINY => MysqlType::Int { bits: 8, unsigned },
        SHORT => MysqlType::Int { bits: 16, unsigned },
        INT24 => MysqlType::Int { bits: 24, unsigned },
        LONG => MysqlType::Int { bits: 32, unsigned },
        LONGLONG => MysqlType::Int { bits: 64, unsigned },
        YEAR => MysqlType::Year,
        FLOAT => sizes.byte().map(|_| MysqlType::Float)?,
        DOUBLE => sizes.byte().map(|_| MysqlType::Double)?,
        NEWDECIMAL => MysqlType::Decimal { precision: sizes.byte()?, scale: sizes.byte()? },
        BIT => {
            let bits = u32::from(sizes.byte()?) + 8 * u32::from(sizes.byte()?);
            MysqlType::Bit { bits: bits.try_into().map_err(|_| malformed())? }
        }
        DATE => MysqlType::Date,
        DATETIME2 => MysqlType::DateTime { fraction_digits: fraction_digits(sizes)? },
        TIMESTAMP2 => MysqlType::Timestamp { fraction_digits: fraction_digits(sizes)? },
        TIME2 => MysqlType::Time { fraction_digits: fraction_digits(sizes)? },
        VARCHAR | COMPRESSED_VARCHAR => {
            width = length_width(sizes.little_endian(2)? as usize);
            details.next_string()?
        }
        BLOB | COMPRESSED_BLOB | VECTOR | JSON | GEOMETRY => {
            width = sizes.byte()?.into();
            match code {
                JSON => MysqlType::Json,
                // Only MariaDB lists a collation for it.
                GEOMETRY if details.collations.flavor == Flavor::Mysql => MysqlType::Binary,
                _ => details.next_string()?,
            }
        }
        STRING => match (sizes.byte()?, usize::from(sizes.byte()?)) {
            (real_type @ (ENUM | SET), size) => {
                width = size;
                details.next_labelled(real_type == ENUM, &mut labels)?
            }
            // Two bits of the type byte, inverted, extend the size.
            (real_type, size) => {
                fill_to = size | usize::from(!real_type & 0x30) << 4;
                width = length_width(fill_to);
                details.next_string()?
            }
        },
        _ => return Err(Error::halt(format!("the binlog has a column of unknown type {code}"))),
    };
    let is_compressed = matches!(code, COMPRESSED_BLOB | COMPRESSED_VARCHAR);
    Ok(LoggedColumn { kind, width, fill_to, is_compressed, labels, readings: Vec::new() })
}

fn fraction_digits(sizes: &mut Input<'_>) -> Result<u8> {
    Some(sizes.byte()?).filter(|&digits| digits <= 6).ok_or_else(malformed)
}

/// The optional fields. Each lists only the columns that it applies to, in table order.
struct Details<'a> {
    collations: &'a Collations,
    /// That of the last column, if it has one.
    charset: Option<&'a str>,
    names: Input<'a>,
    signs: &'a [u8],
    numbers_seen: usize,
    string_collations: CollationList<'a>,
    label_collations: CollationList<'a>,
    enum_labels: Input<'a>,
    set_labels: Input<'a>,
}

impl<'a> Details<'a> {
    fn read(fields: Fields<'a>, collations: &'a Collations) -> Result<Self> {
        use field_code::*;
        let field = |code| Input(fields.get(&code).copied().unwrap_or_default());
        if field(COLUMN_NAME).is_empty() {
            return Err(Error::halt("a change was logged without column names")
                .with_fix(format!("set binlog_row_metadata to FULL; then {COPY_TABLE_AFRESH}")));
        }
        let list = |default, each| CollationList::new(field(default), field(each));
        Ok(Self {
            collations,
            charset: None,
            names: field(COLUMN_NAME),
            signs: field(SIGNEDNESS).0,
            numbers_seen: 0,
            string_collations: list(DEFAULT_CHARSET, COLUMN_CHARSET)?,
            label_collations: list(LABELS_DEFAULT_CHARSET, LABELS_COLUMN_CHARSET)?,
            enum_labels: field(ENUM_LABELS),
            set_labels: field(SET_LABELS),
        })
    }

    /// Unlike the log's other bitmaps, this one starts at the high bit.
    fn next_is_unsigned(&mut self) -> bool {
        let index = self.numbers_seen;
        self.numbers_seen += 1;
        self.signs.get(index / 8).is_some_and(|byte| byte & (0x80 >> (index % 8)) != 0)
    }

    fn note_charset(&mut self, collation: usize) {
        self.charset = self.collations.charsets.get(&collation).map(|name| charset_name(name));
    }

    fn next_string(&mut self) -> Result<MysqlType> {
        let collation = self.string_collations.next()?;
        self.note_charset(collation);
        Ok(if self.charset == Some("binary") { MysqlType::Binary } else { MysqlType::Text })
    }

    fn next_labelled(&mut self, is_enum: bool, labels: &mut Vec<Vec<u8>>) -> Result<MysqlType> {
        let lists = if is_enum { &mut self.enum_labels } else { &mut self.set_labels };
        for _ in 0..lists.packed()? {
            labels.push(lists.packed_bytes()?.to_vec());
        }
        let collation = self.label_collations.next()?;
        self.note_charset(collation);
        Ok(if is_enum { MysqlType::Enum { labels: labels.len() } } else { MysqlType::Set })
    }
}

/// Either one collation for each column, or a default followed by (index, collation) exceptions.
struct CollationList<'a> {
    default: Option<usize>,
    rest: Input<'a>,
    index: usize,
}

impl<'a> CollationList<'a> {
    fn new(mut with_default: Input<'a>, for_each: Input<'a>) -> Result<Self> {
        Ok(if with_default.is_empty() {
            Self { default: None, rest: for_each, index: 0 }
        } else {
            Self { default: Some(with_default.packed()?), rest: with_default, index: 0 }
        })
    }

    fn next(&mut self) -> Result<usize> {
        let Some(default) = self.default else { return self.rest.packed() };
        let (index, mut ahead) = (self.index, self.rest);
        self.index += 1;
        if ahead.is_empty() || ahead.packed()? != index {
            return Ok(default);
        }
        self.rest = ahead;
        self.rest.packed()
    }
}
