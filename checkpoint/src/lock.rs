//! Keeps a state directory to one process.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rowferry_model::{Error, Result};

use crate::owner::as_owner;
use crate::{DATABASE, UNFINISHED, unwritable};

const LOCK: &str = "lock";

/// A killed process holds its files until the kernel has torn it down.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct StateLock {
    dir: PathBuf,
    _file: File,
}

impl StateLock {
    /// The directory must exist.
    pub fn take(dir: &Path) -> Result<Self> {
        let file = as_owner(dir, || File::create(dir.join(LOCK)));
        let file = file.map_err(|error| unwritable(dir, error))?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { dir: dir.to_owned(), _file: file }),
                Err(TryLockError::Error(error)) => return Err(unwritable(dir, error)),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(TryLockError::WouldBlock) => {
                    let cause = format!("another rowferry is already running on {}", dir.display());
                    return Err(Error::halt(cause)
                        .with_fix("stop it, or give this pipeline a state directory of its own"));
                }
            }
        }
    }

    /// Removes the state, and the directory too unless it holds anything else.
    pub fn remove_state(self) -> Result<()> {
        let Self { dir, .. } = &self;
        let unless_absent = |outcome: io::Result<()>| match outcome {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(unwritable(dir, error)),
            _ => Ok(()),
        };
        unless_absent(fs::remove_dir_all(dir.join(UNFINISHED)))?;
        // Half of a database would be a damaged one.
        unless_absent(fs::rename(dir.join(DATABASE), dir.join(UNFINISHED)))?;
        unless_absent(fs::remove_dir_all(dir.join(UNFINISHED)))?;
        unless_absent(fs::remove_file(dir.join(LOCK)))?;
        let _ = fs::remove_dir(dir);
        Ok(())
    }
}
