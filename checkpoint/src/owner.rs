//! An operator's `sudo rowferry recopy` must leave no file that the service's own user cannot open.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use rustix::process::{Gid, Uid, geteuid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

/// As root, does `work` on a thread with the ids of the state's owner. The threads that it
/// starts, RocksDB's among them, inherit those.
pub(crate) fn as_owner<T: Send>(dir: &Path, work: impl Fn() -> T + Sync) -> T {
    let found = dir.join(crate::DATABASE).metadata().or_else(|_| dir.metadata());
    let found = found.ok().filter(|found| geteuid().is_root() && found.uid() != 0);
    let Some(found) = found else { return work() };
    let (user, group) = (Uid::from_raw(found.uid()), Gid::from_raw(found.gid()));
    let as_that_user = || {
        set_thread_groups(&[]).ok()?;
        set_thread_res_gid(group, group, group).ok()?;
        set_thread_res_uid(user, user, user).ok()?;
        // A backup in root's home is out of its owner's reach.
        dir.read_dir().is_ok().then(&work)
    };
    let done = std::thread::scope(|scope| scope.spawn(as_that_user).join());
    done.expect("the store does not panic").unwrap_or_else(work)
}
