//! A batch of rows in a few shared buffers, so that no cell needs an allocation.

use crate::Value;

const MAX_VALUE_BYTES: usize = 256 << 20;
pub(crate) const OVERSIZED: &str = "a value over rowferry's limit of 256 MiB";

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
    Time(i64),
    /// Kept among the bytes, so that every cell stays two words.
    Uuid(Span),
    List(Span),
    Invalid(Span),
}

#[derive(Clone, Copy)]
pub struct List<'a> {
    rows: &'a Rows,
    elements: Span,
}

impl<'a> List<'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = Value<'a>> {
        self.rows.elements[self.elements.range()].iter().map(move |&cell| self.rows.value(cell))
    }

    pub(crate) fn size_bytes(self) -> usize {
        self.iter().map(|element| size_of::<Cell>() + element.buffer_bytes()).sum()
    }
}

impl PartialEq for List<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

impl std::fmt::Debug for List<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// Appends an element to a list that is being set. Fails with why the list is invalid.
pub type PushElement<'a> = dyn FnMut(Value<'_>) -> Result<(), String> + 'a;

#[derive(Debug)]
pub struct Rows {
    width: usize,
    cells: Vec<Cell>,
    /// What the lists hold.
    elements: Vec<Cell>,
    text: String,
    bytes: Vec<u8>,
}

impl Rows {
    pub fn new(width: usize) -> Self {
        assert!(width > 0, "a row has at least one column");
        Self {
            width,
            cells: Vec::new(),
            elements: Vec::new(),
            text: String::new(),
            bytes: Vec::new(),
        }
    }

    pub fn width(&self) -> usize {
        self.width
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
        size_of_val(self.cells.as_slice()) + self.buffer_bytes() + overhead
    }

    /// Appends a row whose cells are all unset.
    pub fn push_row(&mut self) {
        self.cells.resize(self.cells.len() + self.width, Cell::Unset);
    }

    /// Sets a cell of the last row.
    #[inline]
    pub fn set(&mut self, column: usize, value: Value<'_>) {
        let cell = self.keep(value);
        self.set_cell(column, cell);
    }

    /// Sets a cell of the last row to the elements that `fill` pushes. It is invalid if `fill` fails.
    pub fn set_list(
        &mut self,
        column: usize,
        fill: impl FnOnce(&mut PushElement<'_>) -> Result<(), String>,
    ) {
        let cell = self.keep_list(fill);
        self.set_cell(column, cell);
    }

    #[inline]
    pub fn get(&self, row: usize, column: usize) -> Value<'_> {
        self.value(self.cells[row * self.width + column])
    }

    fn buffer_bytes(&self) -> usize {
        size_of_val(self.elements.as_slice()) + self.text.len() + self.bytes.len()
    }

    #[inline]
    fn set_cell(&mut self, column: usize, cell: Cell) {
        let last_row = self.cells.len() - self.width;
        self.cells[last_row + column] = cell;
    }

    fn keep_list(&mut self, fill: impl FnOnce(&mut PushElement<'_>) -> Result<(), String>) -> Cell {
        let (start, bytes_before) = (self.elements.len(), self.buffer_bytes());
        let filled = fill(&mut |element| match element {
            Value::Invalid(description) => Err(description.to_owned()),
            Value::Null | Value::Unset => Err("an array that holds NULL".into()),
            Value::List(_) => Err("an array of arrays".into()),
            _ if self.buffer_bytes() - bytes_before + element.buffer_bytes() > MAX_VALUE_BYTES => {
                Err(OVERSIZED.into())
            }
            _ => {
                let cell = self.keep(element);
                self.elements.push(cell);
                Ok(())
            }
        });
        match filled {
            Ok(()) => Cell::List(Span::new(start, self.elements.len())),
            Err(description) => Cell::Invalid(self.keep_text(&description)),
        }
    }

    #[inline]
    fn keep(&mut self, value: Value<'_>) -> Cell {
        match value {
            _ if value.buffer_bytes() > MAX_VALUE_BYTES => Cell::Invalid(self.keep_text(OVERSIZED)),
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
            Value::Time(value) => Cell::Time(value),
            Value::Uuid(bytes) => Cell::Uuid(self.keep_bytes(&bytes)),
            Value::List(list) => self.keep_list(|push| list.iter().try_for_each(push)),
            Value::Invalid(text) => Cell::Invalid(self.keep_text(text)),
        }
    }

    #[inline]
    fn value(&self, cell: Cell) -> Value<'_> {
        match cell {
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
            Cell::Time(value) => Value::Time(value),
            Cell::Uuid(span) => {
                Value::Uuid(self.bytes[span.range()].try_into().expect("it was kept whole"))
            }
            Cell::List(elements) => Value::List(List { rows: self, elements }),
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
