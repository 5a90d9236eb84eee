//! Places in the binlog, and their stored form.
//!
//! A pipeline that began with GTIDs on keeps a GTID set, which any true replica can go on from.
//! Otherwise it keeps a file and offset, which mean something on one server only.

use std::collections::{BTreeMap, BTreeSet};

use mysql_async::Row;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::{Error, Result};

use super::gtid::GtidSet;
use super::server::{Server, one, unexpected_answer};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FilePlace {
    pub(super) name: String,
    /// The number that ends the name.
    pub(super) sequence: u64,
    pub(super) offset: u64,
    /// When the file was begun, once known. A reset of the binlog reuses names, but not this.
    pub(super) begun: Option<u32>,
}

impl FilePlace {
    pub(super) fn new(name: &str, offset: u64) -> Option<Self> {
        let sequence = name.rsplit_once('.')?.1.parse().ok()?;
        Some(Self { name: name.to_owned(), sequence, offset, begun: None })
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Place {
    Gtids(GtidSet),
    File(FilePlace),
}

impl Place {
    pub(super) fn covers(&self, other: &Place) -> bool {
        match (self, other) {
            (Self::Gtids(ours), Self::Gtids(other)) => ours.covers(other),
            (Self::File(a), Self::File(b)) => (a.sequence, a.offset) >= (b.sequence, b.offset),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct BinlogPosition {
    pub(super) place: Place,
    /// The server's UUID, where the place alone does not tell one history from another.
    pub(super) server: Option<String>,
    pub(super) prepared_xa: PreparedXa,
}

/// Undecided XA transactions by id, each with the tables of our database that it touched.
pub(super) type PreparedXa = BTreeMap<String, BTreeSet<String>>;

impl BinlogPosition {
    /// `gtids=SET` or `file=NAME:OFFSET[;begun=SECONDS]`, then `[;server=UUID][;xa=XID[/TABLE]...]...`.
    pub(super) fn to_position(&self) -> Position {
        let mut fields = Vec::new();
        match &self.place {
            Place::Gtids(set) => fields.push(format!("gtids={set}")),
            Place::File(file) => {
                fields.push(format!("file={}:{}", file.name, file.offset));
                fields.extend(file.begun.map(|seconds| format!("begun={seconds}")));
            }
        }
        fields.extend(self.server.iter().map(|uuid| format!("server={uuid}")));
        for (xid, tables) in &self.prepared_xa {
            let escaped =
                |name: &String| format!("/{}", utf8_percent_encode(name, NON_ALPHANUMERIC));
            fields.push(format!("xa={xid}{}", tables.iter().map(escaped).collect::<String>()));
        }
        Position(fields.join(";"))
    }

    pub(super) fn parse(position: &Position) -> Result<Self> {
        Self::parse_fields(&position.0).ok_or_else(|| {
            Error::halt(format!("the state's position {position} is no binlog position"))
                .with_fix(COPY_ALL_AFRESH)
        })
    }

    fn parse_fields(text: &str) -> Option<Self> {
        let mut fields = text.split(';').map(|field| field.split_once('='));
        let place = match fields.next()?? {
            ("gtids", set) => Place::Gtids(GtidSet::parse(set)?),
            ("file", file) => {
                let (name, offset) = file.rsplit_once(':')?;
                Place::File(FilePlace::new(name, offset.parse().ok()?)?)
            }
            _ => return None,
        };
        let mut position = Self { place, server: None, prepared_xa: PreparedXa::new() };
        for field in fields {
            match (field?, &mut position.place) {
                (("begun", seconds), Place::File(file)) => file.begun = Some(seconds.parse().ok()?),
                (("server", uuid), _) => position.server = Some(uuid.to_owned()),
                (("xa", text), _) => {
                    let mut parts = text
                        .split('/')
                        .map(|part| percent_decode_str(part).decode_utf8_lossy().into_owned());
                    position.prepared_xa.insert(parts.next()?, parts.collect());
                }
                _ => return None,
            }
        }
        Some(position)
    }
}

pub(super) async fn end(server: &Server, like: Option<&BinlogPosition>) -> Result<BinlogPosition> {
    let (gtid_mode, executed): (String, String) =
        one(server.query("SELECT @@global.gtid_mode, @@global.gtid_executed", ()).await?)?;
    let place = if like.map_or(gtid_mode == "ON", |like| matches!(like.place, Place::Gtids(_))) {
        Place::Gtids(GtidSet::parse(&executed).ok_or_else(unexpected_answer)?)
    } else {
        let status = one(status(server).await?)?;
        let (name, offset) = name_and_number(&status)?;
        Place::File(FilePlace::new(&name, offset).ok_or_else(unexpected_answer)?)
    };
    let tells_history = matches!(&place, Place::Gtids(set) if !set.is_empty());
    let uuid = (!tells_history).then(|| server.uuid.clone());
    Ok(BinlogPosition { place, server: uuid, prepared_xa: PreparedXa::new() })
}

/// One row: file, offset, the databases that alone are logged, and those that are not.
pub(super) async fn status(server: &Server) -> Result<Vec<Row>> {
    let renamed = server.version >= (8, 2, 0);
    server.query(if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }, ()).await
}

/// Each binlog file's name and size.
pub(super) async fn files(server: &Server) -> Result<Vec<(String, u64)>> {
    server.query::<Row>("SHOW BINARY LOGS", ()).await?.iter().map(name_and_number).collect()
}

fn name_and_number(row: &Row) -> Result<(String, u64)> {
    match (row.get_opt(0), row.get_opt(1)) {
        (Some(Ok(name)), Some(Ok(number))) => Ok((name, number)),
        _ => Err(unexpected_answer()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> BinlogPosition {
        BinlogPosition::parse(&Position(text.into())).unwrap()
    }

    #[test]
    fn stored_forms_read_back() {
        for text in [
            "gtids=3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7;xa=X'61',X'',1/a%3Bb/t",
            "gtids=;server=3e11fa47-71ca-11e1-9e33-c80aa9429562",
            "file=binlog.000012:4711;begun=1800000000;server=3e11fa47-71ca-11e1-9e33-c80aa9429562",
        ] {
            assert_eq!(parse(text).to_position().0, text);
        }
    }

    #[test]
    fn files_are_ordered_by_number_not_by_name() {
        let (earlier, later) = (parse("file=b.999999:900").place, parse("file=b.1000000:4").place);
        assert!(later.covers(&earlier) && !earlier.covers(&later));
    }
}
