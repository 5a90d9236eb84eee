//! The session details that the server logs with a statement.

use rowferry_model::Result;

use crate::wire::Input;

/// The databases that a statement touched, through triggers, views and functions too.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Reach {
    /// As always on MariaDB.
    Unrecorded,
    Databases(Vec<String>),
    /// There were too many to list, or a foreign key was involved.
    Anywhere,
}

/// Each detail is a code and a value. Only those that are written before ours need a size.
pub(super) fn reach(mut input: Input<'_>) -> Result<Reach> {
    const TOO_MANY: u8 = 254;
    while !input.is_empty() {
        match input.byte()? {
            7 | 8 => input.take(2)?,
            0 | 3 | 10 => input.take(4)?,
            4 => input.take(6)?,
            1 | 9 => input.take(8)?,
            5 | 6 => input.prefixed(1)?,
            11 => input.prefixed(1).and_then(|_| input.prefixed(1))?,
            12 => {
                let count = input.byte()?;
                let names = input.0.split(|&byte| byte == 0).take(count.into());
                let names = names.map(|name| String::from_utf8_lossy(name).into_owned());
                return Ok(if count == TOO_MANY {
                    Reach::Anywhere
                } else {
                    Reach::Databases(names.collect())
                });
            }
            _ => break,
        };
    }
    Ok(Reach::Unrecorded)
}
