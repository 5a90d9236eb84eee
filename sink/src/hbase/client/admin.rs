//! What the master does for us: describing and creating namespaces and tables.

use std::time::{Duration, Instant};

use prost::Message;
use rowferry_model::{Error, ErrorKind, Result};

use super::connection::Service;
use super::errors::{Fault, malformed, outage};
use super::{Client, proto};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// After this the session starts again, which shows why we wait.
const PROCEDURE_TIMEOUT: Duration = Duration::from_secs(300);

impl Client {
    pub(crate) async fn has_namespace(&self) -> Result<bool> {
        // Describing the namespace itself would take the right to administer it.
        let namespace = proto::Named { name: self.settings.namespace.clone() };
        match self.ask_master::<proto::Empty>("ListTableNamesByNamespace", namespace).await {
            Err(fault) if fault.class == "NamespaceNotFoundException" => Ok(false),
            listed => Ok(listed.map(|_| true)?),
        }
    }

    /// Those of `tables` that exist. A listing would not do: it silently leaves out a table that
    /// we may not manage, or whose folder cannot be read just now.
    pub(crate) async fn describe(&self, tables: &[&str]) -> Result<Vec<proto::TableSchema>> {
        if tables.is_empty() {
            return Ok(Vec::new());
        }
        let names = tables.iter().filter_map(|table| self.table_name(table)).collect();
        let found: proto::TableSchemas =
            self.ask_master("GetTableDescriptors", proto::TableNames { names }).await?;
        Ok(found.schemas)
    }

    pub(crate) async fn region_server_count(&self) -> Result<usize> {
        const SERVER_NAMES: i32 = 10;
        let request = proto::ClusterStatusRequest { options: vec![SERVER_NAMES] };
        let reply: proto::ClusterStatusResponse =
            self.ask_master("GetClusterStatus", request).await?;
        Ok(reply.status.ok_or_else(malformed)?.servers.len())
    }

    pub(crate) async fn create_namespace(&self) -> Result<()> {
        let namespace = Some(proto::Named { name: self.settings.namespace.clone() });
        match self
            .run_procedure("CreateNamespace", proto::CreateNamespaceRequest { namespace })
            .await
        {
            Err(fault) if fault.class == "NamespaceExistException" => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    pub(crate) async fn create_table(
        &self,
        table: &str,
        family: proto::FamilySchema,
        split_keys: Vec<Vec<u8>>,
    ) -> Result<()> {
        let schema = proto::TableSchema {
            name: self.table_name(table),
            families: vec![family],
            ..Default::default()
        };
        let request = proto::CreateTableRequest { schema: Some(schema), split_keys };
        self.run_procedure("CreateTable", request).await.map_err(|fault| match &*fault.class {
            "TableExistsException" => Error::retry(format!("another client is creating {table}")),
            _ => fault.error,
        })
    }

    /// Replaces the family's settings. Its table stays online.
    pub(crate) async fn modify_family(
        &self,
        table: &str,
        family: proto::FamilySchema,
    ) -> Result<()> {
        let request =
            proto::ModifyColumnRequest { table: self.table_name(table), family: Some(family) };
        Ok(self.run_procedure("ModifyColumn", request).await?)
    }

    fn table_name(&self, table: &str) -> Option<proto::TableName> {
        Some(proto::TableName {
            namespace: self.settings.namespace.clone(),
            qualifier: table.into(),
        })
    }

    async fn run_procedure(&self, method: &str, request: impl Message) -> Result<(), Fault> {
        const RUNNING: i32 = 1;
        let (procedure, started): (proto::Procedure, _) =
            (self.ask_master(method, request).await?, Instant::now());
        while started.elapsed() < PROCEDURE_TIMEOUT {
            let result: proto::ProcedureResult =
                self.ask_master("getProcedureResult", procedure.clone()).await?;
            match result.failure.map(|failure| failure.generic.unwrap_or_default()) {
                Some(thrown) => {
                    return Err(Fault::thrown(&thrown.class_name, &thrown.message, false));
                }
                // One that the master has forgotten is over too. The caller reads what came of it.
                None if result.state != RUNNING => return Ok(()),
                None => tokio::time::sleep(POLL_INTERVAL.max(started.elapsed() / 20)).await,
            }
        }
        Err(outage(format_args!("the master has not finished {method}")).into())
    }

    async fn ask_master<R: Message + Default>(
        &self,
        method: &str,
        request: impl Message,
    ) -> Result<R, Fault> {
        let directory = self.directory().await?;
        let reply = match &directory.master {
            Some(master) => {
                self.call((master, Service::Master), method, || (request, Vec::new())).await
            }
            None => Err(outage("HBase has no active master").into()),
        };
        if reply.as_ref().is_err_and(|fault| fault.error.kind == ErrorKind::Retry) {
            directory.stale.set();
        }
        Ok(reply?.0)
    }
}
