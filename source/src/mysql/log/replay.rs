//! Gives the changes that were held until their commit.
//!
//! The binlog is itself the durable record of an undecided transaction, so none is stored here.
//! One that was prepared before this reading began is searched for, newest file first.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use rowferry_model::{Error, Result};

use super::event::{Event, Query};
use super::gate::{Ending, Gate, Held, is_change};
use super::scope::Scope;
use super::statement::Statement;
use super::stream::EventStream;
use crate::mysql::position::{self, FIRST_OFFSET, FilePlace};
use crate::mysql::server::Server;
use crate::net::{READ_TIMEOUT, within};

pub(super) enum Replay {
    Kept(std::vec::IntoIter<(usize, Event)>),
    Reread { stream: Box<EventStream>, left_out: VecDeque<Range<usize>>, next_number: usize },
}

impl Replay {
    pub(super) async fn of(server: &Server, held: Held) -> Result<Self> {
        if let Some(kept) = held.kept {
            return Ok(Self::Kept(kept.into_iter()));
        }
        let mut stream = Box::new(EventStream::reread(server, &held.start).await?);
        while !(matches!(next(&mut stream).await?, Event::Begin(_))
            && stream.event_start().covers(&held.start))
        {}
        Ok(Self::Reread { stream, left_out: held.left_out.into(), next_number: 0 })
    }

    pub(super) async fn next(&mut self) -> Result<Option<Event>> {
        let (stream, left_out, next_number) = match self {
            Self::Kept(events) => return Ok(events.next().map(|(_, event)| event)),
            Self::Reread { stream, left_out, next_number } => (stream, left_out, next_number),
        };
        loop {
            match next(stream).await? {
                Event::Commit
                | Event::XaPrepare { .. }
                | Event::Query(Query { statement: Statement::Commit, .. }) => return Ok(None),
                event if is_change(&event) => {
                    let number = std::mem::replace(next_number, *next_number + 1);
                    while left_out.pop_front_if(|range| range.end <= number).is_some() {}
                    if !left_out.front().is_some_and(|range| range.contains(&number)) {
                        return Ok(Some(event));
                    }
                }
                _ => {}
            }
        }
    }
}

async fn next(stream: &mut EventStream) -> Result<Event> {
    within(READ_TIMEOUT, stream.next()).await?.ok_or_else(dump_ended)
}

pub(super) fn dump_ended() -> Error {
    Error::retry("the source ended the binlog stream")
}

/// What the files before the first XA commit that needed them say of undecided transactions.
#[derive(Default)]
pub(super) struct Search {
    /// The start of the earliest file that has been read.
    reached: Option<FilePlace>,
    /// By XID: `None` if it does not concern us.
    found: HashMap<String, Option<Held>>,
}

pub(super) enum Found {
    Ours(Held),
    Foreign,
    /// It was prepared in a file that is purged.
    Nothing,
}

impl Search {
    /// Finds the last preparing of `xid` before its `commit`.
    pub(super) async fn find(
        &mut self,
        server: &Server,
        scope: &Scope,
        xid: &str,
        commit: &FilePlace,
    ) -> Result<Found> {
        loop {
            if let Some(held) = self.found.remove(xid) {
                return Ok(held.map_or(Found::Foreign, Found::Ours));
            }
            let end = match &self.reached {
                None => Some(commit.clone()),
                Some(reached) => {
                    let files = position::files(server).await?;
                    files.into_iter().rfind(|file| file.sequence < reached.sequence)
                }
            };
            let Some(end) = end else { return Ok(Found::Nothing) };
            self.read_file(server, scope, &end).await?;
        }
    }

    async fn read_file(&mut self, server: &Server, scope: &Scope, end: &FilePlace) -> Result<()> {
        let start = FilePlace { offset: FIRST_OFFSET, ..end.clone() };
        let (mut stream, mut gate) = (EventStream::reread(server, &start).await?, Gate::new(0));
        let mut foreign = HashSet::new();
        while !stream.at().covers(end) || gate.is_in_transaction() {
            let event = next(&mut stream).await?;
            match gate
                .accept(&event, || stream.event_start(), |change| scope.concern(change))?
                .ending
            {
                Some(Ending::XaPrepared { xid, concerns_us: false }) => drop(foreign.insert(xid)),
                Some(Ending::XaCommit(xid) | Ending::XaRollback(xid)) => drop(foreign.remove(&xid)),
                _ => {}
            }
        }
        let ours = gate.prepared.into_iter().map(|(xid, held)| (xid, Some(held)));
        for (xid, held) in ours.chain(foreign.into_iter().map(|xid| (xid, None))) {
            // An id can be used again, and the later file was read first.
            self.found.entry(xid).or_insert(held);
        }
        self.reached = Some(start);
        Ok(())
    }
}
