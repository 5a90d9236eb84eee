//! A batch of rows in three shared buffers, so that no cell needs an allocation.

use crate::Value;

const MAX_VALUE_BYTES: usize = 256 << 20;

/// What merging and batching keep for each row, which outweighs a small row itself.
const ROW_OVERHEAD_BYTES: usize = 96;

#[derive(Debug, Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

impl Span {
    fn new(start: usize, end: usize) -> Self {
        // Sources end a batch after a few megabytes, and no server sends a row of 4 GiB.
        let offset = |at: usize| u32::try_from(at).expect("a batch of rows is under 4 GiB");
        Self { start: offset(start), end: offset(end) }
    }

    fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

#[derive(Debug, Clone, Copy)]
enum Cell {
    Unset,
    Null,
    Bool(bool),
    Int(i64),
    UInt(u64),
    Float(f32),
    Double(f64),
    Decimal(Span),
    Text(Span),
    Bytes(Span),
    Date(i32),
    Timestamp(i64),
    Duration(i64),
    Invalid(Span),
}

#[derive(Debug)]
pub struct Rows {
    width: usize,
    cells: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
}

impl Rows {
    pub fn new(width: usize) -> Self {
        assert!(width > 0, "a row has at least one column");
        Self { width, cells: Vec::new(), text: String::new(), bytes: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.cells.len() / self.width
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The memory that the rows cost, for bounding queues.
    pub fn size_bytes(&self) -> usize {
        let overhead = self.len() * ROW_OVERHEAD_BYTES;
        size_of_val(self.cells.as_slice()) + self.text.len() + self.bytes.len() + overhead
    }

    /// Appends a row whose cells are all unset.
    pub fn push_row(&mut self) {
        self.cells.resize(self.cells.len() + self.width, Cell::Unset);
    }

    /// Sets a cell of the last row.
    #[inline]
    pub fn set(&mut self, column: usize, value: Value<'_>) {
        let cell = match value {
            _ if value.buffer_bytes() > MAX_VALUE_BYTES => {
                Cell::Invalid(self.keep_text("a value over rowferry's limit of 256 MiB"))
            }
            Value::Unset => Cell::Unset,
            Value::Null => Cell::Null,
            Value::Bool(value) => Cell::Bool(value),
            Value::Int(value) => Cell::Int(value),
            Value::UInt(value) => Cell::UInt(value),
            Value::Float(value) => Cell::Float(value),
            Value::Double(value) => Cell::Double(value),
            Value::Decimal(text) => Cell::Decimal(self.keep_text(text)),
            Value::Text(text) => Cell::Text(self.keep_text(text)),
            Value::Bytes(bytes) => Cell::Bytes(self.keep_bytes(bytes)),
            Value::Date(value) => Cell::Date(value),
            Value::Timestamp(value) => Cell::Timestamp(value),
            Value::Duration(value) => Cell::Duration(value),
            Value::Invalid(text) => Cell::Invalid(self.keep_text(text)),
        };
        let last_row = self.cells.len() - self.width;
        self.cells[last_row + column] = cell;
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Value<'_> {
        match self.cells[row * self.width + column] {
            Cell::Unset => Value::Unset,
            Cell::Null => Value::Null,
            Cell::Bool(value) => Value::Bool(value),
            Cell::Int(value) => Value::Int(value),
            Cell::UInt(value) => Value::UInt(value),
            Cell::Float(value) => Value::Float(value),
            Cell::Double(value) => Value::Double(value),
            Cell::Decimal(span) => Value::Decimal(&self.text[span.range()]),
            Cell::Text(span) => Value::Text(&self.text[span.range()]),
            Cell::Bytes(span) => Value::Bytes(&self.bytes[span.range()]),
            Cell::Date(value) => Value::Date(value),
            Cell::Timestamp(value) => Value::Timestamp(value),
            Cell::Duration(value) => Value::Duration(value),
            Cell::Invalid(span) => Value::Invalid(&self.text[span.range()]),
        }
    }

    fn keep_text(&mut self, text: &str) -> Span {
        let start = self.text.len();
        self.text.push_str(text);
        Span::new(start, self.text.len())
    }

    fn keep_bytes(&mut self, bytes: &[u8]) -> Span {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(bytes);
        Span::new(start, self.bytes.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_come_back_as_set_in_any_order() {
        let mut rows = Rows::new(3);
        rows.push_row();
        rows.set(2, Value::Text("é"));
        rows.set(0, Value::Bytes(&[0, 255]));
        rows.push_row();
        rows.set(1, Value::Decimal("-1.50"));
        assert_eq!(rows.len(), 2);
        let row = |at| [0, 1, 2].map(|column| rows.get(at, column));
        assert_eq!(row(0), [Value::Bytes(&[0, 255]), Value::Unset, Value::Text("é")]);
        assert_eq!(row(1), [Value::Unset, Value::Decimal("-1.50"), Value::Unset]);
    }
}
