//! A real HBase, with ZooKeeper, a master and region servers in one process, and its own Java
//! client in another.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use crate::java::{self, LIGHT_JVM};
use crate::kerberos::{Kdc, REALM};
use crate::process::{Server, free_port, scratch_folder};
use crate::reader::Stored;
use crate::target::{Cluster, Target};
use crate::{PATIENCE, installed};

const SETTINGS: &str = "hbase.wal.provider=filesystem hbase.unsafe.stream.capability.enforce=false
    hbase.zookeeper.quorum=127.0.0.1 hbase.zookeeper.property.clientPortAddress=127.0.0.1
    hbase.master.ipc.address=127.0.0.1 hbase.regionserver.ipc.address=127.0.0.1
    hbase.master.hostname=localhost hbase.unsafe.regionserver.hostname=localhost
    hbase.master.info.port=-1 hbase.regionserver.info.port=-1 hbase.regionserver.port=0
    hbase.localcluster.assign.random.ports=false";

/// The usual local file system holds writes back, and loses them if HBase is killed.
const WRITE_THROUGH: &str = "fs.file.impl=org.apache.hadoop.fs.RawLocalFileSystem";

/// Shortens HBase's own pauses, since the tests make and drop hundreds of tables.
const BRISK: &str = "hbase.procedure.remote.dispatcher.delay.msec=5 hbase.client.pause=20
    hbase.assignment.dispatch.wait.msec=5 hbase.regionserver.msginterval=300
    hbase.master.wait.on.regionservers.interval=100 hbase.client.retries.number=60";

#[derive(Clone)]
pub struct Options<'a> {
    pub jvm_flags: &'a str,
    pub region_servers: usize,
    /// As `NAME=VALUE`, with spaces between.
    pub settings: &'a str,
    pub kdc: Option<&'a Kdc>,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self { jvm_flags: LIGHT_JVM, region_servers: 2, settings: "", kdc: None }
    }
}

pub struct Hbase {
    pub server: Server,
    pub client: Client,
    pub zookeeper_port: u16,
    pub master_port: u16,
    /// Holds its `hbase-site.xml`.
    pub conf_dir: PathBuf,
    java: Vec<String>,
    tool: Option<Server>,
}

impl Hbase {
    pub fn start(options: Options) -> Self {
        Self::start_with(options, &format!("{WRITE_THROUGH} {BRISK}"))
    }

    /// With HBase's own defaults wherever it can run on them.
    pub fn start_untuned(options: Options) -> Self {
        Self::start_with(options, "")
    }

    fn start_with(options: Options, tuning: &str) -> Self {
        let (folder, zookeeper_port, master_port) =
            (scratch_folder("hbase"), free_port(), free_port());
        let (conf_dir, count) = (folder.path().join("conf"), options.region_servers);
        let path = folder.path().display();
        let settings = format!(
            "{SETTINGS} {tuning} hbase.rootdir=file://{path}/data hbase.tmp.dir={path}/tmp
             hbase.zookeeper.property.clientPort={zookeeper_port} hbase.master.port={master_port}
             hbase.regionservers={count} hbase.master.wait.on.regionservers.mintostart={count} {} {}",
            options.kdc.map_or(String::new(), secure_settings),
            options.settings
        );
        write_site(&conf_dir, &settings);
        let mut java = vec![
            format!("-Djava.io.tmpdir={path}"),
            "-Dorg.apache.hbase.thirdparty.io.netty.tryReflectionSetAccessible=true".into(),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn".into(),
            "-Dzookeeper.sasl.client=false".into(),
            "-cp".into(),
            format!("{}:{}/*", conf_dir.display(), installed("ROWFERRY_HBASE_HOME").display()),
        ];
        java.extend(
            options.kdc.map(|kdc| format!("-Djava.security.krb5.conf={}", kdc.path("krb5.conf"))),
        );
        let main = ["org.apache.hadoop.hbase.master.HMaster", "start"].map(String::from);
        let server =
            Server::start(folder, [&java::command(options.jvm_flags), &java, &main[..]].concat());
        let client = Client { port: free_port() };
        let mut hbase =
            Self { server, client, zookeeper_port, master_port, conf_dir, java, tool: None };
        hbase.start_tool();
        if options.kdc.is_some() {
            let can_grant =
                || hbase.client.try_for_each_line(&["grant", "nobody", "R", "default"], drop);
            hbase.server.await_ready(|| can_grant().ok());
        }
        hbase
    }

    /// Starts a stopped HBase again.
    pub fn resume(&mut self) {
        self.server.resume();
        self.start_tool();
    }

    fn start_tool(&mut self) {
        self.tool = None;
        self.server.await_ready(|| TcpStream::connect(("127.0.0.1", self.master_port)).ok());
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/java/HbaseTool.java");
        let main = [source.to_owned(), self.client.port.to_string()];
        let command = [
            &java::command("-Xmx1g -XX:+UseSerialGC -XX:TieredStopAtLevel=1"),
            &self.java,
            &main[..],
        ]
        .concat();
        let tool = self.tool.insert(Server::start(scratch_folder("hbase-tool"), command));
        let is_ready = || self.client.try_for_each_line(&["describe", "hbase:namespace"], drop);
        self.server.await_ready(|| tool.await_ready(|| Some(is_ready().ok())));
    }

    /// Runs `script` in the real HBase shell.
    #[track_caller]
    pub fn shell(&self, script: &str) {
        // Its `trace` command needs a class that this HBase no longer has.
        const START: &str = "module Shell; module Commands; class Trace; end; end; end
            $LOADED_FEATURES << 'shell/commands/trace.rb'
            include Java; require 'hbase_constants'; require 'hbase_shell'
            require 'shell/formatter'; Shell::Shell.new(Hbase::Hbase.new, false).export_all(self)";
        let [shell, server] = ["ROWFERRY_HBASE_SHELL_HOME", "ROWFERRY_HBASE_HOME"].map(installed);
        let class_path =
            format!("{}:{}/*:{}/*", self.conf_dir.display(), shell.display(), server.display());
        let words = java::command(LIGHT_JVM);
        let script = format!("{START}\n{script}\njava.lang.System.exit(0)");
        let arguments = ["-cp", &class_path, "org.jruby.Main", "--dev", "-e", &script];
        let output = Command::new(&words[0])
            .args(&words[1..])
            .args(arguments)
            .output()
            .expect("java starts");
        let printed = [output.stdout, output.stderr].concat();
        assert!(output.status.success(), "{script}\n{}", String::from_utf8_lossy(&printed));
    }
}

fn secure_settings(kdc: &Kdc) -> String {
    let (principal, keytab) = (format!("hbase/localhost@{REALM}"), kdc.keytab("hbase/localhost"));
    let guard = "org.apache.hadoop.hbase.security.access.AccessController";
    let logins = ["master", "regionserver"].map(|role| {
        format!("hbase.{role}.kerberos.principal={principal} hbase.{role}.keytab.file={keytab}")
    });
    let guards = ["master", "region", "regionserver"]
        .map(|kind| format!("hbase.coprocessor.{kind}.classes={guard}"));
    format!(
        "hbase.security.authentication=kerberos hbase.security.authorization=true
         hbase.client.keytab.file={keytab} hbase.client.keytab.principal={principal} {} {}",
        logins.join(" "),
        guards.join(" ")
    )
}

/// Writes `hbase-site.xml`, from settings as [`Options::settings`] has them.
pub fn write_site(conf_dir: &Path, settings: &str) {
    let property = |setting: &str| {
        let (name, value) = setting.split_once('=').expect("a setting has a value");
        format!("  <property><name>{name}</name><value>{value}</value></property>\n")
    };
    let properties: String = settings.split_whitespace().map(property).collect();
    let write = |file: &str, properties: &str| {
        std::fs::create_dir_all(conf_dir).expect("the folder is ours");
        let text = format!("<configuration>\n{properties}</configuration>\n");
        std::fs::write(conf_dir.join(file), text).expect("the folder is ours");
    };
    write("hbase-site.xml", &properties);
    if settings.contains("authentication=kerberos") {
        write("core-site.xml", &property("hadoop.security.authentication=kerberos"));
    }
}

impl Cluster for Hbase {
    type Client = Client;

    fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Hbase>> =
            LazyLock::new(|| Arc::new(Hbase::start(Options::default())));
        SHARED.clone()
    }

    fn address(&self) -> String {
        format!("127.0.0.1:{}", self.zookeeper_port)
    }

    fn client(&self) -> Client {
        self.client.clone()
    }

    fn server(&self) -> &Server {
        &self.server
    }
}

/// Sends the commands of `HbaseTool.java`.
#[derive(Clone)]
pub struct Client {
    port: u16,
}

/// A row's key, and each qualifier with its value.
pub type Row = (Vec<u8>, Vec<(Vec<u8>, Vec<u8>)>);

impl Client {
    pub fn try_for_each_line(
        &self,
        words: &[&str],
        mut visit: impl FnMut(String),
    ) -> Result<(), String> {
        let mut socket =
            TcpStream::connect(("127.0.0.1", self.port)).map_err(|error| error.to_string())?;
        socket.set_read_timeout(Some(PATIENCE)).expect("the socket is open");
        writeln!(socket, "{}", words.join("\t")).map_err(|error| error.to_string())?;
        let mut last = None;
        for line in BufReader::with_capacity(1 << 16, socket).lines() {
            last.replace(line.map_err(|error| error.to_string())?).map(&mut visit);
        }
        if last.as_deref() == Some("ok") { Ok(()) } else { Err(last.unwrap_or_default()) }
    }

    #[track_caller]
    pub fn run(&self, words: &[&str]) -> Vec<String> {
        let mut lines = Vec::new();
        if let Err(error) = self.try_for_each_line(words, |line| lines.push(line)) {
            panic!("{error}\nin: {words:?}");
        }
        lines
    }

    #[track_caller]
    pub fn for_each_row(&self, table: &str, family: &str, mut visit: impl FnMut(Row)) {
        let read = self.try_for_each_line(&["rows", table, family], |line| {
            let mut fields = line.split('\t').map(from_hex);
            let key = fields.next().expect("a row has a key");
            visit((key, std::iter::from_fn(|| fields.next().zip(fields.next())).collect()));
        });
        read.unwrap_or_else(|error| panic!("{error}\nin: {table}"));
    }

    #[track_caller]
    pub fn rows(&self, table: &str, family: &str) -> Vec<Row> {
        let mut rows = Vec::new();
        self.for_each_row(table, family, |row| rows.push(row));
        rows
    }

    /// Each row as `KEY QUALIFIER=VALUE ...`.
    #[track_caller]
    pub fn printed(&self, table: &str, family: &str) -> Vec<String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let cell = |line: String, (name, value): &(Vec<u8>, Vec<u8>)| {
            format!("{line} {}={}", text(name), text(value))
        };
        self.rows(table, family)
            .iter()
            .map(|(key, cells)| cells.iter().fold(text(key), cell))
            .collect()
    }
}

pub fn from_hex(digits: &str) -> Vec<u8> {
    let nibble = |digit: u8| (digit & 15) + 9 * (digit >> 6);
    digits.as_bytes().chunks(2).map(|pair| nibble(pair[0]) << 4 | nibble(pair[1])).collect()
}

impl Target for Client {
    type Cluster = Hbase;
    const SCHEME: &'static str = "hbase";
    const TITLE: &'static str = "HBase";

    fn tables(&self, namespace: &str) -> Vec<String> {
        self.run(&["tables", namespace])
    }

    fn drop_table(&self, namespace: &str, table: &str) {
        self.run(&["drop", &format!("{namespace}:{table}")]);
    }

    fn set_note(&self, namespace: &str, table: &str, id: u64, note: Option<&str>) {
        let (table, id) = (format!("{namespace}:{table}"), id.to_string());
        match note {
            Some(note) => self.run(&["put", &table, &id, "cf", "note", note]),
            None => self.run(&["delete", &table, &id]),
        };
    }

    fn stored(&self) -> Stored<'_> {
        Stored::Hbase(self)
    }
}
