//! Starts a server so that it cannot outlive us, however we end.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Signal, kill_process};

/// Runs the server, and ends it with the signal that we name on standard input. If the input just
/// closes, as it does when we die, it kills the server and removes its folder.
const GUARDIAN: &str = r#"folder=$1; last_signal=$2; shift 2
"$@" </dev/null >&2 &
server=$!
echo $server
read -r signal
kill -s "${signal:-$last_signal}" $server
wait $server
[ -n "$signal" ] || rm -rf "$folder""#;

pub struct Server {
    folder: PathBuf,
    command: Vec<String>,
    running: Option<(Child, Pid)>,
}

impl Server {
    /// Takes over `folder`, where the server's output goes too.
    pub fn start(folder: tempfile::TempDir, command: Vec<String>) -> Self {
        let mut server = Self { folder: folder.keep(), command, running: None };
        server.resume();
        server
    }

    pub fn resume(&mut self) {
        let log = File::options().create(true).append(true).open(self.folder.join("output.log"));
        let mut guardian = Command::new("sh")
            .args(["-c", GUARDIAN, "guardian"])
            .arg(&self.folder)
            // PostgreSQL passes this on to its other processes, and frees its shared memory.
            .arg(if self.command.iter().any(|word| word.ends_with("/postgres")) {
                "QUIT"
            } else {
                "KILL"
            })
            .args(&self.command)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(log.expect("the log opens"))
            .process_group(0)
            .spawn()
            .expect("sh starts");
        let line = BufReader::new(guardian.stdout.take().expect("it is piped")).lines().next();
        let pid = line.and_then(|line| Pid::from_raw(line.ok()?.parse().ok()?));
        self.running = Some((guardian, pid.expect("the guardian names the server")));
    }

    /// `signal` is a name such as `TERM`. The data stays.
    pub fn stop(&mut self, signal: &str) {
        let (mut guardian, _) = self.running.take().expect("the server is running");
        writeln!(guardian.stdin.take().expect("it is piped"), "{signal}")
            .expect("the guardian reads");
        guardian.wait().expect("the guardian ends");
    }

    pub fn pid(&self) -> Pid {
        self.running.as_ref().expect("the server is running").1
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).expect("the server is alive");
    }

    pub fn output(&self) -> String {
        read_text(&self.folder.join("output.log"))
    }

    /// Polls `attempt` until the server answers. Fails with its output if it exits first.
    pub fn await_ready<T>(&self, mut attempt: impl FnMut() -> Option<T>) -> T {
        crate::eventually(&self.command[0], || {
            let state = stat_fields(self.pid()).into_iter().next();
            assert!(state.is_some_and(|state| state != "Z"), "a server exited:\n{}", self.output());
            attempt()
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        match self.running.take() {
            Some((mut guardian, _)) => drop(guardian.wait()),
            None => drop(std::fs::remove_dir_all(&self.folder)),
        }
    }
}

pub fn read_text(path: &Path) -> String {
    String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned()
}

pub fn scratch_folder(purpose: &str) -> tempfile::TempDir {
    tempfile::TempDir::with_prefix(format!("rowferry-{purpose}-")).expect("a folder can be made")
}

/// A port below the range of outgoing connections, so that it stays free across a restart.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| AtomicU16::new(fastrand::u16(15_000..30_000)));
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed));
    ports
        .find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok())
        .expect("the search is endless")
}

/// User and system time together, with that of its children that have ended.
pub fn cpu_seconds(pid: Pid) -> f64 {
    let ticks: f64 = stat_fields(pid).iter().skip(11).take(4).flat_map(|n| n.parse::<f64>()).sum();
    ticks / rustix::param::clock_ticks_per_second() as f64
}

/// The most memory that the process has had resident.
pub fn peak_megabytes(pid: Pid) -> Option<f64> {
    let status = read_text(Path::new(&format!("/proc/{}/status", pid.as_raw_pid())));
    let kibibytes = status.split_once("VmHWM:")?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// The fields of `/proc/PID/stat` after the name, starting with the state.
fn stat_fields(pid: Pid) -> Vec<String> {
    let stat = read_text(Path::new(&format!("/proc/{}/stat", pid.as_raw_pid())));
    stat.rsplit(')').next().unwrap_or_default().split_whitespace().map(str::to_owned).collect()
}
