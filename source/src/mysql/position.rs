//! Places in the binlog, and their stored form.
//!
//! A pipeline on MariaDB, or one that began with MySQL's GTIDs on, keeps GTIDs, which any true
//! replica can go on from. Otherwise it keeps a file and offset, which mean something on one
//! server only.

use std::collections::BTreeSet;
use std::sync::Arc;

use mysql_common::row::Row;
use rowferry_model::error::COPY_ALL_AFRESH;
use rowferry_model::log::Position;
use rowferry_model::{Error, Result};

use super::conn::one;
use super::domains::Domains;
use super::gtid::GtidSet;
use super::server::{Flavor, Server};
use crate::net::unexpected_answer;

/// Where a file's first event starts.
pub(super) const FIRST_OFFSET: u64 = 4;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct FilePlace {
    pub(super) name: Arc<str>,
    /// The number that ends the name.
    pub(super) sequence: u64,
    pub(super) offset: u64,
    /// When the file was begun, once known. A reset of the binlog reuses names, but not this.
    pub(super) begun: Option<u32>,
}

impl FilePlace {
    pub(super) fn new(name: &str, offset: u64) -> Option<Self> {
        let sequence = name.rsplit_once('.')?.1.parse().ok()?;
        Some(Self { name: name.into(), sequence, offset, begun: None })
    }

    pub(super) fn covers(&self, other: &Self) -> bool {
        (self.sequence, self.offset) >= (other.sequence, other.offset)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Place {
    Gtids(GtidSet),
    Domains(Domains),
    File(FilePlace),
}

impl Place {
    pub(super) fn covers(&self, other: &Place) -> bool {
        match (self, other) {
            (Self::Gtids(ours), Self::Gtids(other)) => ours.covers(other),
            (Self::File(a), Self::File(b)) => a.covers(b),
            (Self::Domains(ours), Self::Domains(other)) => ours.covers(other),
            _ => false,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct BinlogPosition {
    pub(super) place: Place,
    /// The server's id, where the place alone does not tell one history from another.
    pub(super) server: Option<String>,
    /// A file of that server's. MariaDB's ids are not unique, so this tells a namesake from it.
    pub(super) witness: Option<FilePlace>,
    /// Undecided XA transactions that are known to leave our database alone.
    pub(super) foreign_xa: BTreeSet<String>,
}

impl BinlogPosition {
    fn at(place: Place) -> Self {
        Self { place, server: None, witness: None, foreign_xa: BTreeSet::new() }
    }

    /// `gtids=SET`, `domains=LIST[;witness=NAME:SECONDS]` or `file=NAME:OFFSET[;begun=SECONDS]`,
    /// then `[;server=ID][;xa=XID]...`.
    pub(super) fn to_position(&self) -> Position {
        let mut fields = Vec::new();
        match &self.place {
            Place::Gtids(set) => fields.push(format!("gtids={set}")),
            Place::Domains(domains) => fields.push(format!("domains={domains}")),
            Place::File(file) => {
                fields.push(format!("file={}:{}", file.name, file.offset));
                fields.extend(file.begun.map(|seconds| format!("begun={seconds}")));
            }
        }
        if let Some(FilePlace { name, begun: Some(seconds), .. }) = &self.witness {
            fields.push(format!("witness={name}:{seconds}"));
        }
        fields.extend(self.server.iter().map(|id| format!("server={id}")));
        fields.extend(self.foreign_xa.iter().map(|xid| format!("xa={xid}")));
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
            ("domains", list) => Place::Domains(Domains::parse(list)?),
            ("file", file) => {
                let (name, offset) = file.rsplit_once(':')?;
                Place::File(FilePlace::new(name, offset.parse().ok()?)?)
            }
            _ => return None,
        };
        let mut position = Self::at(place);
        for field in fields {
            match (field?, &mut position.place) {
                (("begun", seconds), Place::File(file)) => file.begun = Some(seconds.parse().ok()?),
                (("server", id), _) => position.server = Some(id.to_owned()),
                (("witness", file), _) => {
                    let (name, seconds) = file.rsplit_once(':')?;
                    let begun = Some(seconds.parse().ok()?);
                    position.witness =
                        Some(FilePlace { begun, ..FilePlace::new(name, FIRST_OFFSET)? });
                }
                // State format 1 also lists those that touched our tables, each after a slash.
                (("xa", xid), _) => {
                    position.foreign_xa.extend((!xid.contains('/')).then(|| xid.into()))
                }
                _ => return None,
            }
        }
        Some(position)
    }
}

pub(super) async fn end(server: &Server, like: Option<&BinlogPosition>) -> Result<BinlogPosition> {
    if server.flavor == Flavor::Mariadb {
        let logged: String = one(server.query("SELECT @@global.gtid_binlog_pos", ()).await?)?;
        let place = Place::Domains(Domains::parse(&logged).ok_or_else(unexpected_answer)?);
        return Ok(BinlogPosition { server: Some(server.id.clone()), ..BinlogPosition::at(place) });
    }
    let (gtid_mode, executed): (String, String) =
        one(server.query("SELECT @@global.gtid_mode, @@global.gtid_executed", ()).await?)?;
    let place = if like.map_or(gtid_mode == "ON", |like| matches!(like.place, Place::Gtids(_))) {
        Place::Gtids(GtidSet::parse(&executed).ok_or_else(unexpected_answer)?)
    } else {
        Place::File(file_end(server).await?)
    };
    let tells_history = matches!(&place, Place::Gtids(set) if !set.is_empty());
    Ok(BinlogPosition {
        server: (!tells_history).then(|| server.id.clone()),
        ..BinlogPosition::at(place)
    })
}

pub(super) async fn file_end(server: &Server) -> Result<FilePlace> {
    file_place(&one(status(server).await?)?)
}

/// One row: file, offset, the databases that alone are logged, and those that are not.
pub(super) async fn status(server: &Server) -> Result<Vec<Row>> {
    let renamed = server.flavor == Flavor::Mysql && server.version >= [8, 2, 0];
    server.query(if renamed { "SHOW BINARY LOG STATUS" } else { "SHOW MASTER STATUS" }, ()).await
}

/// The end of each binlog file, oldest first.
pub(super) async fn files(server: &Server) -> Result<Vec<FilePlace>> {
    server.query::<Row>("SHOW BINARY LOGS", ()).await?.iter().map(file_place).collect()
}

fn file_place(row: &Row) -> Result<FilePlace> {
    let place = match (row.get_opt::<String, _>(0), row.get_opt(1)) {
        (Some(Ok(name)), Some(Ok(offset))) => FilePlace::new(&name, offset),
        _ => None,
    };
    place.ok_or_else(unexpected_answer)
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
            "gtids=3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7;xa=X'61',X'',1",
            "domains=0-1-55,2-1-7;witness=binlog.000012:1800000000;server=1",
            "gtids=;server=3e11fa47-71ca-11e1-9e33-c80aa9429562",
            "file=binlog.000012:4711;begun=1800000000;server=3e11fa47-71ca-11e1-9e33-c80aa9429562",
        ] {
            assert_eq!(parse(text).to_position().0, text);
        }
    }

    #[test]
    fn a_transaction_that_format_1_lists_with_tables_is_not_foreign() {
        let position = parse("gtids=;xa=X'61',X'',1/a%3Bb/t;xa=X'62',X'',1");
        assert_eq!(Vec::from_iter(position.foreign_xa), ["X'62',X'',1"]);
    }

    #[test]
    fn files_are_ordered_by_number_not_by_name() {
        let (earlier, later) = (parse("file=b.999999:900").place, parse("file=b.1000000:4").place);
        assert!(later.covers(&earlier) && !earlier.covers(&later));
    }
}
