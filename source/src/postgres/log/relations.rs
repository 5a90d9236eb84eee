//! Decides which of our tables a change belongs to, and where our columns are in it.
//!
//! A partition's changes are delivered only if the table's stored imprint lists it. So whenever it
//! is dropped or detached, the imprint shows that rows have left.

use std::collections::HashSet;
use std::sync::Arc;

use hashbrown::HashMap;
use rowferry_model::log::SubscribedTable;
use rowferry_model::schema::{Column, SourceTable};
use rowferry_model::{Error, ErrorKind, Result, Rows, Value};

use super::message::{Relation, Transaction};
use crate::postgres::barrier::wait_until_visible;
use crate::postgres::catalog::Catalog;
use crate::postgres::decode::Reading;
use crate::postgres::imprint::{Record, is_same_type};
use crate::postgres::position::Lsn;
use crate::postgres::server::Server;
use crate::postgres::split_sql::Comparand;
use crate::wire::malformed;

pub(super) struct Followed {
    /// Its place in the subscription.
    pub(super) index: usize,
    pub(super) table: Arc<SourceTable>,
    pub(super) readings: Vec<Reading>,
    pub(super) catalog: Arc<Catalog>,
    pub(super) key: Vec<Comparand>,
    attributes: Vec<Attribute>,
    /// The columns that hold an enum or an array of one, with its labels.
    labels: Vec<(usize, HashSet<String>)>,
    id: u32,
    is_partitioned: bool,
}

/// What the log's form of one of our columns is checked against.
struct Attribute {
    type_id: u32,
    is_generated: bool,
    /// Before this nothing watched the column, so its logged values are not trusted.
    since: Lsn,
}

/// How to read one relation's changes.
pub(super) struct Layout {
    pub(super) followed: Arc<Followed>,
    pub(super) width: usize,
    /// From here on more columns are trusted.
    until: Option<Lsn>,
    /// By column of ours. `None` for one that must be looked up.
    pub(super) places: Vec<Option<Place>>,
    /// Where the source's key is.
    pub(super) key_places: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub(super) at: usize,
    /// An old row holds NULL for the others, which means unknown.
    pub(super) is_in_identity: bool,
}

struct Member {
    followed: Arc<Followed>,
    since: Lsn,
}

pub(super) struct Relations {
    /// Our tables and their partitions, by id.
    members: HashMap<u32, Member>,
    has_partitions: bool,
    /// By id, as last described, with the layout once a change has needed it.
    described: HashMap<u32, (Relation, Option<Arc<Layout>>)>,
    /// The relation that was described since the last change.
    just_described: Option<u32>,
    /// Found to be no partition of ours, since they were last described.
    strangers: HashSet<u32>,
    /// By table: the columns that some partition sending through its root has no old values for.
    unidentified: HashMap<usize, HashSet<String>>,
    /// Tables of which no more is delivered, since they will be copied afresh.
    redefined: HashSet<usize>,
    /// Those that the engine has not been told of, with why.
    pub(super) doubts: Vec<(usize, String)>,
    planned_at: Lsn,
}

impl Followed {
    fn new(
        catalog: &Arc<Catalog>,
        index: usize,
        wanted: &Arc<SourceTable>,
        record: &Record,
    ) -> Result<Self> {
        let table = catalog.table(&wanted.name)?;
        let attributes = wanted.columns.iter().map(|column| {
            table.column(&column.name).map(|found| Attribute {
                type_id: found.type_id,
                is_generated: !found.generated.is_empty(),
                since: record.watched_since(&column.name),
            })
        });
        let attributes: Vec<_> = attributes.collect::<Result<_>>()?;
        let labels = |(at, column): (usize, &Column)| {
            Some((
                at,
                catalog
                    .types
                    .labels(attributes[at].type_id)
                    .filter(|_| column.read_as.is_none())?,
            ))
        };
        Ok(Self {
            index,
            labels: wanted.columns.iter().enumerate().filter_map(labels).collect(),
            table: wanted.clone(),
            readings: Reading::all(catalog, Some(table), &wanted.columns)?,
            catalog: catalog.clone(),
            key: Comparand::all(catalog, Some(table), &wanted.key)?,
            attributes,
            id: table.root().id,
            is_partitioned: table.is_partitioned(),
        })
    }

    fn changed(&self) -> Error {
        Error::new(ErrorKind::Replan, format!("the columns of table {} changed", self.table.name))
    }

    /// Fails if the table has gained a column, so that none of its values is passed over.
    async fn require_known_columns(
        &self,
        server: &Server,
        relation: &Relation,
        transaction: Transaction,
    ) -> Result<()> {
        let known = &self.catalog.table(&self.table.name)?.columns;
        if relation
            .columns
            .iter()
            .all(|logged| known.iter().any(|column| column.name == logged.name))
        {
            return Ok(());
        }
        wait_until_visible(server, &[transaction.id]).await?;
        let last = known.last().map_or(0, |column| column.number);
        let sql = format!(
            "EXISTS (SELECT FROM pg_attribute WHERE attrelid = {}::oid AND attnum > {last} AND NOT attisdropped)",
            self.id
        );
        if server.value(&sql, &[]).await? { Err(self.changed()) } else { Ok(()) }
    }

    /// A column of the last row whose enum value is not in the catalogue. The log has a label as it was then.
    pub(super) fn unknown_label(&self, rows: &Rows) -> Option<usize> {
        let unknown = self.labels.iter().find(|(column, labels)| {
            let is_known = |value| !matches!(value, Value::Text(label) if !labels.contains(label));
            match rows.get(rows.len() - 1, *column) {
                Value::List(list) => !list.iter().all(is_known),
                value => !is_known(value),
            }
        });
        unknown.map(|(column, _)| *column)
    }
}

impl Relations {
    pub(super) fn new(
        catalog: &Arc<Catalog>,
        tables: &[SubscribedTable],
        planned_at: Lsn,
    ) -> Result<Self> {
        let mut members = HashMap::new();
        for (index, entry) in tables.iter().enumerate() {
            let record = Record::of(entry.imprint.as_ref().ok_or_else(malformed)?)?;
            let followed = Arc::new(Followed::new(catalog, index, &entry.table, &record)?);
            let since = Lsn::of(&entry.since)?;
            for (id, part) in record.parts {
                members.insert(
                    id,
                    Member { followed: followed.clone(), since: since.max(part.since) },
                );
            }
        }
        let has_partitions = members.values().any(|member| member.followed.is_partitioned);
        let (described, just_described, strangers, unidentified, redefined, doubts) =
            Default::default();
        Ok(Self {
            members,
            has_partitions,
            described,
            just_described,
            strangers,
            unidentified,
            redefined,
            doubts,
            planned_at,
        })
    }

    pub(super) fn redefine(&mut self, table: usize, reason: &str) {
        if self.redefined.insert(table) {
            self.doubts.push((table, reason.to_owned()));
        }
    }

    pub(super) fn describe(&mut self, relation: Relation) {
        self.strangers.remove(&relation.id);
        self.just_described = Some(relation.id);
        self.described.insert(relation.id, (relation, None));
    }

    /// `None` if the change is not to be delivered.
    pub(super) async fn layout(
        &mut self,
        server: &Server,
        id: u32,
        transaction: Transaction,
    ) -> Result<Option<Arc<Layout>>> {
        // A change sent as its root's is preceded, the first time, by the partition's description.
        let partition = self.just_described.take().filter(|&described| described != id);
        let Some(Member { followed, since }) = self.members.get(&id) else {
            self.meet_stranger(server, id, transaction).await?;
            return Ok(None);
        };
        let (followed, is_live) = (followed.clone(), transaction.commit >= *since);
        if let Some(partition) = partition {
            if self.members.contains_key(&partition) {
                let columns = self.described[&partition].0.columns.iter();
                let names = columns
                    .filter(|column| !column.is_in_identity)
                    .map(|column| column.name.clone());
                self.unidentified.entry(followed.index).or_default().extend(names);
            } else if is_live {
                self.meet_stranger(server, partition, transaction).await?;
                self.redefine(
                    followed.index,
                    "a partition was made, filled, and dropped or detached",
                );
            }
        }
        if !is_live || self.redefined.contains(&followed.index) {
            return Ok(None);
        }
        let (relation, layout) = self.described.get_mut(&id).ok_or_else(malformed)?;
        if layout
            .as_ref()
            .is_none_or(|layout| layout.until.is_some_and(|until| transaction.commit >= until))
        {
            let unidentified = self.unidentified.get(&followed.index);
            followed.require_known_columns(server, relation, transaction).await?;
            match Layout::new(followed.clone(), relation, unidentified, transaction.commit) {
                Ok(found) => *layout = Some(Arc::new(found)),
                // The next look at the catalogue says how it changed, which may need no copy.
                Err(_) if transaction.commit >= self.planned_at => return Err(followed.changed()),
                Err(column) => {
                    self.redefine(
                        followed.index,
                        &format!("the log has column {column} as another type, or not at all"),
                    );
                    return Ok(None);
                }
            }
        }
        Ok(layout.clone())
    }

    pub(super) async fn truncate(
        &mut self,
        server: &Server,
        ids: &[u32],
        transaction: Transaction,
    ) -> Result<()> {
        self.just_described = None;
        for &id in ids {
            match self.members.get(&id) {
                Some(member) if transaction.commit >= member.since => {
                    self.redefine(member.followed.index, "the log holds a TRUNCATE");
                }
                Some(_) => {}
                None => self.meet_stranger(server, id, transaction).await?,
            }
        }
        Ok(())
    }

    /// Ends the reading if it is a new partition of ours, so that the imprint gets to list it.
    async fn meet_stranger(
        &mut self,
        server: &Server,
        id: u32,
        transaction: Transaction,
    ) -> Result<()> {
        if !self.has_partitions || !self.strangers.insert(id) {
            return Ok(());
        }
        wait_until_visible(server, &[transaction.id]).await?;
        let root: Option<u32> =
            server.value("pg_partition_root($1::oid)::oid::int8", &[&id.to_string()]).await?;
        match root
            .and_then(|root| self.members.get(&root).filter(|member| member.followed.id == root))
        {
            Some(member) => Err(Error::new(
                ErrorKind::Replan,
                format!("table {} has a new partition", member.followed.table.name),
            )),
            None => Ok(()),
        }
    }
}

impl Layout {
    /// Fails with a column that the log has as another type, or not at all.
    fn new(
        followed: Arc<Followed>,
        relation: &Relation,
        unidentified: Option<&HashSet<String>>,
        commit: Lsn,
    ) -> Result<Self, String> {
        let logged: HashMap<_, _> =
            relation.columns.iter().enumerate().map(|(at, c)| (&c.name, (at, c))).collect();
        let mut places = Vec::new();
        for (column, &Attribute { type_id, is_generated, since }) in
            followed.table.columns.iter().zip(&followed.attributes)
        {
            places.push(match logged.get(&column.name) {
                _ if commit < since => None,
                Some(&(at, found)) if is_same_type(found.type_id, type_id) => {
                    let is_doubted = unidentified.is_some_and(|names| names.contains(&column.name));
                    Some(Place { at, is_in_identity: found.is_in_identity && !is_doubted })
                }
                None if is_generated => None,
                _ => return Err(column.name.clone()),
            });
        }
        let key_places = followed.table.key.iter().map(|part| {
            logged.get(&part.column.name).map(|&(at, _)| at).ok_or_else(|| part.column.name.clone())
        });
        let key_places = key_places.collect::<Result<_, _>>()?;
        let until = followed
            .attributes
            .iter()
            .map(|column| column.since)
            .filter(|&since| commit < since)
            .min();
        Ok(Self { followed, until, width: relation.columns.len(), places, key_places })
    }
}
