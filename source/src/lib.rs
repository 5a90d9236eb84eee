//! The databases that rowferry reads. Adapters classify errors and never retry.

pub mod mysql;
