//! The part of the daemon that the benchmarks share.

pub mod runtime;
