//! Puts the source in order between timed runs.

use rowferry_tests::database::Dialect::Postgres;
use rowferry_tests::rig::Rig;
use rowferry_tests::target::Target;
use rowferry_tests::until;

/// Otherwise the server would flush or vacuum the load in the background, during the timed runs.
pub(crate) fn settle(rig: &Rig<impl Target>, table: &str) {
    if rig.dialect == Postgres {
        rig.admin(&format!("VACUUM ANALYZE {table}"));
        rig.admin("CHECKPOINT");
    } else {
        rig.sql(&format!("FLUSH TABLES {table} FOR EXPORT; UNLOCK TABLES"));
    }
}

/// A copy of the slot lets PostgreSQL send one backlog again.
pub(crate) fn copy_slot(rig: &Rig<impl Target>, from: &str, to: &str) {
    on_postgres(rig, &format!("SELECT pg_copy_logical_replication_slot('{from}', '{to}')"));
}

pub(crate) fn drop_slot(rig: &Rig<impl Target>, slot: &str) {
    on_postgres(rig, &format!("SELECT pg_drop_replication_slot('{slot}')"));
}

pub(crate) fn drop_slots(rig: &Rig<impl Target>) {
    on_postgres(rig, "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
}

/// Tries until the last run's WAL sender has let go of its slot.
fn on_postgres(rig: &Rig<impl Target>, sql: &str) {
    until(sql, || {
        rig.dialect != Postgres || rig.source().try_run(&format!("RESET ROLE; {sql}")).is_ok()
    });
}
