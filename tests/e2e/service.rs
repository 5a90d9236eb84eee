//! What the daemon tells systemd, and its logs. `scripts/test-install` runs it under the real one.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::process::{Command, Stdio};
use std::time::Duration;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::*;
use rowferry_tests::rig::{PASSWORD, Process, Rig};
use rowferry_tests::{PATIENCE, until};
use rustix::process::{Pid, Signal, kill_process};

use crate::{BINARY, numbered_table, rig, rig_from};

/// The other end of `NOTIFY_SOCKET`.
struct Manager {
    socket: UnixDatagram,
    address: String,
    heard: String,
}

impl Manager {
    /// `@` begins an abstract address.
    fn at(address: String) -> Self {
        let place = address
            .strip_prefix('@')
            .map_or_else(|| SocketAddr::from_pathname(&address), SocketAddr::from_abstract_name);
        Self {
            socket: UnixDatagram::bind_addr(&place.unwrap()).unwrap(),
            address,
            heard: String::new(),
        }
    }

    fn variables(&self) -> [(&'static str, &str); 2] {
        [("NOTIFY_SOCKET", &self.address), ("WATCHDOG_USEC", "400000")]
    }

    fn start(&mut self, rig: &Rig) -> Process {
        self.heard.clear();
        rig.spawn_with_variables(&["run", "-c", "pipeline.toml"], &self.variables())
    }

    fn next(&mut self, patience: Duration) -> Option<String> {
        let mut buffer = [0; 4096];
        self.socket.set_read_timeout(Some(patience)).unwrap();
        let count = self.socket.recv(&mut buffer).ok()?;
        let message = String::from_utf8_lossy(&buffer[..count]).into_owned();
        self.heard += &message;
        Some(message)
    }

    #[track_caller]
    fn hear(&mut self, phrase: &str) -> String {
        rowferry_tests::eventually(phrase, || {
            self.next(PATIENCE).filter(|message| message.contains(phrase))
        })
    }
}

#[test]
fn it_is_ready_says_how_it_is_and_feeds_the_watchdog_through_an_outage() {
    let mut source = Database::start(Postgres, &[]);
    let rig = rig_from("notified", &source);
    let mut manager = Manager::at(rig.path("notify").display().to_string());
    rig.sql("CREATE TABLE \"t\nREADY=1\" (id INT)");
    manager.start(&rig).finish().expect(78, &[]);
    manager.hear("STATUS=error: table public.t READY=1: it has no primary key");
    assert!(!manager.heard.contains("\nREADY=1"), "{}", manager.heard);

    rig.sql("DROP TABLE \"t\nREADY=1\"; CREATE TABLE t (id INT PRIMARY KEY, at TIME)");
    let daemon = manager.start(&rig);
    manager.hear("READY=1");
    daemon.signal(Signal::HUP);
    manager.hear("RELOADING=1\nMONOTONIC_USEC=");
    manager.hear("READY=1");
    until("the status line", || {
        manager.next(PATIENCE);
        manager.heard.contains("STATUS=running: 1 of 1 tables following, lag ")
    });
    source.crash();
    assert!(manager.hear("STATUS=retrying").contains("the source"));
    (0..10).for_each(|_| drop(manager.hear("WATCHDOG=1")));
    daemon.signal(Signal::TERM);
    manager.hear("STOPPING=1");
    manager.hear("STATUS=stopped");
    daemon.finish().expect(0, &[]);

    // An outage does not hold up a boot.
    let daemon = manager.start(&rig);
    assert!(manager.hear("READY=1").contains("STATUS=retrying"));
    source.server.resume();
    source.await_ready();
    rig.sql("INSERT INTO t VALUES (1, '24:00:00')");
    manager.hear("STATUS=halted: table public.t, key (id = 1)");
    daemon.finish().expect(65, &[]);
}

#[test]
fn a_blocked_loop_starves_the_watchdog() {
    let (rig, mut manager) =
        (rig("starved"), Manager::at(format!("@rowferry-{}", std::process::id())));
    numbered_table(&rig, "t", 1);
    let mut command = Command::new(BINARY);
    command.arg("run").arg("-c").arg(rig.path("pipeline.toml")).envs(manager.variables());
    let mut daemon = command.stderr(Stdio::piped()).spawn().unwrap();
    manager.hear("READY=1");
    // The complaint is more than the pipe holds, and nobody reads it yet.
    rig.set_first(&format!("{} = 1", "x".repeat(200_000)));
    kill_process(Pid::from_child(&daemon), Signal::HUP).unwrap();
    manager.hear("RELOADING=1");
    let while_blocked = manager.next(Duration::from_secs(2));
    let mut log = daemon.stderr.take().unwrap();
    std::thread::spawn(move || std::io::copy(&mut log, &mut std::io::sink()));
    manager.hear("WATCHDOG=1");
    daemon.kill().unwrap();
    daemon.wait().unwrap();
    assert_eq!(while_blocked, None);
}

#[test]
fn a_credential_stands_for_a_relative_file() {
    let rig = rig("credentials");
    numbered_table(&rig, "t", 2);
    rig.configure_with_url(
        &rig.source_url().replace(&format!(":{PASSWORD}"), ""),
        "password_file = 'secrets/db'",
    );
    rig.rowferry("run").expect(78, &["cannot read password_file"]);
    std::fs::create_dir(rig.path("passed")).unwrap();
    std::fs::write(rig.path("passed/secrets_db"), PASSWORD).unwrap();
    let run = ["run", "--until-caught-up", "-c", "pipeline.toml"];
    rig.spawn_with_variables(&run, &[("CREDENTIALS_DIRECTORY", "passed")]).finish().expect(0, &[]);
    assert_eq!(rig.reader().assert_all_equal(), 2);
}

#[test]
fn logs_suit_their_reader_and_hold_no_value_or_password() {
    let rig = rig("log_forms");
    rig.sql("SET sql_mode = ''; CREATE TABLE t (id VARCHAR(20) PRIMARY KEY, note TEXT, day DATE); INSERT INTO t VALUES ('private-key', 'private-note', NULL)");
    rig.catch_up();
    rig.sql("SET binlog_row_image = MINIMAL; UPDATE t SET note = 'private-text'");
    rig.cql("DELETE FROM $.t WHERE id = 'private-key'");
    let everything = [("ROWFERRY_LOG", "trace")];
    let mut logs = rig
        .spawn_with_variables(&["verify", "-c", "pipeline.toml"], &everything)
        .finish()
        .expect(0, &["TRACE"])
        .stderr;
    rig.sql("SET sql_mode = ''; INSERT INTO t VALUES ('bad-key', 'private-note', '1987-00-07')");

    let json = rig.rowferry("run --log-format json").expect(65, &[]).stderr;
    let events = Vec::from_iter(
        json.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()),
    );
    let (first, last) = (&events[0], events.last().unwrap());
    assert!(
        first["timestamp"].is_string() && first["level"] == "INFO" && first["tables"] == 1,
        "{json}"
    );
    assert!(
        last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("bad-key"),
        "{json}"
    );

    let script = format!(
        "JOURNAL_STREAM=$(stat -Lc %d:%i /proc/$$/fd/2) exec {BINARY} run -c pipeline.toml"
    );
    let journal = rig
        .spawn_program("sh".as_ref(), &["-c", &script], &[])
        .finish()
        .expect(65, &["\n<3>halted: ", "\n<3>  fix: "])
        .stderr;
    assert!(journal.starts_with("<6>following the log"), "{journal}");
    let inherited =
        rig.spawn_with_variables(&["run", "-c", "pipeline.toml"], &[("JOURNAL_STREAM", "1:1")]);
    inherited.finish().expect(65, &["Z  INFO following the log"]);

    logs.extend([json, journal, rig.status().to_string()]);
    assert!(!logs.contains("private") && !logs.contains("1987-"), "{logs}");
    for file in std::fs::read_dir(rig.path("state/db")).unwrap() {
        assert!(!rowferry_tests::process::read_text(&file.unwrap().path()).contains(PASSWORD));
    }
}
