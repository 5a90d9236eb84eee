//! A state disk that is full or read-only.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rowferry_tests::database::Dialect;
use rowferry_tests::rig::Outcome;
use rowferry_tests::until;

use crate::{numbered_table, rig_on};

/// A small file system. Only a shell of ours has it mounted, so it takes no root, and is gone with us.
struct Disk {
    shell: Child,
    mount_point: PathBuf,
}

impl Disk {
    fn at(mount_point: PathBuf) -> Self {
        std::fs::create_dir(&mount_point).unwrap();
        let mut shell = Command::new("unshare");
        shell.args(["--map-root-user", "--mount", "sh"]).env("DISK", &mount_point);
        let shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut disk = Self { shell, mount_point };
        // Less than RocksDB would set aside in advance.
        disk.run("mount -t tmpfs -o size=900k none $DISK");
        disk
    }

    #[track_caller]
    fn run(&mut self, command: &str) {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{command}; echo $?").unwrap();
        let code = BufReader::new(self.shell.stdout.as_mut().unwrap()).lines().next();
        assert_eq!(code.unwrap().unwrap(), "0", "{command}");
    }

    fn fill(&mut self) {
        self.run("! cat /dev/zero >$DISK/filler 2>/dev/null");
    }

    fn path(&self) -> String {
        format!("/proc/{}/root{}", self.shell.id(), self.mount_point.display())
    }
}

#[track_caller]
fn assert_one_message(outcome: Outcome, cause: &str) {
    let Outcome { stderr, .. } = outcome.expect(65, &["cannot write the state directory", cause]);
    assert_eq!(
        (stderr.matches("cannot write").count(), stderr.matches("fix: ").count()),
        (1, 1),
        "{stderr}"
    );
}

fn a_full_or_read_only_disk_halts_and_loses_nothing(dialect: Dialect) {
    let rig = rig_on("small_disk", dialect);
    let mut disk = Disk::at(rig.path("disk"));
    std::os::unix::fs::symlink(disk.path(), rig.path("state")).unwrap();
    numbered_table(&rig, "t", 500);
    disk.fill();
    assert_one_message(rig.rowferry("run"), "No space left");

    disk.run("rm $DISK/filler");
    rig.catch_up();
    let mut daemon = rig.spawn("run");
    rig.wait();
    disk.fill();
    let (mut source, mut id) = (rig.source(), 0);
    until("the daemon to halt", || {
        id += 1;
        source.run(&format!("DELETE FROM t WHERE id = {id}; INSERT INTO t (id) VALUES (-{id})"));
        daemon.exit_status().is_some()
    });
    assert_one_message(daemon.finish(), "No space left");
    assert_one_message(rig.rowferry("run"), "No space left");

    disk.run("rm $DISK/filler && mount -o remount,bind,ro $DISK");
    assert_one_message(rig.rowferry("run"), "Read-only file system");
    assert_eq!(rig.status()["tables"][0]["phase"], "following");

    disk.run("mount -o remount,bind,rw $DISK");
    assert!(!rig.catch_up().stderr.contains("copied"), "it goes on from its checkpoint");
    assert!(rig.reader().assert_all_equal() >= 500);
}

on_sources! {
    mysql Mysql: [a_full_or_read_only_disk_halts_and_loses_nothing]
    postgres Postgres: [a_full_or_read_only_disk_halts_and_loses_nothing]
}
