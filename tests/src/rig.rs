//! One pipeline under test: a database, a keyspace or namespace of the same name, a file, and the binary.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Pid, Signal, kill_process};

use crate::client::Client;
use crate::database::{Database, Dialect};
use crate::process::{read_text, scratch_folder};
use crate::reader::Reader;
use crate::target::{Cluster, Target};
use crate::{PATIENCE, cassandra, eventually, hbase};

pub const PASSWORD: &str = "s3cret-pass";

pub struct Rig<T = cassandra::Client> {
    /// Names the database, the keyspace or namespace, and the account.
    pub name: String,
    pub dialect: Dialect,
    pub source_port: u16,
    pub target_address: String,
    pub target: T,
    /// The environment of each command.
    pub variables: Vec<(&'static str, String)>,
    /// The reader is to pass over columns that the source lacks.
    pub has_other_columns: bool,
    binary: PathBuf,
    folder: tempfile::TempDir,
    runs: AtomicUsize,
}

impl<T: Target> Rig<T> {
    /// Creates the database and its account.
    pub fn new(
        binary: &Path,
        name: &str,
        source: &Database,
        target: &impl Cluster<Client = T>,
    ) -> Self {
        let rig = Self {
            name: name.to_owned(),
            dialect: source.dialect,
            source_port: source.port,
            target_address: target.address(),
            target: target.client(),
            variables: Vec::new(),
            has_other_columns: false,
            binary: binary.to_owned(),
            folder: scratch_folder(name),
            runs: AtomicUsize::new(0),
        };
        source.create(name);
        rig.configure("");
        rig
    }

    pub fn source_url(&self) -> String {
        format!(
            "{2}://{0}:{PASSWORD}@127.0.0.1:{1}/{0}",
            self.name,
            self.source_port,
            self.dialect.name()
        )
    }

    pub fn target_url(&self) -> String {
        format!("{}://{}/{}", T::SCHEME, self.target_address, self.name)
    }

    /// Writes the file. `settings` goes on from inside its `[source]` section.
    pub fn configure(&self, settings: &str) {
        self.configure_with_url(&self.source_url(), settings);
    }

    pub fn configure_with_url(&self, source: &str, settings: &str) {
        self.write_file(&format!("url = '{}'", self.target_url()), source, settings);
    }

    /// Writes the file, with `target` as all of its `[target]` section.
    pub fn configure_target(&self, target: &str, settings: &str) {
        self.write_file(target, &self.source_url(), settings);
    }

    fn write_file(&self, target: &str, source: &str, settings: &str) {
        let name = &self.name;
        let text = format!(
            "name = '{name}'\nstate_dir = 'state'\n[target]\n{target}\n[source]\nurl = '{source}'\n{settings}"
        );
        std::fs::write(self.path("pipeline.toml"), text).expect("the folder is ours");
    }

    /// Puts a setting above the file's first section.
    pub fn set_first(&self, setting: &str) {
        let path = self.path("pipeline.toml");
        std::fs::write(&path, format!("{setting}\n{}", read_text(&path)))
            .expect("the folder is ours");
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn copy_state(&self, from: &str, to: &str) {
        let copied = Command::new("cp").arg("-r").args([self.path(from), self.path(to)]).status();
        assert!(copied.expect("cp starts").success());
    }

    pub fn source(&self) -> Client {
        Client::connect(self.dialect, self.source_port, Some(&self.name))
            .expect("the source answers")
    }

    /// As the superuser, in the rig's database.
    #[track_caller]
    pub fn admin(&self, sql: &str) {
        let mut source = self.source();
        source.run(self.dialect.pick("DO 0", "RESET ROLE"));
        source.run(sql);
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) {
        self.source().run(sql);
    }

    pub fn reader(&self) -> Reader<'_, T> {
        Reader::new(self.source(), &self.target, &self.name, self.has_other_columns)
    }

    /// Starts the binary in the rig's folder, with exactly these arguments.
    pub fn spawn_bare(&self, arguments: &[&str]) -> Process {
        self.spawn_with_variables(arguments, &[])
    }

    pub fn spawn_with_variables(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Process {
        self.spawn_program(&self.binary, arguments, variables)
    }

    pub fn spawn_program(
        &self,
        program: &Path,
        arguments: &[&str],
        variables: &[(&str, &str)],
    ) -> Process {
        let run = self.runs.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] = ["out", "err"].map(|kind| self.path(&format!("{run}.{kind}")));
        let child = Command::new(program)
            .args(arguments)
            .env_remove("HBASE_CONF_DIR")
            .envs(self.variables.iter().cloned())
            .envs(variables.iter().copied())
            .current_dir(self.folder.path())
            .stdout(File::create(&stdout).expect("the folder is ours"))
            .stderr(File::create(&stderr).expect("the folder is ours"))
            .spawn();
        Process { child: child.expect("the program starts"), stdout, stderr }
    }

    /// Starts a command, such as `run --until-caught-up`, on the rig's file.
    pub fn spawn(&self, command: &str) -> Process {
        self.spawn_bare(&command.split(' ').chain(["-c", "pipeline.toml"]).collect::<Vec<_>>())
    }

    pub fn rowferry(&self, command: &str) -> Outcome {
        self.spawn(command).finish()
    }

    #[track_caller]
    pub fn catch_up(&self) -> Outcome {
        self.rowferry("run --until-caught-up").expect(0, &["caught up"])
    }

    #[track_caller]
    pub fn wait(&self) {
        self.rowferry(&format!("wait --timeout {}s", PATIENCE.as_secs() - 10)).expect(0, &[]);
    }

    /// Waits for the running daemon, and compares. Gives the number of rows.
    #[track_caller]
    pub fn assert_converges(&self) -> u64 {
        self.wait();
        self.reader().assert_all_equal()
    }

    pub fn status(&self) -> serde_json::Value {
        let outcome = self.rowferry("status --json").expect(0, &[]);
        serde_json::from_str(&outcome.stdout).expect("status prints JSON")
    }
}

impl Rig {
    /// `$` stands for the keyspace.
    #[track_caller]
    pub fn cql(&self, cql: &str) {
        self.target.run(&cql.replace('$', &self.name));
    }

    pub fn create_keyspace(&self) {
        self.cql("CREATE KEYSPACE $ WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1}");
    }
}

impl Rig<hbase::Client> {
    /// Runs a command of `HbaseTool.java`, split at its spaces. `$` stands for the namespace.
    #[track_caller]
    pub fn hbase(&self, command: &str) -> Vec<String> {
        self.target.run(&Vec::from_iter(command.replace('$', &self.name).split(' ')))
    }

    /// The rows of a family, as [`hbase::Client::printed`] gives them.
    #[track_caller]
    pub fn printed(&self, table: &str, family: &str) -> Vec<String> {
        self.target.printed(&format!("{}:{table}", self.name), family)
    }
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Process {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).expect("it has not been waited for");
    }

    pub fn log(&self) -> String {
        read_text(&self.stderr)
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("it is our child")
    }

    pub fn finish(mut self) -> Outcome {
        let status = eventually("rowferry to exit", || self.exit_status());
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        let outcome = Outcome { code, stdout: read_text(&self.stdout), stderr: self.log() };
        assert!(!format!("{outcome:?}").contains(PASSWORD), "the password leaked: {outcome:?}");
        outcome
    }

    #[track_caller]
    pub fn terminate(self) -> Outcome {
        self.signal(Signal::TERM);
        self.finish().expect(0, &["stopped at"])
    }

    /// Fails if it had already ended.
    #[track_caller]
    pub fn kill(self) {
        self.signal(Signal::KILL);
        self.finish().expect(128 + 9, &[]);
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- rowferry's log\n{}", self.log());
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Fails unless it exited with `code` and printed each of `phrases`.
    #[track_caller]
    pub fn expect(self, code: i32, phrases: &[&str]) -> Self {
        let output = format!("{}{}", self.stdout, self.stderr);
        assert_eq!(self.code, code, "{output}");
        for phrase in phrases {
            assert!(output.contains(phrase), "{phrase:?} is not in:\n{output}");
        }
        self
    }
}

/// The `rowferry` that was built with the running program.
pub fn binary_beside_us() -> PathBuf {
    std::env::current_exe().expect("a program has a path").with_file_name("rowferry")
}
