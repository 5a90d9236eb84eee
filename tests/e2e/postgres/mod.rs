//! What only PostgreSQL has.

mod copy;
mod publication;
mod settings;
mod slot;
mod toast;

use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::Postgres;
use rowferry_tests::rig::Rig;

fn rig(name: &str) -> Rig {
    crate::rig_on(name, Postgres)
}

/// On a server of its own.
fn rig_with(name: &str, flags: &[&str]) -> (Database, Rig) {
    let source = Database::start(Postgres, flags);
    let rig = crate::rig_from(name, &source);
    (source, rig)
}
