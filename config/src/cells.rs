//! HBase's `family`, `encoding` and `salt_buckets`, which `[target]` gives for every table and a
//! `[[table]]` for its own.

use rowferry_model::cells::{CellLayout, Encoding};
use rowferry_model::{Error, Result};

const MAX_FAMILY_BYTES: usize = 127;
const MAX_SALT_BUCKETS: u16 = 256;

pub(crate) struct CellSettings<'a> {
    pub(crate) family: &'a Option<String>,
    pub(crate) encoding: &'a Option<String>,
    pub(crate) salt_buckets: &'a Option<i64>,
}

impl CellSettings<'_> {
    /// `base` is `None` for a target that has no such settings.
    pub(crate) fn over(&self, base: Option<&CellLayout>) -> Result<Option<CellLayout>> {
        let Some(mut layout) = base.cloned() else {
            if self.family.is_some() || self.encoding.is_some() || self.salt_buckets.is_some() {
                return Err(Error::config(
                    "only HBase has `family`, `encoding` and `salt_buckets`",
                ));
            }
            return Ok(None);
        };
        if let Some(name) = self.family {
            layout.family = family(name)?;
        }
        if let Some(name) = self.encoding {
            let is_named = |known: &Encoding| known.to_string().eq_ignore_ascii_case(name);
            layout.encoding = Encoding::ALL.into_iter().find(is_named).ok_or_else(|| {
                Error::config(format!("`encoding` is {name:?}, and must be \"text\" or \"bytes\""))
            })?;
        }
        if let Some(count) = *self.salt_buckets {
            let count = u16::try_from(count).ok().filter(|count| *count <= MAX_SALT_BUCKETS);
            layout.salt_buckets = count.ok_or_else(|| {
                Error::config(format!("`salt_buckets` must be from 0 to {MAX_SALT_BUCKETS}"))
            })?;
        }
        Ok(Some(layout))
    }
}

/// HBase makes a folder of each family, beside its own.
fn family(name: &str) -> Result<String> {
    let is_allowed = |c: char| (' '..='~').contains(&c) && !":/\\".contains(c);
    let is_reserved = name.starts_with('.') || name == "recovered.edits";
    if (1..=MAX_FAMILY_BYTES).contains(&name.len()) && name.chars().all(is_allowed) && !is_reserved
    {
        return Ok(name.to_owned());
    }
    Err(Error::config(format!("{name:?} cannot name a family")).with_fix(format!(
        "use 1 to {MAX_FAMILY_BYTES} ASCII characters other than `:`, `/` and `\\`, with no `.` first"
    )))
}
