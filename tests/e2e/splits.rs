//! Each scanner on its own: every kind of key is cut into even splits that hold each row once,
//! and each is read through the index.

use rowferry_config::Endpoint;
use rowferry_model::Value;
use rowferry_model::scan::{Isolation, Relation, Scan, Scanner, Split};
use rowferry_model::schema::KeyPart;

use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::rig::Rig;
use rowferry_tests::{block_on, eventually};

use crate::{numbered_table, rig, rig_on};

const ROWS: u64 = 3000;
const SPLIT_ROWS: u64 = 37;

/// A key's columns, its definition, and how to make its values of a number `n`.
type Key = (&'static str, &'static str, &'static str);

const BINLOG_KEYS: &[Key] = &[
    ("k BIGINT UNSIGNED", "k", "IF(n % 500 < 100, 18446744073709551615 - n, n)"),
    ("k BIGINT", "k DESC", "IF(n % 2, -9223372036854775807 + n, n * n)"),
    (
        "k VARCHAR(30) COLLATE utf8mb4_general_ci",
        "k",
        "CONCAT(ELT(1 + n % 6, 'ant', 'Bee', 'élk', 'Doe', 'it''s', '\\\\%'), n)",
    ),
    (
        "k CHAR(9) COLLATE latin1_german2_ci",
        "k",
        "CONCAT(CONVERT(CHAR(128 + n % 128) USING latin1), n)",
    ),
    ("k VARCHAR(9) COLLATE utf8mb4_bin", "k", "CONCAT(n DIV 3, ELT(1 + n % 3, '', '\\t', '!'))"),
    ("k VARBINARY(9)", "k", "CONCAT(UNHEX(HEX(n DIV 3 + 4096)), REPEAT(0x00, n % 3))"),
    ("k BINARY(4)", "k", "UNHEX(HEX(n * 4096 + 268435456))"),
    ("k DECIMAL(40, 20)", "k", "12345678901234567890 + (n - 1500) * 0.00000000000000000001"),
    ("k FLOAT", "k", "(n - 1500) / 7e0"),
    ("k FLOAT(7, 2)", "k", "(n - 1500) / 100"),
    ("k DOUBLE", "k", "1 + n * 2.220446049250313e-16"),
    ("k BIT(64)", "k", "n << 40 | n % 2 << 63"),
    ("k DATETIME(6)", "k", "TIMESTAMP '2020-01-01 00:00:00' + INTERVAL n MICROSECOND"),
    ("k TIMESTAMP(3)", "k", "FROM_UNIXTIME(1 + n * 700000.001)"),
    ("k TIME(2)", "k", "SEC_TO_TIME((n - 1500) * 1999.25)"),
    (
        "d DATE, k INT",
        "d, k",
        "ELT(1 + n % 4, '0000-00-00', '2019-00-07', '2019-02-31', '2020-01-01'), n",
    ),
    (
        "k DATETIME(1)",
        "k",
        "CONCAT(LPAD(n DIV 12, 4, 0), '-', LPAD(n % 12 + 1, 2, 0), '-30 12:00:00.5')",
    ),
    ("k DATE", "k", "CONCAT(LPAD(n DIV 13, 4, 0), '-', LPAD(n % 13, 2, 0), '-01')"),
    ("y YEAR, k INT", "y, k", "ELT(1 + n % 3, 0, 1901, 2155) + 0, n"),
    ("tenant INT, k INT", "tenant, k", "IF(n % 100, 7, n), n"),
    ("a INT, b INT, c INT", "a, b DESC, c", "n % 3, n % 50, n"),
    ("g INT, e ENUM('z', 'm', 'a')", "g, e", "n DIV 4, n % 4"),
    ("e ENUM('3', '1', '2'), k INT", "e, k", "n % 4, n"),
];

const MYSQL_KEYS: &[Key] = &[(
    "k VARCHAR(30) COLLATE utf8mb4_0900_as_cs",
    "k",
    "CONCAT(ELT(1 + n % 4, 'a', 'A', '😀', 'ß'), n DIV 8, IF(n % 8 < 4, '', ' '))",
)];

const MARIADB_KEYS: &[Key] = &[
    ("k UUID", "k", "CONCAT(LEFT(SHA2(n, 256), 12), '1234a', RIGHT(SHA2(n, 256), 15))"),
    ("k INET6", "k", "CONCAT(HEX(n % 7), '::', HEX(n))"),
    ("k INET4", "k", "INET_NTOA(n * 1234567)"),
    ("k VARCHAR(9) COLLATE utf8mb4_uca1400_ai_ci", "k", "CONCAT(ELT(1 + n % 3, 'É', 'f', 'D'), n)"),
];

const POSTGRES_KEYS: &[Key] = &[
    ("k int8", "k", "CASE WHEN n % 500 < 100 THEN 9223372036854775807 - n ELSE -n END"),
    (
        "k text COLLATE spoken",
        "k",
        "(ARRAY['ant', 'Bee', 'élk', 'Doe', 'it''s', E'\\\\%\\t'])[1 + n % 6] || n",
    ),
    ("k citext", "k", "(ARRAY['ant', 'Bee', 'cow', 'Doe'])[1 + n % 4] || n"),
    ("k char(9)", "k", "n || (ARRAY['', ' !', 'é'])[1 + n % 3]"),
    ("k varchar(9)", "k", "n / 3 || repeat(' ', n::int % 3)"),
    ("k bytea", "k", "int8send(n / 3) || substr('\\x0000'::bytea, 1, n::int % 3)"),
    ("k uuid", "k", "md5(n::text)::uuid"),
    (
        "k numeric",
        "k",
        "CASE n WHEN 36 THEN 'NaN' ELSE 12345678901234567890 + (n - 1500) * 1e-20 END",
    ),
    ("k float4", "k", "(n - 1500) / 7.0"),
    ("k float8", "k", "1 + n * 2.220446049250313e-16::float8"),
    ("k bit(20)", "k", "(n * 77)::int::bit(20)"),
    (
        "k timestamptz",
        "k",
        "CASE n WHEN 0 THEN '-infinity' ELSE '0002-01-01'::timestamptz - n * '1 day 1 us'::interval END",
    ),
    ("k inet", "k", "'9.255.250.0'::inet + n"),
    ("k interval", "k", "(n - 1500) * '1 day 1 us'::interval"),
    ("k int8[]", "k", "ARRAY[n % 7, n]"),
    ("k pair", "k", "(n % 7, 'a \"' || n)::pair"),
    ("k int8range", "k", "int8range(n % 7, n + 7)"),
    ("tenant int, k int", "tenant, k", "CASE n % 100 WHEN 0 THEN n ELSE 7 END, n"),
    ("a int, b text, c int", "a, b, c", "n % 3, n % 50, n"),
    ("g int, e letter", "g, e", "n / 3, (ARRAY['z', 'm', 'a'])[1 + n % 3]::letter"),
    ("e chosen, k int", "e, k", "(ARRAY['z', 'm', 'a'])[1 + n % 3]::letter, n"),
    ("g int, k citext", "g, k", "n / 10, (ARRAY['a', 'B', 'c'])[1 + n % 3] || n"),
];

/// No index serves these as a range. They must only be right.
const UNINDEXED_KEYS: &[Key] = &[
    ("s SET('b', 'a', 'c'), k INT", "s, k", "n % 8, n"),
    ("k TEXT", "k(5)", "CONCAT(n, ' and a tail')"),
];

fn open(rig: &Rig, isolation: Isolation) -> (Vec<Scan>, Box<dyn Scanner>) {
    block_on(async {
        let endpoint = Endpoint::source(&rig.source_url()).unwrap();
        let (source, _) = rowferry_source::connect(&endpoint, &rig.name, None).await.unwrap();
        let scans = source.tables().await.unwrap().iter().map(Scan::from).collect();
        (scans, source.scanners(2, isolation).await.unwrap().pop().unwrap())
    })
}

/// The first column of each row.
fn read(scanner: &mut dyn Scanner, scan: &Scan, split: &Split) -> Vec<i64> {
    block_on(async {
        let (mut cursor, mut numbers) = (scanner.read(scan, split).await.unwrap(), Vec::new());
        while let Some(rows) = cursor.next(500).await.unwrap() {
            numbers.extend((0..rows.len()).map(|row| match rows.get(row, 0) {
                Value::Int(number) => number,
                other => panic!("{other:?} is no row number"),
            }));
        }
        numbers
    })
}

fn read_in_ranges(scanner: &mut dyn Scanner, scan: &Scan, rows: u64) -> Vec<Vec<i64>> {
    let (mut splits, mut after) = (Vec::new(), None);
    while splits.len() <= ROWS as usize {
        let through = block_on(scanner.bound_after(scan, after.as_ref(), rows)).unwrap();
        splits.push(read(scanner, scan, &Split::Range { after, through: through.clone() }));
        if through.is_none() {
            break;
        }
        after = through;
    }
    splits
}

fn rows_fetched(rig: &Rig, table: &str) -> u64 {
    let name = &rig.name;
    rig.source().value(&match rig.dialect {
        Mysql => format!(
            "SELECT count_fetch FROM performance_schema.table_io_waits_summary_by_table \
             WHERE object_schema = '{name}' AND object_name = '{table}'"
        ),
        Mariadb => format!(
            "SELECT rows_read FROM information_schema.table_statistics WHERE table_schema = '{name}' AND table_name = '{table}'"
        ),
        Postgres => format!(
            "SELECT seq_tup_read + idx_tup_read FROM pg_stat_user_tables JOIN pg_stat_user_indexes AS i USING (relid) WHERE i.relname = '{table}'"
        ),
    })
}

fn sorted(splits: &[Vec<i64>]) -> Vec<i64> {
    let mut all = splits.concat();
    all.sort_unstable();
    all
}

fn any_key_gives_even_splits_that_hold_each_row_once(dialect: Dialect) {
    let rig = rig_on("split_keys", dialect);
    let mut source = rig.source();
    source.run(dialect.pick(
        "SET sql_mode = 'ALLOW_INVALID_DATES'",
        "CREATE EXTENSION citext; CREATE TYPE letter AS ENUM ('z', 'm', 'a');
         CREATE DOMAIN chosen AS letter; CREATE TYPE pair AS (a int, b text);
         DO $$ BEGIN CREATE COLLATION spoken FROM \"en-x-icu\";
         EXCEPTION WHEN undefined_object THEN CREATE COLLATION spoken (locale = 'C.UTF-8'); END $$",
    ));
    let indexed = [[BINLOG_KEYS, MYSQL_KEYS], [BINLOG_KEYS, MARIADB_KEYS], [POSTGRES_KEYS, &[]]]
        [dialect as usize]
        .concat();
    let keys: Vec<_> = indexed.iter().chain(dialect.pick(UNINDEXED_KEYS, &[])).collect();
    if dialect == Mariadb {
        source.run("SET GLOBAL userstat = ON");
    }
    for (at, (columns, key, values)) in keys.iter().enumerate() {
        source.run(&format!("CREATE TABLE t{at:02} (number INT, {columns}, PRIMARY KEY ({key}))"));
        source.fill(&format!("t{at:02}"), 0..ROWS, &format!("n, {values}"));
    }
    if dialect == Postgres {
        // With rights to single columns only, its tables are cut by key too.
        rig.admin(&format!(
            "REVOKE {0}_app FROM {0}; DO $$ DECLARE c record; BEGIN
           FOR c IN SELECT * FROM information_schema.columns WHERE table_schema = 'public' LOOP
             EXECUTE format('GRANT SELECT (%I) ON %I TO {0}', c.column_name, c.table_name);
           END LOOP; END $$",
            rig.name
        ));
    }
    let (scans, mut scanner) = open(&rig, Isolation::PerSplit);
    let all_splits: Vec<_> =
        scans.iter().map(|scan| read_in_ranges(&mut *scanner, scan, SPLIT_ROWS)).collect();
    // PostgreSQL may report what a connection read only as it ends.
    drop(scanner);
    let mut faults = Vec::new();
    for (at, (splits, key)) in all_splits.into_iter().zip(keys).enumerate() {
        let count = || rows_fetched(&rig, &format!("t{at:02}"));
        let fetched =
            eventually("the server's statistics", || Some(count()).filter(|&rows| rows >= ROWS));
        let is_even = splits[..splits.len() - 1].iter().all(|split| split.len() == splits[0].len());
        if !sorted(&splits).into_iter().eq(0..ROWS as i64) || !is_even || splits.len() < 30 {
            faults.push(format!("{key:?}: {:?}", splits.iter().map(Vec::len).collect::<Vec<_>>()));
        } else if at < indexed.len() && fetched > 4 * ROWS {
            faults.push(format!("{key:?}: the server fetched {fetched} rows"));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

fn skewed_and_sparse_keys_give_balanced_splits(dialect: Dialect) {
    let rig = rig_on("balanced", dialect);
    let mut source = rig.source();
    let highest = dialect.pick(u64::MAX, i64::MAX as u64);
    source.run(&format!(
        "CREATE TABLE ids (number INT, k {} PRIMARY KEY); INSERT INTO ids VALUES (0, {highest});
         CREATE TABLE tenants (number INT, tenant INT, PRIMARY KEY (tenant, number)){}",
        dialect.pick("BIGINT UNSIGNED", "int8"),
        dialect.pick("", " PARTITION BY LIST (tenant); CREATE TABLE large PARTITION OF tenants FOR VALUES IN (7); CREATE TABLE rest PARTITION OF tenants DEFAULT"),
    ));
    source.fill("ids", 1..100_000, "n, CASE WHEN n < 60000 THEN n ELSE n * 1000 END");
    source.fill("tenants", 0..100_000, "n, CASE n % 100 WHEN 0 THEN n ELSE 7 END");
    let (scans, mut scanner) = open(&rig, Isolation::PerSplit);
    for scan in scans {
        let splits = read_in_ranges(&mut *scanner, &scan, 5000);
        let sizes: Vec<_> = splits.iter().map(Vec::len).collect();
        assert!(sorted(&splits).into_iter().eq(0..100_000), "{}", scan.relation);
        assert!(
            sizes.len() < 25 && sizes.iter().all(|&size| size <= 7500),
            "{}: {sizes:?}",
            scan.relation
        );
    }
}

fn a_scan_takes_a_query_a_nullable_split_column_and_a_snapshot(dialect: Dialect) {
    let rig = rig_on("split_query", dialect);
    numbered_table(&rig, "t", 300);
    let (mut scans, mut scanner) = open(&rig, Isolation::SharedSnapshot);
    rig.sql("DELETE FROM t");
    let mut scan = scans.remove(0);
    scan.relation = Relation::Query(format!(
        "SELECT * FROM {}t WHERE id < 200 -- a comment",
        dialect.pick("", "public.")
    ));
    let column = scan.columns[1].clone();
    scan.split_key = vec![KeyPart { column, descending: false, indexed_whole: false }];
    let mut splits = read_in_ranges(&mut *scanner, &scan, SPLIT_ROWS);
    splits.push(read(&mut *scanner, &scan, &Split::Nulls));
    assert_eq!(splits.iter().map(Vec::len).collect::<Vec<_>>(), [67, 66, 0, 67]);
    assert!(sorted(&splits).into_iter().eq(0..200));
}

#[test]
fn many_small_tables_and_a_large_one_are_all_copied() {
    let rig = rig("many_tables");
    (0..25).for_each(|at| numbered_table(&rig, &format!("small{at}"), 1 + at));
    numbered_table(&rig, "large", 50_000);
    rig.configure("[snapshot]\nworkers = 8");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 50_325);
}

fn rows_that_grow_large_are_still_read_in_short_queries(dialect: Dialect) {
    let rig = rig_on("skewed_sizes", dialect);
    rig.sql(&format!(
        "CREATE TABLE t (id INT PRIMARY KEY, body {})",
        dialect.pick("MEDIUMTEXT", "text")
    ));
    rig.source().fill("t", 0..5300, "n, REPEAT('x', CASE WHEN n < 5000 THEN 1 ELSE 500000 END)");
    rig.configure("[snapshot]\nworkers = 1");
    rig.catch_up().expect(0, &["copied 5300 rows"]);
    let reads: u64 = rig.source().value(match dialect {
        Mysql => "SELECT count_star FROM performance_schema.events_statements_summary_by_user_by_event_name \
            WHERE user = 'skewed_sizes' AND event_name = 'statement/sql/kill'",
        Mariadb => "SELECT variable_value FROM information_schema.global_status WHERE variable_name = 'COM_KILL'",
        Postgres => "SELECT sessions FROM pg_stat_database WHERE datname = current_database()",
    });
    assert!(reads >= 30, "150 MB were cut short only {reads} times");
    assert_eq!(rig.reader().assert_all_equal(), 5300);
}

on_sources! {
    all: [
        skewed_and_sparse_keys_give_balanced_splits
        any_key_gives_even_splits_that_hold_each_row_once
        a_scan_takes_a_query_a_nullable_split_column_and_a_snapshot
        rows_that_grow_large_are_still_read_in_short_queries
    ]
}
