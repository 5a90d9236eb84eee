//! What MySQL's and MariaDB's values should be in the target, worked out by their own functions.

use super::{Expectation, Form};
use crate::client::Client;

pub(super) const SETTINGS: &str =
    "SET time_zone = '+00:00', sql_mode = '', sql_select_limit = 1000000000";

/// Each table's or view's name, its name in SQL, and whether it is a view.
pub(super) const RELATIONS: &str = "SELECT table_name, CONCAT('`', REPLACE(table_name, '`', '``'), '`'), table_type = 'VIEW' \
    FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'SEQUENCE'";

pub(super) fn expectations(source: &mut Client, relation: &str) -> Vec<Expectation> {
    let described = source.rows(&format!(
            "SELECT column_name, data_type, datetime_precision > 3 FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND BINARY table_name = '{}' ORDER BY ordinal_position",
            relation[1..relation.len() - 1].replace("``", "`").replace('\'', "''")
        ));
    let mut columns = Vec::new();
    for [column, data_type, has_micros] in described {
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
            "vector" => format!("HEX({c})"),
            shape
                if ["geom", "point", "linestring", "polygon"]
                    .iter()
                    .any(|word| shape.contains(word)) =>
            {
                format!("HEX({c})")
            }
            other if other.ends_with("binary") || other.ends_with("blob") => {
                format!("HEX({c})")
            }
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
