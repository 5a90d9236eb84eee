//! A Debian system under its own systemd. It shares our loopback, and takes root.

use std::path::Path;
use std::process::Command;

use crate::process::{Server, read_text, scratch_folder};
use crate::rig::Outcome;

pub struct Container {
    /// The id of its systemd, as we see it.
    init: String,
    server: Server,
}

impl Container {
    /// Boots a copy of `root`, in which `package` is `/rowferry.deb`.
    pub fn boot(root: &Path, package: &Path) -> Self {
        let folder = scratch_folder("container");
        let copy = folder.path().join("root");
        assert!(
            Command::new("cp").arg("-a").args([root, &copy]).status().expect("cp starts").success()
        );
        std::fs::copy(package, copy.join("rowferry.deb")).expect("the package is there");
        std::fs::write(copy.join("etc/hosts"), "127.0.0.1 localhost\n").expect("the copy is ours");
        let flags =
            "systemd-nspawn --quiet --register=no --keep-unit --console=passive --boot --directory";
        let mut command = Vec::from_iter(flags.split(' ').map(str::to_owned));
        command.extend([
            copy.display().to_string(),
            "--".into(),
            "systemd.mask=timers.target".into(),
        ]);
        let server = Server::start(folder, command);
        let children = format!("/proc/{0}/task/{0}/children", server.pid().as_raw_pid());
        let init = server.await_ready(|| {
            let is_systemd =
                |child: &&str| read_text(format!("/proc/{child}/comm").as_ref()) == "systemd\n";
            read_text(children.as_ref()).split_whitespace().find(is_systemd).map(str::to_owned)
        });
        let container = Self { init, server };
        crate::until("the boot", || {
            container.sh("systemctl is-active multi-user.target").code == 0
        });
        container
    }

    /// As root, with none of our environment.
    pub fn sh(&self, script: &str) -> Outcome {
        let mut command = Command::new("nsenter");
        command.args([
            "--all",
            "--target",
            &self.init,
            "env",
            "-i",
            "PATH=/usr/sbin:/usr/bin",
            "sh",
            "-ec",
            script,
        ]);
        let done = command.output().expect("nsenter starts");
        let [stdout, stderr] =
            [done.stdout, done.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        Outcome { code: done.status.code().unwrap_or(-1), stdout, stderr }
    }
}

impl Drop for Container {
    /// Killing `systemd-nspawn` would leave the system running.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the journal\n{}", self.sh("journalctl --lines 40").stdout);
        }
        self.server.stop("TERM");
    }
}
