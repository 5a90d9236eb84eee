//! One file for each command.

mod check;
mod parked;
mod recopy;
mod run;
mod status;
mod verify;
mod wait;

pub(crate) use check::check;
pub(crate) use parked::{list_parked, retry_parked};
pub(crate) use recopy::recopy;
pub(crate) use run::{run, run_until};
pub(crate) use status::status;
pub(crate) use verify::verify;
pub(crate) use wait::wait;
