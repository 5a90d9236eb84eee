//! What the engine and its adapters agree on. No I/O happens here.

pub mod cast;
pub mod cells;
pub mod error;
pub mod key;
pub mod log;
pub mod rows;
pub mod runtime;
pub mod scan;
pub mod schema;
pub mod selection;
pub mod sink;
pub mod state;
pub mod stored;
pub mod time;
pub mod value;

pub use error::{Error, ErrorKind, Result};
pub use rows::Rows;
pub use value::Value;
