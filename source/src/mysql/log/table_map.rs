//! A table's layout as the log describes it. Rows are decoded by the layout that they were
//! written with, and their columns are matched to ours by name.

use std::collections::HashMap;

use rowferry_model::error::COPY_TABLE_AFRESH;
use rowferry_model::schema::SourceTable;
use rowferry_model::{Error, Result};

use super::wire::{Bytes, malformed};
use crate::mysql::charset::Charset;
use crate::mysql::types::MysqlType;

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

/// Collation names by id.
pub(super) type Collations = HashMap<usize, String>;

#[derive(Debug)]
pub(super) struct LoggedColumn {
    /// Text in a character set that we cannot read counts as binary, which is enough to step over.
    pub(super) kind: MysqlType,
    /// The width of a string's length, or of an ENUM or SET.
    pub(super) width: usize,
    /// The log drops the zero bytes that fill a BINARY(n).
    pub(super) fill_to: usize,
    pub(super) labels: Vec<Vec<u8>>,
    /// Its place in our rows, if we want it.
    pub(super) slot: Option<usize>,
}

/// `body` is what follows the table's name in the event.
pub(super) fn layout(
    mut body: Bytes<'_>,
    table: &SourceTable,
    collations: &Collations,
) -> Result<Vec<LoggedColumn>> {
    let codes = body.packed_bytes()?;
    let mut sizes = Bytes(body.packed_bytes()?);
    body.take(codes.len().div_ceil(8))?;
    let mut details = Details::read(body, collations)?;
    let wanted: HashMap<_, _> =
        table.columns.iter().enumerate().map(|(slot, c)| (c.name.as_bytes(), slot)).collect();
    let mut columns = Vec::new();
    for &code in codes {
        let slot = wanted.get(details.names.packed_bytes()?).copied();
        columns.push(LoggedColumn { slot, ..logged_column(code, &mut sizes, &mut details)? });
    }
    let kinds: HashMap<_, _> = columns.iter().map(|c| (c.slot, c.kind.kind())).collect();
    for (slot, column) in table.columns.iter().enumerate() {
        if kinds.get(&Some(slot)) != column.kind.as_ref() {
            let cause =
                format!("the binlog has column {} as another type, or not at all", column.name);
            return Err(Error::halt(cause).with_fix(COPY_TABLE_AFRESH));
        }
    }
    Ok(columns)
}

fn logged_column(
    code: u8,
    sizes: &mut Bytes<'_>,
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
        VARCHAR => {
            width = length_width(sizes.little_endian(2)? as usize);
            details.next_string()?
        }
        BLOB | VECTOR | JSON | GEOMETRY => {
            width = sizes.byte()?.into();
            match code {
                JSON => MysqlType::Json,
                GEOMETRY => MysqlType::Binary,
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
    Ok(LoggedColumn { kind, width, fill_to, labels, slot: None })
}

fn fraction_digits(sizes: &mut Bytes<'_>) -> Result<u8> {
    Some(sizes.byte()?).filter(|&digits| digits <= 6).ok_or_else(malformed)
}

/// The optional fields. Each lists only the columns that it applies to, in table order.
struct Details<'a> {
    collations: &'a Collations,
    names: Bytes<'a>,
    signs: &'a [u8],
    numbers_seen: usize,
    string_collations: CollationList<'a>,
    label_collations: CollationList<'a>,
    enum_labels: Bytes<'a>,
    set_labels: Bytes<'a>,
}

impl<'a> Details<'a> {
    fn read(mut input: Bytes<'a>, collations: &'a Collations) -> Result<Self> {
        use field_code::*;
        let mut fields = HashMap::new();
        while !input.is_empty() {
            fields.insert(input.byte()?, input.packed_bytes()?);
        }
        let field = |code| Bytes(fields.get(&code).copied().unwrap_or_default());
        if field(COLUMN_NAME).is_empty() {
            return Err(Error::halt("a change was logged without column names").with_fix(format!(
                "SET PERSIST binlog_row_metadata = 'FULL'; then {COPY_TABLE_AFRESH}"
            )));
        }
        let list = |default, each| CollationList::new(field(default), field(each));
        Ok(Self {
            collations,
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

    fn charset(&self, collation: usize) -> Option<Charset> {
        Charset::of_collation(self.collations.get(&collation)?)
    }

    fn next_string(&mut self) -> Result<MysqlType> {
        let collation = self.string_collations.next()?;
        Ok(self.charset(collation).map_or(MysqlType::Binary, MysqlType::Text))
    }

    fn next_labelled(&mut self, is_enum: bool, labels: &mut Vec<Vec<u8>>) -> Result<MysqlType> {
        let lists = if is_enum { &mut self.enum_labels } else { &mut self.set_labels };
        for _ in 0..lists.packed()? {
            labels.push(lists.packed_bytes()?.to_vec());
        }
        let collation = self.label_collations.next()?;
        // One in a character set that we cannot read is not wanted, and is only stepped over.
        let charset = self.charset(collation).unwrap_or(Charset::Ascii);
        Ok(if is_enum {
            MysqlType::Enum { charset, labels: labels.len() }
        } else {
            MysqlType::Set(charset)
        })
    }
}

/// Either one collation for each column, or a default followed by (index, collation) exceptions.
struct CollationList<'a> {
    default: Option<usize>,
    rest: Bytes<'a>,
    index: usize,
}

impl<'a> CollationList<'a> {
    fn new(mut with_default: Bytes<'a>, for_each: Bytes<'a>) -> Result<Self> {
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
