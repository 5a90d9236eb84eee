//! The state directory: a lock file and a RocksDB database.
//!
//! A database is created under another name and renamed once whole, so one that exists but does
//! not open is damaged, and is never mistaken for a fresh start.

mod lock;
mod owner;
mod records;

use std::fs::{DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;

use async_trait::async_trait;
use rocksdb::{DB, DBRecoveryMode, IteratorMode, Options, WriteBatch, WriteOptions};
use rowferry_model::state::{Scratch, State, Store, Update};
use rowferry_model::{Error, Result};
use tokio::sync::oneshot;

pub use crate::lock::StateLock;
use crate::owner::as_owner;

const DATABASE: &str = "db";
/// A database that is being created or removed.
const UNFINISHED: &str = "db.new";

type Job = Box<dyn FnOnce(&DB) + Send>;

/// One thread does all the work, which keeps saves in order and `fsync` off the async threads.
pub struct RocksStore {
    dir: PathBuf,
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    _lock: StateLock,
}

impl RocksStore {
    /// Opens the state for one daemon, creating it if there is none.
    pub fn open(dir: &Path) -> Result<Self> {
        let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
        created.map_err(|error| unwritable(dir, error))?;
        let lock = StateLock::take(dir)?;
        if !exists(dir)? {
            as_owner(dir, || create(dir).map_err(|error| unwritable(dir, error)))?;
        }
        let start = || {
            let db = DB::open(&options(), dir.join(DATABASE))?;
            let (jobs, queue) = mpsc::channel::<Job>();
            Ok((jobs, std::thread::spawn(move || queue.into_iter().for_each(|job| job(&db)))))
        };
        let worker = as_owner(dir, start).map_err(|error| unopenable(dir, error))?;
        Ok(Self { dir: dir.to_owned(), worker: Some(worker), _lock: lock })
    }

    async fn run<T: Send + 'static>(&self, job: impl FnOnce(&DB) -> T + Send + 'static) -> T {
        let (reply, answer) = oneshot::channel();
        let (jobs, _) = self.worker.as_ref().expect("the worker runs until the store is dropped");
        let _ = jobs.send(Box::new(move |db| drop(reply.send(job(db)))));
        answer.await.expect("the store's thread answers every job")
    }
}

impl Drop for RocksStore {
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            // Table files carry checksums to their end. A cut log file looks like a crash.
            let _ = jobs.send(Box::new(|db| drop(db.flush())));
            drop(jobs);
            let _ = thread.join();
        }
    }
}

#[async_trait]
impl Store for RocksStore {
    async fn load(&self) -> Result<State> {
        let dir = self.dir.clone();
        self.run(move |db| read_state(db, &dir)).await
    }

    async fn save(&self, updates: Vec<Update>) -> Result<()> {
        let saved = self.run(move |db| {
            let mut batch = WriteBatch::default();
            batch.put(records::FORMAT_KEY, records::FORMAT.to_string());
            for update in &updates {
                match records::encode(update) {
                    (key, Some(value)) => batch.put(key, value),
                    (key, None) => batch.delete(key),
                }
            }
            let mut synced = WriteOptions::default();
            synced.set_sync(true);
            db.write_opt(batch, &synced)
        });
        saved.await.map_err(|error| unwritable(&self.dir, error))
    }

    fn scratch(&self) -> Result<Box<dyn Scratch>> {
        Ok(Box::new(
            tempfile::tempfile_in(&self.dir).map_err(|error| unwritable(&self.dir, error))?,
        ))
    }
}

/// Reads the state without changing it, whether or not a daemon has it open.
pub fn read(dir: &Path) -> Result<State> {
    if !exists(dir)? {
        return Ok(State::default());
    }
    let attempt = || {
        let db = DB::open_for_read_only(&options(), dir.join(DATABASE), false);
        read_state(&db.map_err(|error| damaged(dir, error))?, dir)
    };
    // A daemon may replace a file between our listing it and opening it.
    as_owner(dir, || attempt().or_else(|_| attempt()).or_else(|_| attempt()))
}

/// Fails if something else has the database's name, so that it is never written or removed.
pub fn exists(dir: &Path) -> Result<bool> {
    let database = dir.join(DATABASE);
    let names = std::fs::read_dir(&database).and_then(|files| {
        files.map(|file| Ok(file?.file_name())).collect::<std::io::Result<Vec<_>>>()
    });
    match names {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(Error::config(format!(
            "cannot read the state directory {}: {error}",
            dir.display()
        ))),
        Ok(names)
            if names.is_empty()
                || names.iter().any(|name| is_of_rocksdb(&name.to_string_lossy())) =>
        {
            Ok(true)
        }
        Ok(_) => Err(Error::config(format!("{} is not a state of rowferry's", database.display()))
            .with_fix("give the pipeline a state directory of its own")),
    }
}

fn is_of_rocksdb(file: &str) -> bool {
    file == "CURRENT" || file.starts_with("MANIFEST-") || file.ends_with(".sst")
}

fn read_state(db: &DB, dir: &Path) -> Result<State> {
    let entries: Result<Vec<_>, _> = db.iterator(IteratorMode::Start).collect();
    let entries = entries.map_err(|error| damaged(dir, error))?;
    records::decode(&entries).map_err(|fault| match fault {
        records::Fault::Damaged(cause) => damaged(dir, cause),
        records::Fault::Newer(format) => Error::halt(format!(
            "the state in {} has format {format}, written by a newer rowferry",
            dir.display()
        ))
        .with_fix("run that newer release"),
    })
}

fn options() -> Options {
    let mut options = Options::default();
    options.set_wal_recovery_mode(DBRecoveryMode::TolerateCorruptedTailRecords);
    options.set_write_buffer_size(1 << 20);
    options.set_keep_log_file_num(2);
    options.set_log_level(rocksdb::LogLevel::Warn);
    options.set_stats_dump_period_sec(0);
    options.set_max_file_opening_threads(1);
    options
}

fn create(dir: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let unfinished = dir.join(UNFINISHED);
    if unfinished.exists() {
        std::fs::remove_dir_all(&unfinished)?;
    }
    let mut options = options();
    options.create_if_missing(true);
    let db = DB::open(&options, &unfinished)?;
    db.put(records::FORMAT_KEY, records::FORMAT.to_string())?;
    db.flush()?;
    drop(db);
    std::fs::rename(&unfinished, dir.join(DATABASE))?;
    Ok(File::open(dir)?.sync_all()?)
}

/// Opening writes too, so a disk that is full or read-only must not pass for damage.
fn unopenable(dir: &Path, error: rocksdb::Error) -> Error {
    const REFUSALS: [&str; 3] = ["No space left", "Read-only file system", "quota exceeded"];
    if REFUSALS.iter().any(|refusal| error.as_ref().contains(refusal)) {
        return unwritable(dir, error);
    }
    damaged(dir, error)
}

fn unwritable(dir: &Path, cause: impl std::fmt::Display) -> Error {
    Error::halt(format!("cannot write the state directory {}: {cause}", dir.display()))
        .with_fix("make it writable, with free space, and start rowferry again")
}

fn damaged(dir: &Path, cause: impl std::fmt::Display) -> Error {
    Error::halt(format!("the state directory {} is damaged or unreadable: {cause}", dir.display()))
        .with_fix(
            "mend its permissions or restore it from a backup; or run `rowferry teardown`, and \
             then `rowferry run --adopt '*'`",
        )
}
