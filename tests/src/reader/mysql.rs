//! What MySQL's and MariaDB's values should be in the target, worked out by their own functions.

use super::cassandra::{Expectation, Form};
use super::hbase::{Kind, Printed};
use crate::client::Client;

pub(super) const SETTINGS: &str =
    "SET time_zone = '+00:00', sql_mode = '', sql_select_limit = 1000000000";

/// Each table's or view's name, its name in SQL, and whether it is a view.
pub(super) const RELATIONS: &str = "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`'), table_type = 'VIEW' \
    FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'SEQUENCE'";

/// Each column's name, type, whole type, and whether it has more than milliseconds.
fn describe(source: &mut Client, relation: &str) -> Vec<[String; 4]> {
    source.rows(&format!(
            "SELECT column_name, data_type, column_type, datetime_precision > 3 FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND BINARY table_name = '{}' ORDER BY ordinal_position",
            relation[1..relation.len() - 1].replace("``", "`").replace('\'', "''")
        ))
}

fn is_binary(data_type: &str) -> bool {
    ["vector", "geom", "point", "linestring", "polygon", "binary", "blob"]
        .iter()
        .any(|word| data_type.contains(word))
}

/// The columns of the primary key, or else of a unique one.
pub(super) fn key(source: &mut Client, table: &str) -> Vec<[String; 1]> {
    let indexes = format!(
        "FROM information_schema.statistics WHERE table_schema = DATABASE() AND BINARY table_name = '{table}' AND non_unique = 0"
    );
    source.rows(&format!(
        "SELECT column_name {indexes} AND index_name = (SELECT index_name {indexes} GROUP BY index_name \
         HAVING MAX(nullable) = '' ORDER BY index_name <> 'PRIMARY' LIMIT 1) ORDER BY seq_in_index"
    ))
}

pub(super) fn printed(source: &mut Client, relation: &str) -> Vec<Printed> {
    let print = |[column, data_type, declared, _]: [String; 4]| {
        let c = format!("`{}`", column.replace('`', "``"));
        let trimmed = format!(
            "IF(LOCATE('.', {c}), TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM {c})), CONCAT({c}))"
        );
        let unless_zero = |sql: String| format!("IF(LEFT({c}, 10) = '0000-00-00', NULL, {sql})");
        let (sql, kind) = match data_type.as_str() {
            _ if declared == "tinyint(1)" || declared == "bit(1)" => (
                format!("CASE {c} + 0 WHEN 0 THEN 'false' WHEN 1 THEN 'true' ELSE {c} + 0 END"),
                Kind::Other,
            ),
            "float" => (format!("CAST({c} AS DOUBLE)"), Kind::Float),
            "double" => (format!("CAST({c} AS DOUBLE)"), Kind::Double),
            "decimal" => (format!("REGEXP_REPLACE({c}, '^0+(?=[0-9])', '')"), Kind::Other),
            "bit" | "year" => (format!("CAST({c} AS UNSIGNED)"), Kind::Other),
            "date" => (unless_zero(format!("CONCAT({c})")), Kind::Other),
            "datetime" | "timestamp" => (
                unless_zero(format!("CONCAT({trimmed}, IF(MICROSECOND({c}), '', '.0'))")),
                Kind::Other,
            ),
            "time" => (trimmed, Kind::Other),
            other if is_binary(other) => (format!("HEX({c})"), Kind::Hex),
            other if other.ends_with("int") => (format!("{c} + 0"), Kind::Other),
            "uuid" => (format!("CONCAT({c})"), Kind::Other),
            _ => (format!("CONVERT({c} USING utf8mb4)"), Kind::Text),
        };
        Printed { column, sql, kind }
    };
    describe(source, relation).into_iter().map(print).collect()
}

pub(super) fn expectations(source: &mut Client, relation: &str) -> Vec<Expectation> {
    let mut columns = Vec::new();
    for [column, data_type, _, has_micros] in describe(source, relation) {
        let c = format!("`{}`", column.replace('`', "``"));
        let sql = match data_type.as_str() {
            "float" | "double" => format!("CAST({c} AS DOUBLE)"),
            "decimal" => format!("REGEXP_REPLACE({c}, '^0+(?=[0-9])', '')"),
            "bit" | "year" => format!("CAST({c} AS UNSIGNED)"),
            "date" => format!("DATEDIFF({c}, '1970-01-01')"),
            "datetime" | "timestamp" => format!(
                "TIMESTAMPDIFF(SECOND, '1970-01-01', LEFT({c}, 19)) * 1000 + MICROSECOND({c}) DIV 1000"
            ),
            "time" => format!(
                "IF(LEFT({c}, 1) = '-', -1, 1) * (HOUR({c}) * 3600000000 + MINUTE({c}) * 60000000 \
                     + SECOND({c}) * 1000000 + MICROSECOND({c}))"
            ),
            other if is_binary(other) => format!("HEX({c})"),
            other if other.ends_with("int") => format!("{c} + 0"),
            _ => format!("CONVERT({c} USING utf8mb4)"),
        };
        if data_type != "time" && has_micros == "1" {
            let sql = format!("IF(({sql}) IS NULL, NULL, MICROSECOND({c}) % 1000)");
            columns.push(Expectation {
                column: format!("{column}_us"),
                sql,
                form: Form::default(),
            });
        }
        columns.push(Expectation {
            column,
            sql,
            form: Form { is_float: matches!(&*data_type, "float" | "double"), is_list: false },
        });
    }
    columns
}
