//! Random tables of random values: copy, log and the server's own SELECT must agree.

mod mysql_types;
mod postgres_types;

use fastrand::Rng;
use rowferry_tests::database::Database;
use rowferry_tests::database::Dialect::{self, *};
use rowferry_tests::target::Target;

use crate::{rig, rig_to, seed};

const TABLES: usize = 8;
const COLUMNS: usize = 25;
const ROWS: usize = 120;

type Maker = Box<dyn Fn(&mut Rng) -> String>;

fn digits(random: &mut Rng, most: usize) -> String {
    (0..random.usize(0..=most))
        .map(|_| if random.bool() { '0' } else { random.digit(10) })
        .collect()
}

fn double(random: &mut Rng) -> String {
    let any = f64::from_bits(random.u64(..));
    let plain = f64::from(random.i32(..) >> random.u32(0..32)) * 10_f64.powi(random.i32(-25..20));
    format!("{:e}", if any.is_finite() && random.bool() { any } else { plain })
}

fn clock(random: &mut Rng, most_hours: u32) -> String {
    let (minutes, seconds) = (random.u8(0..60), random.u8(0..60));
    format!(
        "{}:{minutes}:{seconds}.{}0",
        random.u32(0..=most_hours) >> random.u32(0..10),
        digits(random, 5)
    )
}

fn moment(random: &mut Rng, years: std::ops::Range<u32>) -> String {
    format!(
        "'{:04}-{}-{} {}'",
        random.u32(years),
        random.u8(1..=12),
        random.u8(1..=28),
        clock(random, 23)
    )
}

fn characters(random: &mut Rng, lowest: char, most: usize) -> String {
    let character = |random: &mut Rng| {
        if random.bool() { random.char(lowest..'\u{80}') } else { random.char(lowest..) }
    };
    (0..random.usize(0..=most)).map(|_| character(random)).collect()
}

fn copy_log_and_select_agree<T: Target>(dialect: Dialect) {
    let (rig, mut random) =
        (rig_to::<T>("random_values", &Database::shared(dialect)), Rng::with_seed(seed()));
    let mut source = rig.source();
    source.run(dialect.pick("SET sql_mode = '', time_zone = '+00:00'", postgres_types::SETUP));
    // Every kind comes up several times, each time with other details.
    let count = dialect.pick(mysql_types::KINDS, postgres_types::KINDS);
    let mut kinds: Vec<_> = (0..TABLES * COLUMNS).map(|at| at % count).collect();
    random.shuffle(&mut kinds);
    for (table, kinds) in kinds.chunks(COLUMNS).enumerate() {
        let column = |&kind: &usize| match dialect {
            Postgres => postgres_types::column(kind, &mut random),
            _ => mysql_types::column(dialect, kind, &mut random),
        };
        let columns: Vec<_> = kinds.iter().map(column).collect();
        let list: String =
            columns.iter().enumerate().map(|(at, c)| format!(", c{at} {}", c.0)).collect();
        source.run(&format!("CREATE TABLE t{table} (id INT PRIMARY KEY{list})"));
        let row = |id| {
            let value = |(_, make): &(_, Maker)| {
                if random.u8(0..8) == 0 { "NULL".into() } else { make(&mut random) }
            };
            format!("({id}, {})", columns.iter().map(value).collect::<Vec<String>>().join(", "))
        };
        let rows: Vec<_> = (0..ROWS).map(row).collect();
        source.run(&format!("INSERT INTO t{table} VALUES {}", rows.join(", ")));
    }
    let _daemon = rig.spawn("run");
    assert_eq!(rig.assert_converges() as usize, TABLES * ROWS);
    (0..TABLES).for_each(|table| source.run(&format!("UPDATE t{table} SET id = id + {ROWS}")));
    assert_eq!(rig.assert_converges() as usize, TABLES * ROWS);
}

#[test]
fn mysql_partial_json_updates_give_what_select_does() {
    const LEGS: [&str; 8] =
        [".a", ".list", ".\"é \\\\\"x\"", ".zz", "[0]", "[1]", "[last]", "[last - 1]"];
    let (rig, mut random) = (rig("random_json_changes"), Rng::with_seed(seed()));
    let mut source = rig.source();
    source.run("CREATE TABLE t (id INT PRIMARY KEY, a JSON, n INT, b JSON)");
    let inner = "JSON_OBJECT('a', REPEAT('x', 300), 'list', JSON_ARRAY(1, REPEAT('y', 300), 2.5), 'é \"x', 1e0)";
    let document = format!(
        "JSON_OBJECT('a', {inner}, 'list', JSON_ARRAY({inner}, 7, {inner}), 'é \"x', {inner})"
    );
    source.fill("t", 0..600, &format!("n, {document}, n, JSON_ARRAY({document}, {inner})"));
    let _daemon = rig.spawn("run");
    rig.wait();
    source.run("SET binlog_row_value_options = PARTIAL_JSON; BEGIN");
    for id in (0..600).step_by(2).cycle().take(900) {
        let mut changed = |column: &str| {
            (0..random.usize(0..4)).fold(column.to_owned(), |document, _| {
                let path: String =
                    (0..random.usize(1..4)).filter_map(|_| random.choice(LEGS)).collect();
                let depth = random.u32(0..2);
                match random.choice(["SET", "SET", "REPLACE", "REMOVE"]).unwrap() {
                    "REMOVE" => format!("JSON_REMOVE({document}, '${path}')"),
                    verb => format!(
                        "JSON_{verb}({document}, '${path}', {})",
                        mysql_types::json(&mut random, depth)
                    ),
                }
            })
        };
        source.run(&format!(
            "UPDATE t SET a = {}, n = -n, b = {} WHERE id IN ({id}, {id} + 1)",
            changed("a"),
            changed("b")
        ));
    }
    source.run("COMMIT");
    assert_eq!(rig.assert_converges(), 600);
}

#[test]
fn mysql_doubles_in_json_have_the_digits_that_select_prints() {
    let (rig, mut random) = (rig("json_doubles"), Rng::with_seed(seed()));
    rig.sql("CREATE TABLE t (id INT PRIMARY KEY, doc JSON)");
    rig.catch_up();
    // A whole number over a power of two often lies halfway between two shortest forms.
    let mut number = |at: usize| match at % 3 {
        0 => double(&mut random),
        1 => format!("{:e}", 2_f64.powi(random.i32(-1000..1000))),
        _ => format!(
            "{:e}",
            (random.i64(..) >> random.u32(10..60)) as f64 * 2_f64.powi(random.i32(-70..20))
        ),
    };
    let rows: Vec<_> = (0..1000)
        .map(|id| {
            format!("({id}, JSON_ARRAY({}))", Vec::from_iter((0..60).map(&mut number)).join(", "))
        })
        .collect();
    rig.sql(&format!("INSERT INTO t VALUES {}", rows.join(", ")));
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 1000);
}

on_pairs!(copy_log_and_select_agree);
