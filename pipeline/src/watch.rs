//! Tells a comparison of each row that is written while it runs.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use rowferry_model::sink::{Bare, Encoder, Request, TableSink};
use rowferry_model::time::Version;
use rowferry_model::{Result, Value};

use crate::workshop::OpenTable;

pub(crate) enum Touch<'a> {
    Put(&'a [Value<'a>]),
    Delete(&'a [Value<'a>]),
    /// The row or some of its cells were removed, with no source key at hand.
    Erase,
}

/// Is told of a write before it is sent.
pub(crate) trait Watcher: Send + Sync {
    fn note(&self, key: &[u8], touch: &Touch<'_>);
}

/// Each with its table. A watch lasts until its watcher is dropped.
#[derive(Default)]
pub(crate) struct Watches(Mutex<Vec<(usize, Weak<dyn Watcher>)>>);

impl Watches {
    pub(crate) fn add(&self, table: &OpenTable, watcher: &Arc<impl Watcher + 'static>) {
        let mut all = self.all();
        all.retain(|(_, watcher)| watcher.strong_count() > 0);
        all.push((table.index, Arc::downgrade(watcher) as _));
    }

    pub(crate) fn around(&self, table: &OpenTable, inner: Box<dyn Encoder>) -> Box<dyn Encoder> {
        let all = self.all();
        let ours = all.iter().filter(|(index, _)| *index == table.index);
        let watchers: Vec<_> = ours.filter_map(|(_, watcher)| watcher.upgrade()).collect();
        if watchers.is_empty() {
            inner
        } else {
            Box::new(Watched { inner, sink: table.sink.clone(), watchers, key: Vec::new() })
        }
    }

    fn all(&self) -> MutexGuard<'_, Vec<(usize, Weak<dyn Watcher>)>> {
        self.0.lock().expect("nothing panics while it holds the watches")
    }
}

struct Watched {
    inner: Box<dyn Encoder>,
    sink: Arc<dyn TableSink>,
    watchers: Vec<Arc<dyn Watcher>>,
    key: Vec<u8>,
}

impl Watched {
    fn tell(&mut self, row: &[Value<'_>], touch: Touch<'_>) -> Result<()> {
        self.key.clear();
        self.sink.key(row, &mut self.key)?;
        self.watchers.iter().for_each(|watcher| watcher.note(&self.key, &touch));
        Ok(())
    }
}

impl Encoder for Watched {
    fn put(&mut self, row: &[Value<'_>], bare: Bare) -> Result<()> {
        self.inner.put(row, bare)?;
        self.tell(row, Touch::Put(row))
    }

    fn delete(&mut self, row: &[Value<'_>]) -> Result<()> {
        self.inner.delete(row)?;
        self.tell(row, Touch::Delete(row))
    }

    fn erase(&mut self, key: &[u8], slots: Option<&[usize]>) {
        self.inner.erase(key, slots);
        self.watchers.iter().for_each(|watcher| watcher.note(key, &Touch::Erase));
    }

    fn finish(self: Box<Self>, version: Version) -> Vec<Box<dyn Request>> {
        self.inner.finish(version)
    }
}
