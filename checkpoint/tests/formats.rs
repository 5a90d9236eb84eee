//! `format-N` is a state directory as a release wrote it. Each must open whole, for ever.

#![cfg(test)]

use std::path::Path;

use rowferry_checkpoint::{RocksStore, read};
use rowferry_model::key::Key;
use rowferry_model::log::{Imprint, Position};
use rowferry_model::scan::{Bound, Split};
use rowferry_model::schema::{TableName, Type};
use rowferry_model::state::*;
use rowferry_model::stored::Part;
use rowferry_model::time::{Version, WallTime};
use rowferry_model::{Error, ErrorKind, Value};

/// Holds every kind of record, column type and split.
fn contents_of_format_1() -> State {
    let position = |end| Position(format!("gtids=3e11fa47-71ca-11e1-9e33-c80aa9429562:1-{end}"));
    let bound = |id: &str| Some(Bound(vec![id.into(), "616263".into()]));
    let kinds = [
        Type::Int { bits: 32 },
        Type::Text,
        Type::Bool,
        Type::UInt { bits: 64 },
        Type::Float,
        Type::Double,
        Type::Decimal,
        Type::Bytes,
        Type::Date,
        Type::Timestamp { fraction_digits: 6 },
        Type::Duration,
    ];
    let columns = ('a'..).zip(kinds).map(|(c, kind)| ColumnShape {
        from: c.into(),
        to: format!("{c}2"),
        kind,
    });
    let copying = TableState {
        shape: Shape {
            source: TableName { schema: "shop".into(), name: "orders".into() },
            columns: columns.collect(),
            key: vec!["a".into(), "b".into()],
        },
        incarnation: "5a1c3e10-06bc-11f2-a0ec-8b3c2f72afa2".into(),
        since: position(5),
        estimated_rows: 9000,
        copy: CopyProgress {
            planned_through: bound("3000"),
            planned_all: false,
            unfinished: vec![Split::Nulls, Split::Range { after: None, through: bound("1000") }],
            rows: 2000,
        },
        copy_end: None,
        caught_up: false,
        imprint: None,
        upkeep: Upkeep::default(),
    };
    let copy = CopyProgress { planned_all: true, rows: 7, ..CopyProgress::default() };
    let copied =
        TableState { copy, copy_end: Some(position(6)), caught_up: true, ..copying.clone() };
    State {
        identity: Some(Identity {
            name: "shop".into(),
            owner: "shop/00c0ffee00c0ffee".into(),
            source: "MySQL database shop".into(),
            target: "keyspace shop in the cluster \"main\"".into(),
        }),
        ceiling: Version(1_798_900_001_000_000),
        checkpoint: Some(Checkpoint {
            position: position(9),
            current_at: WallTime(1_798_900_000_000_000),
        }),
        tables: [("orders".into(), copying), ("orders_2".into(), copied)].into(),
        halt: Some(Error::bad_row("a cause").with_fix("a fix")),
        ..State::default()
    }
}

/// Adds the types and the field that came with it.
fn contents_of_format_2() -> State {
    let mut state = contents_of_format_1();
    let table = state.tables.get_mut("orders").unwrap();
    let kinds = [Type::Time, Type::Uuid, Type::List(Box::new(Type::Int { bits: 128 }))];
    let column = |(c, kind): (char, _)| ColumnShape { from: c.into(), to: c.into(), kind };
    table.shape.columns.extend(('x'..).zip(kinds).map(column));
    table.imprint = Some(Imprint("the source's own".into()));
    state
}

fn contents_of_format_3() -> State {
    let (mut state, key) = (contents_of_format_2(), Key::of([Value::Int(7), Value::Text("a/b")]));
    let swept = vec![Part::Range(Key::default(), key.clone())];
    state.tables.get_mut("orders").unwrap().upkeep = Upkeep {
        dirty: Some(Dirty { reason: "asked".into(), is_requested: true }),
        redo: Some(Redo { reason: "truncated".into(), floor: Version(5), swept }),
        retired_columns: ["old".into()].into(),
        came_with_rows: true,
        verified_at: Some(WallTime(6)),
        ..Upkeep::default()
    };
    let repair = |keys| Repair { table: "orders".into(), reason: "cascaded".into(), keys };
    state.dropped.insert("gone".into(), TableName { schema: "shop".into(), name: "gone".into() });
    state.repairs = [(9, repair(vec![key.clone()])), (10, repair(Vec::new()))].into();
    state.parked.insert("orders".into(), [(key, Error::bad_row("too large"))].into());
    state.writes_end = Some(WallTime(7));
    state
}

fn contents_of_format_4() -> State {
    let mut state = State { is_paused: true, ..contents_of_format_3() };
    state.tables.get_mut("orders").unwrap().upkeep.unrepaired_rows = 8;
    state
}

fn copy_of(fixture: &str) -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    std::fs::create_dir(copy.path().join("db")).unwrap();
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(fixture).join("db");
    for file in std::fs::read_dir(stored).unwrap().map(Result::unwrap) {
        std::fs::copy(file.path(), copy.path().join("db").join(file.file_name())).unwrap();
    }
    copy
}

#[tokio::test]
async fn each_format_opens_whole_and_takes_updates() {
    opens_whole("format-1", contents_of_format_1()).await;
    opens_whole("format-2", contents_of_format_2()).await;
    opens_whole("format-3", contents_of_format_3()).await;
    opens_whole("format-4", contents_of_format_4()).await;
}

async fn opens_whole(fixture: &str, mut expected: State) {
    let dir = copy_of(fixture);
    let store = RocksStore::open(dir.path()).unwrap();
    assert_eq!(store.load().await.unwrap(), expected);

    let moved = Box::new(expected.tables["orders"].clone());
    let updates = [
        Update::Table("orders".into(), None),
        Update::Table("moved".into(), Some(moved)),
        Update::Halt(None),
    ];
    store.save(updates.to_vec()).await.unwrap();
    updates.into_iter().for_each(|update| expected.apply(update));
    assert_eq!(read(dir.path()).unwrap(), expected, "a reader beside the daemon sees its saves");
}

#[test]
fn a_later_format_or_an_unreadable_record_halts() {
    for (key, value, cause) in [
        ("format", "5", "written by a newer rowferry"),
        ("checkpoint", "{}", "is damaged"),
        ("surprise", "1", "is damaged"),
    ] {
        let dir = copy_of("format-1");
        rocksdb::DB::open_default(dir.path().join("db")).unwrap().put(key, value).unwrap();
        let error = read(dir.path()).unwrap_err();
        assert!(error.kind == ErrorKind::Halt && error.cause.contains(cause), "{error}");
    }
}
