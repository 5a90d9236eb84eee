//! The stored form of the state: one JSON value a key, under a format version.

use rowferry_model::state::{State, Update};
use serde::Serialize;

pub(crate) const FORMAT_KEY: &str = "format";
/// Each format has only added types, fields and records, so those of earlier ones read as they are.
pub(crate) const FORMAT: u32 = 4;

#[derive(Debug, PartialEq)]
pub(crate) enum Fault {
    Damaged(String),
    Newer(u32),
}

type Entry = (Box<[u8]>, Box<[u8]>);

/// The key, and the value unless the key is to be deleted.
pub(crate) fn encode(update: &Update) -> (String, Option<Vec<u8>>) {
    fn json(value: &impl Serialize) -> Vec<u8> {
        serde_json::to_vec(value).expect("records have only string keys")
    }
    match update {
        Update::Identity(identity) => ("identity".into(), Some(json(identity))),
        Update::Ceiling(ceiling) => ("ceiling".into(), Some(json(ceiling))),
        Update::Checkpoint(checkpoint) => ("checkpoint".into(), Some(json(checkpoint))),
        Update::Table(name, table) => (format!("table/{name}"), table.as_ref().map(json)),
        Update::Halt(reason) => ("halt".into(), reason.as_ref().map(json)),
        Update::Dropped(name, source) => (format!("dropped/{name}"), source.as_ref().map(json)),
        Update::Repair(serial, repair) => (format!("repair/{serial}"), repair.as_ref().map(json)),
        Update::Parked(table, key, why) => (
            format!("parked/{table}/{}", String::from(key.clone())),
            why.as_ref().map(|why| json(&(table, key, why))),
        ),
        Update::WritesEnd(time) => ("writes_end".into(), Some(json(time))),
        Update::Paused(is_paused) => ("paused".into(), Some(json(is_paused))),
    }
}

pub(crate) fn decode(entries: &[Entry]) -> Result<State, Fault> {
    let format = entries.iter().find(|(key, _)| **key == *FORMAT_KEY.as_bytes());
    match format.and_then(|(_, value)| serde_json::from_slice(value).ok()) {
        Some(1..=FORMAT) => {}
        Some(newer) if newer > FORMAT => return Err(Fault::Newer(newer)),
        _ => return Err(Fault::Damaged("it has no format version".into())),
    }
    let mut state = State::default();
    for (key, value) in entries {
        let key = String::from_utf8_lossy(key);
        let update = match key.split_once('/').unwrap_or((&key, "")) {
            (FORMAT_KEY, _) => continue,
            ("identity", _) => serde_json::from_slice(value).map(Update::Identity),
            ("ceiling", _) => serde_json::from_slice(value).map(Update::Ceiling),
            ("checkpoint", _) => serde_json::from_slice(value).map(Update::Checkpoint),
            ("halt", _) => serde_json::from_slice(value).map(Update::Halt),
            ("writes_end", _) => serde_json::from_slice(value).map(Update::WritesEnd),
            ("paused", _) => serde_json::from_slice(value).map(Update::Paused),
            ("table", name) => serde_json::from_slice(value).map(|t| Update::Table(name.into(), t)),
            ("dropped", name) => {
                serde_json::from_slice(value).map(|t| Update::Dropped(name.into(), t))
            }
            ("repair", serial) => serde_json::from_str(serial).and_then(|serial| {
                serde_json::from_slice(value).map(|repair| Update::Repair(serial, repair))
            }),
            ("parked", _) => serde_json::from_slice(value)
                .map(|(table, key, why)| Update::Parked(table, key, why)),
            _ => return Err(Fault::Damaged(format!("it has an unknown record {key:?}"))),
        };
        state.apply(update.map_err(|error| Fault::Damaged(format!("record {key:?}: {error}")))?);
    }
    if !state.tables.is_empty() && (state.identity.is_none() || state.checkpoint.is_none()) {
        return Err(Fault::Damaged("it has tables but no checkpoint".into()));
    }
    Ok(state)
}
