//! The real Sqoop 1.4.7, as an oracle and as a peer. It runs its mappers in its own process.

use crate::hbase::{self, Hbase, write_site};
use crate::installed;
use crate::rig::{PASSWORD, Process, Rig};

/// Imports a table of the rig's MySQL database into the family `cf` of `to`, in its namespace.
pub fn import(
    rig: &Rig<hbase::Client>,
    target: &Hbase,
    table: &str,
    to: &str,
    flags: &[&str],
) -> Process {
    let (java, work) = (installed("ROWFERRY_JAVA8_HOME"), rig.path("sqoop"));
    let port = target.zookeeper_port;
    write_site(
        &work,
        &format!("hbase.zookeeper.quorum=127.0.0.1 hbase.zookeeper.property.clientPort={port}"),
    );
    let (jars, work) = (installed("ROWFERRY_SQOOP_HOME").display().to_string(), work.display());
    let (name, source_port) = (&rig.name, rig.source_port);
    let words = format!(
        "-Xmx2g -Duser.timezone=UTC -Dfile.encoding=UTF-8 -Djava.io.tmpdir={work}
         -cp {work}:{jars}/*:{}/lib/tools.jar org.apache.sqoop.Sqoop import
         -Dmapreduce.local.map.tasks.maximum=2 -Dhadoop.tmp.dir={work}/tmp
         -Dmapreduce.jobtracker.staging.root.dir={work}/staging
         --connect jdbc:mysql://127.0.0.1:{source_port}/{name} --username {name} --password {PASSWORD}
         --bindir {work} --outdir {work}/src --table {table}
         --hbase-table {name}:{to} --column-family cf",
        java.display()
    );
    let arguments: Vec<_> = words.split_whitespace().chain(flags.iter().copied()).collect();
    rig.spawn_program(&java.join("bin/java"), &arguments, &[("HADOOP_MAPRED_HOME", &jars)])
}
