//! The `orders` table: a BIGINT key and nine columns, about 200 bytes a row. Its rows are made
//! twice, in SQL for the source and in Rust for the write loop, and the reader proves them equal.

use rowferry_tests::database::Dialect;
use scylla::value::{CqlDecimal, CqlTimestamp};

pub(crate) fn create(dialect: Dialect) -> String {
    let (double, moment) = dialect.pick(("DOUBLE", "DATETIME"), ("float8", "timestamp(0)"));
    format!(
        "CREATE TABLE orders (
           id BIGINT PRIMARY KEY, customer_id BIGINT, status VARCHAR(10), total DECIMAL(12, 2), quantity INT,
           weight {double}, placed_at {moment}, email VARCHAR(60), address VARCHAR(80), note VARCHAR(100))"
    )
}

pub(crate) fn sql_row(dialect: Dialect) -> String {
    let seconds = dialect.pick("INTERVAL n SECOND", "n * INTERVAL '1 s'");
    format!(
        "n, n * 7919 % 100000, CASE n % 3 WHEN 0 THEN 'open' WHEN 1 THEN 'held' ELSE 'shipped' END,
         n % 100000 / 100.0, n % 9, n % 1000 / 8.0, TIMESTAMP '2026-01-01 00:00:00' + {seconds},
         CONCAT('customer', n * 7919 % 100000, '@example.com'),
         CONCAT(n % 9999, ' Long Harbour Road, Unit ', n % 97, ', Northern District'),
         CONCAT('order ', n, ': leave it with the front desk, and ring twice if it is shut')"
    )
}

pub(crate) const CQL_COLUMNS: &str = "(id bigint PRIMARY KEY, customer_id bigint, status text,
    total decimal, quantity int, weight double, placed_at timestamp, email text, address text, note text)";

pub(crate) const CQL_INSERT: &str = "(id, customer_id, status, total, quantity, weight, placed_at,
    email, address, note) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";

type Row = (i64, i64, &'static str, CqlDecimal, i32, f64, CqlTimestamp, String, String, String);

pub(crate) fn row(n: i64) -> Row {
    const NEW_YEAR_2026: i64 = 1_767_225_600;
    let (customer, cents) = (n * 7919 % 100_000, (n % 100_000) as i32);
    (
        n,
        customer,
        ["open", "held", "shipped"][n as usize % 3],
        CqlDecimal::from_signed_be_bytes_slice_and_exponent(&cents.to_be_bytes()[1..], 2),
        (n % 9) as i32,
        (n % 1000) as f64 / 8.0,
        CqlTimestamp((NEW_YEAR_2026 + n) * 1000),
        format!("customer{customer}@example.com"),
        format!("{} Long Harbour Road, Unit {}, Northern District", n % 9999, n % 97),
        format!("order {n}: leave it with the front desk, and ring twice if it is shut"),
    )
}
