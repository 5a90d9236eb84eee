//! The stores that rowferry writes. Adapters classify errors and never retry.

pub mod cassandra;
