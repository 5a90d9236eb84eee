//! Values from their text. COPY, the log and look-ups all give the same text, under the same pinned
//! settings, so they cannot differ.

use rowferry_model::cast::cast;
use rowferry_model::rows::PushElement;
use rowferry_model::schema::{Column, Type};
use rowferry_model::time::{MICROS_PER_DAY, MICROS_PER_SECOND};
use rowferry_model::value::parse_uuid;
use rowferry_model::{Result, Rows, Value};

use super::catalog::{Catalog, Table};

#[derive(Default)]
pub(super) struct Scratch {
    bytes: Vec<u8>,
    text: String,
    cast: String,
}

/// How one cell of the delivered rows is filled.
pub(super) struct Reading {
    slot: usize,
    kind: Type,
    read_as: Option<Type>,
    delimiter: u8,
}

impl Reading {
    /// `table` is `None` for the columns of a query.
    pub(super) fn all(
        catalog: &Catalog,
        table: Option<&Table>,
        columns: &[Column],
    ) -> Result<Vec<Self>> {
        let reading = |(slot, column): (usize, &Column)| {
            let attribute = table.map(|table| table.column(&column.name)).transpose()?;
            let delimiter = attribute.map_or(b',', |found| catalog.types.delimiter(found.type_id));
            let kind = column.kind.clone().unwrap_or(Type::Text);
            Ok(Self { slot, kind, read_as: column.read_as.clone(), delimiter })
        };
        columns.iter().enumerate().map(reading).collect()
    }

    /// Sets the cell in the last row of `out`. `None` is NULL.
    #[inline]
    pub(super) fn deliver(&self, text: Option<&[u8]>, scratch: &mut Scratch, out: &mut Rows) {
        let Some(bytes) = text else { return out.set(self.slot, Value::Null) };
        let value = match (str::from_utf8(bytes), &self.read_as, &self.kind) {
            (_, Some(Type::Bytes), _) => Value::Bytes(bytes),
            (Err(_), ..) => Value::Invalid("text that is not UTF-8"),
            (Ok(text), Some(Type::Text), _) => Value::Text(text),
            (Ok(text), _, Type::List(element)) => {
                return out.set_list(self.slot, |push| self.elements(text, element, scratch, push));
            }
            (Ok(text), None, kind) => scalar(text, kind, &mut scratch.bytes),
            (Ok(text), Some(wanted), kind) => {
                cast(scalar(text, kind, &mut scratch.bytes), wanted, &mut scratch.cast)
            }
        };
        out.set(self.slot, value);
    }

    fn elements(
        &self,
        array: &str,
        kind: &Type,
        scratch: &mut Scratch,
        push: &mut PushElement<'_>,
    ) -> Result<(), String> {
        let inside = array.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        let mut rest = inside.ok_or("an array whose first index is not 1")?;
        if rest.starts_with('{') {
            return Err("an array of two or more dimensions".into());
        }
        let delimiter = char::from(self.delimiter);
        while !rest.is_empty() {
            let element;
            if let Some(quoted) = rest.strip_prefix('"') {
                rest = unquote(quoted, &mut scratch.text);
                rest = rest.strip_prefix(delimiter).unwrap_or(rest);
                element = Some(scratch.text.as_str());
            } else {
                let bare;
                (bare, rest) = rest.split_once(delimiter).unwrap_or((rest, ""));
                element = Some(bare).filter(|&bare| bare != "NULL");
            }
            push(element.map_or(Value::Null, |text| scalar(text, kind, &mut scratch.bytes)))?;
        }
        Ok(())
    }
}

/// Takes the text up to the closing quote, and gives what follows that.
fn unquote<'a>(text: &'a str, out: &mut String) -> &'a str {
    out.clear();
    let mut characters = text.chars();
    while let Some(character) = characters.next().filter(|&character| character != '"') {
        out.extend(if character == '\\' { characters.next() } else { Some(character) });
    }
    characters.as_str()
}

#[inline]
fn scalar<'a>(text: &'a str, kind: &Type, bytes: &'a mut Vec<u8>) -> Value<'a> {
    let value = match (kind, text) {
        (Type::Int { .. }, _) => text.parse().ok().map(Value::Int),
        (Type::Bool, "t" | "f") => Some(Value::Bool(text == "t")),
        (Type::Float, _) => text.parse().ok().map(Value::Float),
        (Type::Double, _) => text.parse().ok().map(Value::Double),
        (Type::Decimal, "NaN" | "Infinity" | "-Infinity") => {
            Some(Value::Invalid("a numeric that is NaN or infinite"))
        }
        (Type::Decimal, _) => Some(Value::Decimal(text)),
        (Type::Uuid, _) => parse_uuid(text).map(Value::Uuid),
        (Type::Bytes, _) => from_hex(text, bytes).map(Value::Bytes),
        (Type::Date, "infinity") => Some(Value::Date(i32::MAX)),
        (Type::Date, "-infinity") => Some(Value::Date(i32::MIN)),
        (Type::Date, _) => date(text).and_then(|(days, _)| days.try_into().ok()).map(Value::Date),
        (Type::Timestamp { .. }, "infinity") => Some(Value::Timestamp(i64::MAX)),
        (Type::Timestamp { .. }, "-infinity") => Some(Value::Timestamp(i64::MIN)),
        (Type::Timestamp { .. }, _) => timestamp(text),
        (Type::Time, "24:00:00") => Some(Value::Invalid("the time 24:00:00")),
        (Type::Time, _) => time_of_day(text).map(Value::Time),
        (Type::Text, _) => Some(Value::Text(text)),
        _ => None,
    };
    value.unwrap_or(Value::Invalid("a value that is not of its column's type"))
}

fn from_hex<'a>(text: &str, out: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    let (pairs, []) = text.strip_prefix("\\x")?.as_bytes().as_chunks::<2>() else { return None };
    // The server writes only 0-9 and a-f, and a letter has its seventh bit set.
    let digit = |character: u8| (character & 15) + 9 * (character >> 6 & 1);
    out.clear();
    out.extend(pairs.iter().map(|&[high, low]| digit(high) << 4 | digit(low)));
    Some(out)
}

fn number(digits: &str) -> Option<i64> {
    digits.parse::<u32>().ok().map(i64::from)
}

/// Reads the `2024-02-29` that starts `text`, with a ` BC` that may end it. Gives the days since
/// 1970, and what stands between the two. The years go far past those of date libraries.
fn date(text: &str) -> Option<(i64, &str)> {
    let (text, is_bc) = text.strip_suffix(" BC").map_or((text, false), |rest| (rest, true));
    let (year, rest) = text.split_once('-')?;
    let (year, month, day) = (number(year)?, number(rest.get(..2)?)?, number(rest.get(3..5)?)?);
    // Counted from March, a year has its leap day last, and its months repeat 153 days in five.
    let year = if is_bc { 1 - year } else { year } - i64::from(month <= 2);
    let day_of_year = (153 * ((month + 9) % 12) + 2) / 5 + day - 1;
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    const DAYS_BEFORE_1970: i64 = 719_468;
    Some((365 * year + leap_days + day_of_year - DAYS_BEFORE_1970, &rest[5..]))
}

fn timestamp(text: &str) -> Option<Value<'static>> {
    let (days, time) = date(text)?;
    let time = time_of_day(time.strip_suffix("+00").unwrap_or(time).strip_prefix(' ')?)?;
    let micros = days.checked_mul(MICROS_PER_DAY).and_then(|midnight| midnight.checked_add(time));
    let micros = micros.filter(|&micros| micros < i64::MAX);
    Some(micros.map_or(Value::Invalid("a timestamp after the year 294246"), Value::Timestamp))
}

/// `23:59:59.5`, in microseconds.
fn time_of_day(text: &str) -> Option<i64> {
    let part = |at: usize| number(text.get(at..at + 2)?);
    let seconds = (part(0)? * 60 + part(3)?) * 60 + part(6)?;
    let micros = match &text[8..] {
        "" => 0,
        rest => {
            number(rest.strip_prefix('.')?)? * 10_i64.pow(7_u32.checked_sub(rest.len() as u32)?)
        }
    };
    Some(seconds * MICROS_PER_SECOND + micros)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_match_a_calendar_library() {
        let epoch = jiff::civil::date(1970, 1, 1);
        let mut random = fastrand::Rng::with_seed(1);
        for days in std::iter::repeat_with(|| random.i64(-2_400_000..2_900_000)).take(20_000) {
            let day = epoch.saturating_add(jiff::SignedDuration::from_hours(24 * days));
            let (year, era) =
                if day.year() < 1 { (1 - day.year(), " BC") } else { (day.year(), "") };
            let text = format!("{year:04}-{:02}-{:02}{era}", day.month(), day.day());
            assert_eq!(date(&text), Some((days, "")), "{text}");
        }
    }

    #[test]
    fn any_text_gives_a_value() {
        let pieces = [
            "{",
            "}",
            "\"",
            "\\",
            "\\x",
            ",",
            "é",
            "12",
            "-",
            ":",
            ".",
            " ",
            " BC",
            "+00",
            "4294967295",
        ];
        let kinds = [Type::Date, Type::Time, Type::Timestamp { fraction_digits: 6 }, Type::Bytes];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(0..14)).filter_map(|_| random.choice(pieces)).collect();
            let element = kinds[random.usize(..kinds.len())].clone();
            let kind = if random.bool() { Type::List(Box::new(element)) } else { element };
            let (reading, mut rows) =
                (Reading { slot: 0, kind, read_as: None, delimiter: b',' }, Rows::new(1));
            rows.push_row();
            reading.deliver(Some(text.as_bytes()), &mut Scratch::default(), &mut rows);
            assert_ne!(rows.get(0, 0), Value::Unset, "{text}");
        }
    }
}
