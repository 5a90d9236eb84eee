//! One file for each command.

mod check;
mod init;
mod manual;
mod parked;
mod pause;
mod recopy;
mod reload;
mod run;
mod status;
mod teardown;
mod verify;
mod wait;

pub(crate) use check::check;
pub(crate) use init::init;
pub(crate) use manual::{completions, man};
pub(crate) use parked::{list_parked, retry_parked};
pub(crate) use pause::set_paused;
pub(crate) use recopy::recopy;
pub(crate) use reload::reload;
pub(crate) use run::{run, run_until};
pub(crate) use status::status;
pub(crate) use teardown::teardown;
pub(crate) use verify::verify;
pub(crate) use wait::wait;
