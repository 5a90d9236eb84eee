//! How a table's values are laid out in a target that has no types of its own, as HBase has none.

use std::fmt;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    /// As Sqoop prints them.
    #[default]
    Text,
    /// As Java's `Bytes.toBytes` writes them.
    Bytes,
}

impl Encoding {
    pub const ALL: [Self; 2] = [Self::Text, Self::Bytes];
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Bytes => "bytes",
        })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CellLayout {
    pub family: String,
    pub encoding: Encoding,
    /// 0 leaves the keys unsalted. At most 256.
    pub salt_buckets: u16,
}

impl Default for CellLayout {
    fn default() -> Self {
        Self { family: "cf".into(), encoding: Encoding::default(), salt_buckets: 0 }
    }
}
