//! What PostgreSQL's values should be in the target, worked out by its own functions.

use super::cassandra::{Expectation, Form};
use super::hbase::{Kind, Printed};
use crate::client::Client;

pub(super) const SETTINGS: &str = "RESET ROLE; SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; \
    SET extra_float_digits = 3; SET bytea_output = hex; SET search_path = pg_catalog";

/// Each table's or view's name, its name in SQL, and whether it is a view.
pub(super) const RELATIONS: &str = "SELECT relname, \
    CASE relkind WHEN 'r' THEN 'ONLY ' ELSE '' END || oid::regclass, (relkind = 'v')::int FROM pg_class \
    WHERE relkind IN ('r', 'p', 'v') AND NOT relispartition \
    AND relnamespace::regnamespace::text NOT IN ('pg_catalog', 'information_schema')";

/// Each column's name, its name in SQL, its type and modifier, and whether it is a list of those.
fn describe(source: &mut Client, relation: &str) -> Vec<[String; 5]> {
    // Steps through domains, and once through an array, to the type of a single value.
    source.rows(&format!(
        "WITH RECURSIVE steps (attnum, attname, type, typmod, is_list, depth) AS (
           SELECT attnum, attname, atttypid, atttypmod, false, 0 FROM pg_attribute
           WHERE attrelid = $${}$$::regclass AND attnum > 0 AND NOT attisdropped
           UNION ALL
           SELECT attnum, attname, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
             greatest(typmod, typtypmod), is_list OR typtype <> 'd', depth + 1
           FROM steps JOIN pg_type ON oid = type WHERE typtype = 'd' OR typname LIKE '\\_%' AND NOT is_list)
         SELECT DISTINCT ON (attnum) attname, quote_ident(attname), typname, typmod, is_list
         FROM steps JOIN pg_type ON oid = type ORDER BY attnum, depth DESC",
        relation.trim_start_matches("ONLY ")
    ))
}

/// The columns of the primary key, or else of a unique one.
pub(super) fn key(source: &mut Client, table: &str) -> Vec<[String; 1]> {
    source.rows(&format!(
        "SELECT attname FROM (SELECT i.* FROM pg_index i JOIN pg_class c ON c.oid = indrelid
           WHERE relname = $${table}$$ AND indisunique ORDER BY indisprimary DESC, c.oid, indexrelid LIMIT 1) AS chosen,
         unnest(indkey) WITH ORDINALITY AS part (number, place), pg_attribute
         WHERE attrelid = indrelid AND attnum = number AND place <= indnkeyatts ORDER BY place"
    ))
}

pub(super) fn printed(source: &mut Client, relation: &str) -> Vec<Printed> {
    let print = |[column, c, type_name, _, is_list]: [String; 5]| {
        let own_text = format!("CASE num_nulls({c}) WHEN 0 THEN format('%s', {c}) END");
        // The year before 1 is 0.
        let year = format!("(extract(year FROM {c}) + ({c} < '0001-01-01')::int)");
        let day = format!("to_char({year}, 'FM9990000') || substring({own_text} FROM '-..-..')");
        let finite =
            |sql: String| format!("CASE WHEN isfinite({c}) THEN {sql} ELSE {own_text} END");
        let (sql, kind) = match type_name.as_str() {
            _ if is_list == "t" => (own_text, Kind::Text),
            "bool" => (format!("{c}::bool::text"), Kind::Other),
            "float4" => (format!("{c}::float8"), Kind::Float),
            "float8" => (c, Kind::Double),
            "bytea" => (format!("encode({c}, 'hex')"), Kind::Hex),
            "date" => (finite(day), Kind::Other),
            "timestamp" | "timestamptz" => {
                let clock = format!("regexp_replace({c}::time::text, '(:..)$', '\\1.0')");
                (finite(format!("{day} || ' ' || {clock}")), Kind::Other)
            }
            "int2" | "int4" | "int8" | "numeric" | "time" | "uuid" => (own_text, Kind::Other),
            _ => (own_text, Kind::Text),
        };
        Printed { column, sql, kind }
    };
    describe(source, relation).into_iter().map(print).collect()
}

pub(super) fn expectations(source: &mut Client, relation: &str) -> Vec<Expectation> {
    let mut columns = Vec::new();
    for [column, quoted, type_name, modifier, is_list] in describe(source, relation) {
        let is_list = is_list == "t";
        let c = if is_list { "element" } else { &quoted };
        let finite = |sql: String, low: i64, high: i64| {
            format!(
                "CASE WHEN isfinite({c}) THEN {sql} WHEN {c} > '2000-01-01' THEN {high} WHEN {c} < '2000-01-01' THEN {low} END"
            )
        };
        let micros = format!(
            "(({c}::date - '1970-01-01') * 86400000000::numeric + extract(epoch FROM {c}::time) * 1000000)"
        );
        let sql = match type_name.as_str() {
            "bool" => format!("{c}::bool::int"),
            "float4" | "float8" => format!("{c}::float8"),
            "bytea" => format!("upper(encode({c}, 'hex'))"),
            "date" => finite(format!("{c} - '1970-01-01'::date"), i32::MIN.into(), i32::MAX.into()),
            "timestamp" | "timestamptz" => {
                finite(format!("floor({micros} * 0.001)::int8"), i64::MIN, i64::MAX)
            }
            "time" => format!("(extract(epoch FROM {c}) * 1000000)::int8"),
            _ => format!("CASE num_nulls({c}) WHEN 0 THEN format('%s', {c}) END"),
        };
        let mut expect = |column: String, sql: String| {
            let sql = match is_list {
                true => format!(
                    "CASE WHEN {quoted} IS NOT NULL THEN to_json(ARRAY(SELECT ({sql})::text \
                     FROM (SELECT ({quoted})[at] AS element FROM generate_subscripts({quoted}, 1) AS at ORDER BY at) AS elements)) END"
                ),
                false => sql,
            };
            columns.push(Expectation {
                column,
                sql,
                form: Form { is_float: type_name.starts_with("float"), is_list },
            });
        };
        if type_name.starts_with("timestamp") && !["0", "1", "2", "3"].contains(&modifier.as_str())
        {
            expect(
                format!("{column}_us"),
                finite(format!("extract(microseconds FROM {c})::int % 1000"), 0, 0),
            );
        }
        expect(column, sql);
    }
    columns
}
