use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rowferry_model::sink::Request;
use rowferry_model::stored::{Part, StoredCursor};
use rowferry_model::time::Version;

use super::*;
use crate::testing::target_table;

const ONLY_WRITES: &str = "a window does not read the target";

/// A key and two nullable cells.
type Row = [Option<i64>; 3];

type Change = (Op, Vec<Row>);

#[derive(Debug, PartialEq, Clone)]
enum Sent {
    Put(Vec<Value<'static>>, Bare),
    Delete(i64),
}

#[derive(Default)]
struct Recorder(Vec<Sent>);

fn owned(value: &Value<'_>) -> Value<'static> {
    match *value {
        Value::Int(number) => Value::Int(number),
        Value::Null => Value::Null,
        _ => Value::Unset,
    }
}

fn key_of(row: &[Value<'_>]) -> i64 {
    let Value::Int(key) = row[0] else { panic!("a write has no key") };
    key
}

#[async_trait::async_trait]
impl TableSink for Recorder {
    fn key(&self, row: &[Value<'_>], out: &mut Vec<u8>) -> Result<()> {
        out.extend(key_of(row).to_be_bytes());
        Ok(())
    }

    fn encoder(self: Arc<Self>, _: usize, _: usize) -> Box<dyn Encoder> {
        Box::new(Recorder::default())
    }

    fn cells(
        &self,
        _: &[Value<'_>],
        _: &mut Vec<u8>,
        _: &mut dyn FnMut(usize, &[u8]),
    ) -> Result<()> {
        unreachable!("{ONLY_WRITES}")
    }

    fn slot_name(&self, _: usize) -> String {
        unreachable!("{ONLY_WRITES}")
    }

    fn describe_key(&self, _: &[u8]) -> String {
        unreachable!("{ONLY_WRITES}")
    }

    fn sites(&self) -> Vec<String> {
        unreachable!("{ONLY_WRITES}")
    }

    async fn parts(&self) -> Result<Vec<Part>> {
        unreachable!("{ONLY_WRITES}")
    }

    fn prefix(&self, _: &[Value<'_>], _: usize) -> Option<Part> {
        unreachable!("{ONLY_WRITES}")
    }

    fn read(self: Arc<Self>, _: usize, _: Part, _: bool) -> Box<dyn StoredCursor> {
        unreachable!("{ONLY_WRITES}")
    }
}

impl Encoder for Recorder {
    fn put(&mut self, row: &[Value<'_>], bare: Bare) -> Result<()> {
        self.0.push(Sent::Put(row.iter().map(owned).collect(), bare));
        Ok(())
    }

    fn delete(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.0.push(Sent::Delete(key_of(row)));
        Ok(())
    }

    fn erase(&mut self, _: &[u8], _: Option<&[usize]>) {
        unreachable!("a window knows each row's source key")
    }

    fn finish(self: Box<Self>, _: Version) -> Vec<Box<dyn Request>> {
        Vec::new()
    }
}

fn merged(log: &[Change]) -> Vec<Sent> {
    let batch = |(op, images): &Change| {
        let mut rows = Rows::new(3);
        for image in images {
            rows.push_row();
            (0..3).for_each(|at| rows.set(at, image[at].map_or(Value::Null, Value::Int)));
        }
        TableChanges { table: 0, ops: vec![*op], rows }
    };
    let batches: Vec<_> = log.iter().map(batch).collect();
    let (table, sink) = (target_table(&["id", "a", "b"]), Recorder::default());
    let mut window = TableWindow::new(&table, &sink);
    batches
        .iter()
        .for_each(|changes| window.merge(changes, &mut |_, error, _| Err(error)).unwrap());
    let mut recorder = Recorder::default();
    window.encode(&mut recorder, &mut |_, error, _| Err(error)).unwrap();
    recorder.0
}

#[test]
fn null_is_written_only_where_a_value_may_stand() {
    use Value::{Int, Null, Unset};
    let (some, none) = ([Some(1), Some(5), None], [Some(1), None, None]);
    assert_eq!(
        merged(&[(Op::Insert, vec![some])]),
        [Sent::Put(vec![Int(1), Int(5), Unset], Bare::No)]
    );
    assert_eq!(
        merged(&[(Op::Update, vec![some, none])]),
        [Sent::Put(vec![Int(1), Null, Unset], Bare::Yes)]
    );
    let replaced = [(Op::Delete, vec![some]), (Op::Insert, vec![none])];
    assert_eq!(merged(&replaced), [Sent::Put(vec![Int(1), Null, Null], Bare::Yes)]);
    assert_eq!(merged(&[(Op::Insert, vec![some]), (Op::Delete, vec![some])]), [Sent::Delete(1)]);
}

fn random_history(random: &mut fastrand::Rng) -> (Vec<Change>, BTreeMap<i64, Row>) {
    let (mut log, mut source) = (Vec::new(), BTreeMap::new());
    for _ in 0..60 {
        let (old_key, moved_key) = (random.i64(0..5), random.i64(0..5));
        let before = source.remove(&old_key);
        let key =
            if source.contains_key(&moved_key) || random.bool() { old_key } else { moved_key };
        let [a, b] = [(); 2].map(|()| random.bool().then(|| random.i64(0..100)));
        let after = [Some(key), a, b];
        log.push(match before {
            Some(before) if random.u8(0..3) == 0 => {
                log.push((Op::Delete, vec![before]));
                continue;
            }
            Some(before) => (Op::Update, vec![before, after]),
            None => (Op::Insert, vec![after]),
        });
        source.insert(key, after);
    }
    (log, source)
}

/// Windows are cut anywhere. After a crash some of the last writes are lost, and the log is
/// replayed from an earlier point.
#[test]
fn any_windows_and_replays_leave_the_target_equal() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (log, source) = random_history(&mut random);
        let mut target: BTreeMap<i64, Row> = BTreeMap::new();
        let (mut at, mut crashes, mut marked) = (0, 3, BTreeSet::new());
        while at < log.len() {
            let end = random.usize(at + 1..=log.len().min(at + 12));
            let crashes_now = crashes > 0 && random.u8(0..4) == 0;
            let mut written = Vec::new();
            for sent in merged(&log[at..end]).into_iter().filter(|_| !crashes_now || random.bool())
            {
                let key = match &sent {
                    Sent::Put(row, _) => key_of(row),
                    Sent::Delete(key) => *key,
                };
                assert!(!written.contains(&key), "seed {seed}: two writes share a version");
                written.push(key);
                let Sent::Put(cells, bare) = sent else {
                    target.remove(&key);
                    marked.remove(&key);
                    continue;
                };
                match bare {
                    Bare::Yes => drop(marked.insert(key)),
                    Bare::NoLonger => drop(marked.remove(&key)),
                    Bare::No => {}
                }
                for (cell, value) in target.entry(key).or_default().iter_mut().zip(cells) {
                    match value {
                        Value::Int(number) => *cell = Some(number),
                        Value::Null => *cell = None,
                        _ => {}
                    }
                }
            }
            crashes -= usize::from(crashes_now);
            at = if crashes_now { random.usize(0..=at) } else { end };
        }
        assert_eq!(target, source, "seed {seed}");
        let bare = source.iter().filter(|(_, row)| row[1..] == [None, None]).map(|(key, _)| *key);
        assert_eq!(marked, bare.collect(), "seed {seed}");
    }
}
