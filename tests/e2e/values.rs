//! Random tables of random values: copy, log and the server's own SELECT must agree.

use fastrand::Rng;

use crate::rig;

const TABLES: usize = 6;
const COLUMNS: usize = 25;
const ROWS: usize = 120;

type Maker = Box<dyn Fn(&mut Rng) -> String>;

fn digits(random: &mut Rng, most: usize) -> String {
    (0..random.usize(0..=most))
        .map(|_| if random.bool() { '0' } else { random.digit(10) })
        .collect()
}

fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    format!("X'{}'", bytes.into_iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn text(random: &mut Rng, most: usize) -> String {
    let character = |random: &mut Rng| {
        if random.bool() { random.char('\0'..'\u{80}') } else { random.char(..) }
    };
    let text: String = (0..random.usize(0..=most)).map(|_| character(random)).collect();
    format!("CONVERT({} USING utf8mb4)", hex(text.bytes()))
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

fn json(random: &mut Rng, depth: u32) -> String {
    let mut several = |each: &dyn Fn(&mut Rng) -> String| {
        (0..random.usize(0..5)).map(|_| each(random)).collect::<Vec<_>>().join(", ")
    };
    match depth {
        2 => format!(
            "JSON_ARRAY({})",
            several(&|r| {
                let depth = r.u32(0..2);
                json(r, depth)
            })
        ),
        1 => format!("JSON_OBJECT({})", several(&|r| format!("{}, {}", text(r, 4), json(r, 0)))),
        _ => match random.u8(0..6) {
            0 => (random.i64(..) >> random.u32(0..64)).to_string(),
            1 => text(random, 200),
            2 => format!("-0{}.{}0", digits(random, 20), digits(random, 20)),
            3 => format!("TIMESTAMP {}", moment(random, 1000..9999)),
            _ => double(random),
        },
    }
}

/// A column's type, and how to make a value of it. The server clamps what is out of range.
fn random_column(random: &mut Rng) -> (String, Maker) {
    let (fraction, size) = (random.u8(0..=6), random.usize(1..=255));
    let bytes = move |r: &mut Rng| {
        hex((0..r.usize(0..=size)).map(|_| r.u8(..) & r.u8(..)).collect::<Vec<_>>())
    };
    let mut pick = |names: &[&'static str]| names[random.usize(..names.len())];
    let (integer, sign) = (pick(&["TINY", "SMALL", "MEDIUM", "", "BIG"]), pick(&["", "UNSIGNED"]));
    let string = pick(&["CHAR", "VARCHAR", "TEXT"]);
    let (binary, float) = (pick(&["BINARY", "VARBINARY", "BLOB"]), pick(&["FLOAT", "DOUBLE"]));
    let labels =
        |count: usize| (0..count).map(|n| format!("'é{n}'")).collect::<Vec<_>>().join(", ");
    match random.u8(0..15) {
        0 => (
            format!("{integer}INT {sign}"),
            Box::new(|r| (r.i128(..) >> r.u32(63..128)).to_string()),
        ),
        1 => {
            let precision = random.usize(1..=65);
            let scale = random.usize(0..=precision.min(30));
            let value = move |r: &mut Rng| {
                format!(
                    "'{}0{}.{}'",
                    ["", "-"][r.usize(..2)],
                    digits(r, precision - scale),
                    digits(r, scale)
                )
            };
            (format!("DECIMAL({precision}, {scale})"), Box::new(value))
        }
        2 => (float.into(), Box::new(double)),
        3 => (format!("{string}({size}) CHARSET utf8mb4"), Box::new(move |r| text(r, size))),
        4 => (format!("{string}({size}) CHARSET latin1"), Box::new(bytes)),
        5 => (format!("{binary}({size})"), Box::new(bytes)),
        6 => ("DATE".into(), Box::new(|r| moment(r, 1..9999))),
        7 => (format!("DATETIME({fraction})"), Box::new(|r| moment(r, 1..9999))),
        8 => (format!("TIMESTAMP({fraction}) NULL"), Box::new(|r| moment(r, 1970..2038))),
        9 => (
            format!("TIME({fraction})"),
            Box::new(|r| format!("'{}{}'", ["", "-"][r.usize(..2)], clock(r, 837))),
        ),
        10 => (
            format!("ENUM({})", labels(size * 2)),
            Box::new(move |r| r.usize(0..=size * 2).to_string()),
        ),
        11 => (
            format!("SET({})", labels(size % 63 + 1)),
            Box::new(move |r| (r.u64(..) >> (63 - size % 63)).to_string()),
        ),
        12 => (
            format!("BIT({})", size % 64 + 1),
            Box::new(move |r| (r.u64(..) >> (63 - size % 64)).to_string()),
        ),
        13 => ("YEAR".into(), Box::new(|r| r.u32(1900..2156).to_string())),
        _ => ("JSON".into(), Box::new(|r| json(r, 2))),
    }
}

#[test]
fn copy_log_and_select_agree() {
    let seed = std::env::var("ROWFERRY_SEED").map_or(1, |seed| seed.parse().unwrap());
    println!("ROWFERRY_SEED={seed}");
    let (rig, mut random) = (rig("random_values"), Rng::with_seed(seed));
    let mut source = rig.source();
    source.run("SET sql_mode = '', time_zone = '+00:00'");
    for table in 0..TABLES {
        let columns: Vec<_> = (0..COLUMNS).map(|_| random_column(&mut random)).collect();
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
