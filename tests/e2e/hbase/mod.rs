//! What is particular to HBase.

mod addresses;
mod kerberos;
mod layout;
mod regions;
mod tables;

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::hbase::Client;

type Rig = rowferry_tests::rig::Rig<Client>;

/// The setting that a family needs, as `create` takes it.
const KEEPS_DELETES: &str = "hbase.hstore.time.to.purge.deletes=86400000";

/// A pipeline from the shared MySQL to the shared HBase.
fn rig(name: &str) -> Rig {
    crate::rig_to(name, &Database::shared(Dialect::Mysql))
}

/// Adds `settings` to the `[target]` section, and `tables` at the end.
fn configure(rig: &Rig, settings: &str, tables: &str) {
    rig.configure_target(&format!("url = '{}'\n{settings}", rig.target_url()), tables);
}
