//! The state in memory, and its way to the store.
//!
//! Progress is noted only once the target has acknowledged it, so it is true before it is synced,
//! and a crash merely repeats work. What must be durable *before* a write uses [`Ledger::commit`].

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use rowferry_model::Result;
use rowferry_model::log::{Imprint, Log, Position};
use rowferry_model::state::{Checkpoint, CopyProgress, State, Store, TableState, Update};
use tokio::sync::watch;

#[derive(Default)]
struct Book {
    state: State,
    checkpoint_unsaved: bool,
    tables_unsaved: BTreeSet<String>,
    /// Tables whose copy has ended at a position that the checkpoint has yet to pass.
    catching_up: BTreeSet<String>,
}

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    book: Mutex<Book>,
    changed: watch::Sender<()>,
}

impl Ledger {
    pub(crate) async fn load(store: Arc<dyn Store>) -> Result<Self> {
        let state = store.load().await?;
        let behind = state.tables.iter().filter(|(_, t)| t.copy_end.is_some() && !t.caught_up);
        let catching_up = behind.map(|(name, _)| name.clone()).collect();
        let book = Mutex::new(Book { state, catching_up, ..Book::default() });
        Ok(Self { store, book, changed: watch::Sender::default() })
    }

    pub(crate) fn read<T>(&self, look: impl FnOnce(&State) -> T) -> T {
        look(&self.book().state)
    }

    pub(crate) fn position(&self) -> Option<Position> {
        self.read(|state| state.checkpoint.as_ref().map(|checkpoint| checkpoint.position.clone()))
    }

    pub(crate) async fn wait_until(&self, holds: impl Fn(&State) -> bool) {
        self.wait_for_book(|book| holds(&book.state)).await;
    }

    pub(crate) async fn wait_until_unsaved(&self) {
        self.wait_for_book(|book| book.checkpoint_unsaved || !book.tables_unsaved.is_empty()).await;
    }

    pub(crate) async fn commit(&self, updates: Vec<Update>) -> Result<()> {
        self.change(|book| updates.iter().for_each(|update| book.state.apply(update.clone())));
        self.store.save(updates).await
    }

    /// Saves all noted progress, and gives the position that is now durable.
    pub(crate) async fn flush(&self) -> Result<Option<Position>> {
        let (checkpoint, mut updates) = {
            let mut book = self.book();
            book.checkpoint_unsaved = false;
            let names = std::mem::take(&mut book.tables_unsaved);
            let update = |name: String| {
                let table = book.state.tables.get(&name).cloned().map(Box::new);
                Update::Table(name, table)
            };
            (book.state.checkpoint.clone(), names.into_iter().map(update).collect::<Vec<_>>())
        };
        updates.extend(checkpoint.clone().map(Update::Checkpoint));
        self.store.save(updates).await?;
        Ok(checkpoint.map(|checkpoint| checkpoint.position))
    }

    pub(crate) fn note_checkpoint(&self, checkpoint: Checkpoint, log: &dyn Log) {
        self.change(|book| {
            let before = book.state.checkpoint.as_ref().map(|before| &before.position);
            book.checkpoint_unsaved |= before != Some(&checkpoint.position);
            book.state.checkpoint = Some(checkpoint);
            book.mark_caught_up(log);
        });
    }

    pub(crate) fn note_copy(&self, name: &str, progress: &CopyProgress) {
        self.change(|book| book.edit(name, |table| table.copy = progress.clone()));
    }

    pub(crate) fn note_imprint(&self, name: &str, imprint: Option<&Imprint>) {
        if self.read(|state| state.tables.get(name).is_some_and(|t| t.imprint.as_ref() != imprint))
        {
            self.change(|book| book.edit(name, |table| table.imprint = imprint.cloned()));
        }
    }

    pub(crate) fn note_copy_end(&self, names: Vec<String>, end: &Position, log: &dyn Log) {
        self.change(|book| {
            for name in names {
                book.edit(&name, |table| table.copy_end = Some(end.clone()));
                book.catching_up.insert(name);
            }
            book.mark_caught_up(log);
        });
    }

    async fn wait_for_book(&self, holds: impl Fn(&Book) -> bool) {
        let mut changes = self.changed.subscribe();
        while !holds(&self.book()) {
            // This cannot fail, since we hold the sender.
            let _ = changes.changed().await;
        }
    }

    fn change(&self, edit: impl FnOnce(&mut Book)) {
        edit(&mut self.book());
        self.changed.send_replace(());
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().expect("nothing panics while it holds the ledger")
    }
}

impl Book {
    fn edit(&mut self, name: &str, edit: impl FnOnce(&mut TableState)) {
        if let Some(table) = self.state.tables.get_mut(name) {
            edit(table);
            self.tables_unsaved.insert(name.to_owned());
        }
    }

    fn mark_caught_up(&mut self, log: &dyn Log) {
        let Some(checkpoint) = &self.state.checkpoint else { return };
        let end_of = |name: &String| self.state.tables.get(name)?.copy_end.as_ref();
        let passed =
            |name: &String| end_of(name).is_some_and(|end| log.covers(&checkpoint.position, end));
        for name in self.catching_up.extract_if(.., passed).collect::<Vec<_>>() {
            self.edit(&name, |table| table.caught_up = true);
        }
    }
}
