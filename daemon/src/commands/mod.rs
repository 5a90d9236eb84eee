//! One file for each command.

mod check;
mod run;
mod status;
mod wait;

pub(crate) use check::check;
pub(crate) use run::run;
pub(crate) use status::status;
pub(crate) use wait::wait;
