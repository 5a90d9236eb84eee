//! The state in memory, and its way to the store.
//!
//! Progress is noted only once the target has acknowledged it, so it is true before it is synced,
//! and a crash merely repeats work. What must be durable *before* a write uses [`Ledger::commit`].

mod queues;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};

use rowferry_model::Result;
use rowferry_model::log::{Imprint, Log, Position};
use rowferry_model::state::{Checkpoint, State, Store, TableState, Update};
use tokio::sync::watch;

use self::queues::Queues;

#[derive(Default)]
struct Book {
    state: State,
    checkpoint_unsaved: bool,
    tables_unsaved: BTreeSet<String>,
    /// In order. They are saved before or with anything noted or committed later.
    others_unsaved: Vec<Update>,
    queues: Queues,
    /// Tables whose copy has ended at a position that the checkpoint has yet to pass.
    catching_up: BTreeSet<String>,
}

pub(crate) struct Ledger {
    store: Arc<dyn Store>,
    /// Keeps saves in the order in which they took their updates, since several tasks save. After
    /// a failure none may follow, or the checkpoint could pass a mark that was lost with it.
    saving: tokio::sync::Mutex<Result<()>>,
    book: Mutex<Book>,
    changed: watch::Sender<()>,
}

impl Ledger {
    pub(crate) async fn load(store: Arc<dyn Store>) -> Result<Self> {
        let state = store.load().await?;
        let behind = state.tables.iter().filter(|(_, t)| t.copy_end.is_some() && !t.caught_up);
        let catching_up = behind.map(|(name, _)| name.clone()).collect();
        let book =
            Mutex::new(Book { queues: Queues::of(&state), state, catching_up, ..Book::default() });
        Ok(Self { store, saving: Ok(()).into(), book, changed: watch::Sender::default() })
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

    /// Returns once a table is to be copied afresh, and says why.
    pub(crate) async fn wait_until_dirty(&self) -> String {
        let first = |state: &State| {
            state.tables.iter().find_map(|(name, table)| {
                Some(format!("{name} is in doubt: {}", table.upkeep.dirty.as_ref()?.reason))
            })
        };
        self.wait_until(|state| first(state).is_some()).await;
        self.read(first).unwrap_or_default()
    }

    pub(crate) async fn wait_until_unsaved(&self) {
        self.wait_for_book(|book| {
            book.checkpoint_unsaved
                || !book.tables_unsaved.is_empty()
                || !book.others_unsaved.is_empty()
        })
        .await;
    }

    pub(crate) async fn outlast_saves(&self) {
        drop(self.saving.lock().await);
    }

    pub(crate) async fn commit(&self, updates: Vec<Update>) -> Result<()> {
        let mut outcome = self.saving.lock().await;
        outcome.clone()?;
        let updates = self.change(|book| {
            updates.into_iter().for_each(|update| book.note(update));
            std::mem::take(&mut book.others_unsaved)
        });
        *outcome = self.store.save(updates).await;
        outcome.clone()
    }

    /// Saves all noted progress, and gives the position that is now durable.
    pub(crate) async fn flush(&self) -> Result<Option<Position>> {
        let mut outcome = self.saving.lock().await;
        outcome.clone()?;
        let (checkpoint, mut updates) = {
            let mut book = self.book();
            book.checkpoint_unsaved = false;
            let names = std::mem::take(&mut book.tables_unsaved);
            let mut updates = std::mem::take(&mut book.others_unsaved);
            let update = |name: String| {
                let table = book.state.tables.get(&name).cloned().map(Box::new);
                Update::Table(name, table)
            };
            updates.extend(names.into_iter().map(update));
            (book.state.checkpoint.clone(), updates)
        };
        updates.extend(checkpoint.clone().map(Update::Checkpoint));
        *outcome = self.store.save(updates).await;
        outcome.clone()?;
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

    pub(crate) fn store(&self) -> Arc<dyn Store> {
        self.store.clone()
    }

    pub(crate) fn edit(&self, name: &str, edit: impl FnOnce(&mut TableState)) {
        self.change(|book| book.edit(name, edit));
    }

    pub(crate) fn edit_all(&self, names: &[String], edit: impl Fn(&mut TableState)) {
        self.change(|book| names.iter().for_each(|name| book.edit(name, &edit)));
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

    fn change<T>(&self, edit: impl FnOnce(&mut Book) -> T) -> T {
        let outcome = edit(&mut self.book());
        self.changed.send_replace(());
        outcome
    }

    fn book(&self) -> MutexGuard<'_, Book> {
        self.book.lock().expect("nothing panics while it holds the ledger")
    }
}

impl Book {
    fn note(&mut self, update: Update) {
        self.state.apply(update.clone());
        self.others_unsaved.push(update);
    }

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
