//! A real Cassandra node.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session::Session;
use scylla::client::session_builder::SessionBuilder;
use scylla::deserialize::row::DeserializeRow;
use scylla::statement::{Consistency, Statement};

use crate::java::{self, LIGHT_JVM};
use crate::process::{Server, free_port, scratch_folder};
use crate::reader::Stored;
use crate::target::{Cluster, Target};
use crate::{PATIENCE, block_on, installed};

const LOGBACK: &str = r#"<configuration>
  <appender name="OUT" class="ch.qos.logback.core.ConsoleAppender">
    <encoder><pattern>%level %date %msg%n</pattern></encoder>
  </appender>
  <root level="INFO"><appender-ref ref="OUT"/></root>
</configuration>"#;

#[derive(Clone)]
pub struct Options {
    pub address: &'static str,
    pub client_port: u16,
    /// The same on every node of a cluster, whose seed is 127.0.0.1.
    pub storage_port: u16,
    pub jvm_flags: &'static str,
    /// Periodic sync loses acknowledged writes when a lone node is killed.
    pub sync_each_write: bool,
    pub extra_yaml: String,
    /// For our own client.
    pub tls: Option<Arc<rustls::ClientConfig>>,
    pub login: Option<(&'static str, &'static str)>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: "127.0.0.1",
            client_port: free_port(),
            storage_port: free_port(),
            jvm_flags: LIGHT_JVM,
            sync_each_write: false,
            extra_yaml: String::new(),
            tls: None,
            login: None,
        }
    }
}

pub struct Cassandra {
    pub server: Server,
    pub client: Client,
    options: Options,
}

impl Cassandra {
    pub fn start(options: Options) -> Self {
        let folder = scratch_folder("cassandra");
        let (path, jars) = (folder.path(), installed("ROWFERRY_CASSANDRA_HOME"));
        std::fs::write(path.join("cassandra.yaml"), yaml(&options)).expect("the folder is ours");
        std::fs::write(path.join("logback.xml"), LOGBACK).expect("the folder is ours");
        let mut listing = std::fs::read_dir(&jars).expect("the jars are there").flatten();
        let agent = listing.find(|jar| jar.file_name().to_string_lossy().starts_with("jamm"));
        let (path, jars) = (path.display(), jars.display());
        let mut command = java::command(options.jvm_flags);
        command.extend([
            format!("-javaagent:{}", agent.expect("jamm is among the jars").path().display()),
            format!("-Dcassandra.config=file://{path}/cassandra.yaml"),
            format!("-Dcassandra.storagedir={path}"),
            format!("-Dlogback.configurationFile={path}/logback.xml"),
            format!("-Djava.io.tmpdir={path}"),
            format!("-Dcassandra.test.flush_local_schema_changes={}", options.sync_each_write),
            "-Dcassandra.superuser_setup_delay_ms=0".into(),
            "-Dcassandra-foreground=yes".into(),
            "-Dcassandra.skip_wait_for_gossip_to_settle=0".into(),
        ]);
        command.extend(["-cp".into(), format!("{jars}/*")]);
        command.push("org.apache.cassandra.service.CassandraDaemon".into());
        let server = Server::start(folder, command);
        Self { client: connect(&server, &options), server, options }
    }

    /// Starts a stopped node again.
    pub fn resume(&mut self) {
        self.server.resume();
        self.client = connect(&self.server, &self.options);
    }

    /// The lines of its log that complain of a batch's size or spread.
    pub fn batch_warnings(&self) -> Vec<String> {
        let is_warning =
            |line: &&str| line.contains("Batch for ") || line.contains("Unlogged batch");
        self.server.output().lines().filter(is_warning).map(str::to_owned).collect()
    }
}

impl Cluster for Cassandra {
    type Client = Client;

    fn shared() -> Arc<Self> {
        static SHARED: LazyLock<Arc<Cassandra>> =
            LazyLock::new(|| Arc::new(Cassandra::start(Options::default())));
        SHARED.clone()
    }

    fn address(&self) -> String {
        format!("{}:{}", self.options.address, self.options.client_port)
    }

    fn client(&self) -> Client {
        self.client.clone()
    }

    fn server(&self) -> &Server {
        &self.server
    }
}

fn yaml(options: &Options) -> String {
    let Options { address, client_port, storage_port, extra_yaml, .. } = options;
    let sync =
        if options.sync_each_write { "batch" } else { "periodic\ncommitlog_sync_period: 10s" };
    format!(
        "cluster_name: rowferry
num_tokens: 16
partitioner: org.apache.cassandra.dht.Murmur3Partitioner
endpoint_snitch: SimpleSnitch
commitlog_sync: {sync}
seed_provider:
  - class_name: org.apache.cassandra.locator.SimpleSeedProvider
    parameters: [{{seeds: '127.0.0.1:{storage_port}'}}]
listen_address: {address}
rpc_address: {address}
storage_port: {storage_port}
native_transport_port: {client_port}
auto_snapshot: false
{extra_yaml}
"
    )
}

fn connect(server: &Server, options: &Options) -> Client {
    let profile = ExecutionProfile::builder()
        .consistency(Consistency::One)
        .request_timeout(Some(PATIENCE))
        .build();
    let mut builder = SessionBuilder::new()
        .known_node(format!("{}:{}", options.address, options.client_port))
        .default_execution_profile_handle(profile.into_handle())
        .tls_context(options.tls.clone())
        .fetch_full_schema_metadata(false)
        .schema_agreement_interval(Duration::from_millis(20));
    if let Some((user, password)) = options.login {
        builder = builder.user(user, password);
    }
    Client(Arc::new(server.await_ready(|| {
        let session = block_on(builder.build()).ok()?;
        block_on(session.query_unpaged("SELECT key FROM system.local", ())).ok().map(|_| session)
    })))
}

#[derive(Clone)]
pub struct Client(pub Arc<Session>);

impl Client {
    #[track_caller]
    pub fn run(&self, cql: &str) {
        if let Err(error) = block_on(self.0.query_unpaged(cql, ())) {
            panic!("{error}\nin: {cql}");
        }
    }

    pub fn for_each_row<R>(&self, cql: &str, page_rows: i32, mut visit: impl FnMut(R))
    where
        R: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + 'static,
    {
        let read = async {
            let mut rows = self
                .0
                .query_iter(Statement::new(cql).with_page_size(page_rows), ())
                .await?
                .rows_stream::<R>()?;
            while let Some(row) = rows.try_next().await? {
                visit(row);
            }
            Ok::<(), Box<dyn std::error::Error>>(())
        };
        block_on(read).unwrap_or_else(|error| panic!("{error}\nin: {cql}"));
    }

    pub fn rows<R>(&self, cql: &str) -> Vec<R>
    where
        R: for<'frame, 'metadata> DeserializeRow<'frame, 'metadata> + 'static,
    {
        let mut rows = Vec::new();
        self.for_each_row(cql, 5000, |row| rows.push(row));
        rows
    }

    /// Each column's name and type.
    pub fn columns(&self, keyspace: &str, table: &str) -> Vec<(String, String)> {
        self.rows(&format!(
            "SELECT column_name, type FROM system_schema.columns \
             WHERE keyspace_name = '{keyspace}' AND table_name = '{table}'"
        ))
    }
}

impl Target for Client {
    type Cluster = Cassandra;
    const SCHEME: &'static str = "cassandra";
    const TITLE: &'static str = "Cassandra";

    fn tables(&self, keyspace: &str) -> Vec<String> {
        let cql = format!(
            "SELECT table_name FROM system_schema.tables WHERE keyspace_name = '{keyspace}'"
        );
        self.rows(&cql).into_iter().map(|(name,)| name).collect()
    }

    fn drop_table(&self, keyspace: &str, table: &str) {
        self.run(&format!("DROP TABLE {keyspace}.\"{table}\""));
    }

    fn set_note(&self, keyspace: &str, table: &str, id: u64, note: Option<&str>) {
        self.run(&match note {
            Some(note) => format!("UPDATE {keyspace}.{table} SET note = '{note}' WHERE id = {id}"),
            None => format!("DELETE FROM {keyspace}.{table} WHERE id = {id}"),
        });
    }

    fn stored(&self) -> Stored<'_> {
        Stored::Cassandra(self)
    }
}
