//! Every column type of MySQL and MariaDB, with random values.

use fastrand::Rng;
use rowferry_tests::database::Dialect::{self, *};

use super::{Maker, characters, clock, digits, double, moment};

fn hex(bytes: impl IntoIterator<Item = u8>) -> String {
    format!("X'{}'", bytes.into_iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn text(random: &mut Rng, most: usize) -> String {
    format!("CONVERT({} USING utf8mb4)", hex(characters(random, '\0', most).bytes()))
}

pub(super) fn json(random: &mut Rng, depth: u32) -> String {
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

pub(super) const KINDS: usize = 19;

/// A column's type, and how to make a value of it. The server clamps what is out of range.
pub(super) fn column(dialect: Dialect, kind: usize, random: &mut Rng) -> (String, Maker) {
    let (fraction, size) = (random.u8(0..=6), random.usize(1..=255));
    let bytes = move |r: &mut Rng| {
        hex((0..r.usize(0..=size)).map(|_| r.u8(..) & r.u8(..)).collect::<Vec<_>>())
    };
    let mut pick = |names: &[&'static str]| names[random.usize(..names.len())];
    let (integer, sign) = (pick(&["TINY", "SMALL", "MEDIUM", "", "BIG"]), pick(&["", "UNSIGNED"]));
    let string = pick(&["CHAR", "VARCHAR", "TEXT"]);
    let (binary, float) = (pick(&["BINARY", "VARBINARY", "BLOB"]), pick(&["FLOAT", "DOUBLE"]));
    let wide = pick(&["utf8mb3", "ucs2", "utf16", "utf16le", "utf32"]);
    let packed =
        if dialect == Mariadb && string != "CHAR" { pick(&["", "COMPRESSED"]) } else { "" };
    let labels =
        |count: usize| (0..count).map(|n| format!("'é{n}'")).collect::<Vec<_>>().join(", ");
    match kind {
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
        3 => {
            (format!("{string}({size}) {packed} CHARSET utf8mb4"), Box::new(move |r| text(r, size)))
        }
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
        14 => (
            format!("{string}({}) CHARSET {wide}", size / 4 + 1),
            Box::new(move |r| text(r, size / 4 + 1)),
        ),
        15 => (
            "GEOMETRY".into(),
            Box::new(|r| format!("LINESTRING(POINT({}, 0), POINT(1, {}))", r.i32(..), r.f64())),
        ),
        16 if dialect == Mariadb => (
            "UUID".into(),
            Box::new(|r| {
                format!(
                    "'{:012x}{}{:03x}a{:015x}'",
                    r.u64(..) >> 16,
                    r.u8(1..8),
                    r.u16(..) >> 4,
                    (r.u64(..) << r.u32(0..64)) >> 4
                )
            }),
        ),
        17 if dialect == Mariadb => (
            "INET6".into(),
            Box::new(|r| {
                hex((0..8)
                    .flat_map(|_| [0, 0, 0, 0, 0xffff, r.u16(..)][r.usize(..6)].to_be_bytes())
                    .collect::<Vec<_>>())
            }),
        ),
        18 if dialect == Mariadb => {
            ("INET4".into(), Box::new(|r| hex((r.u32(..) << r.u32(0..32)).to_be_bytes())))
        }
        // MariaDB's JSON is text, and its functions do not always give valid JSON.
        _ if dialect == Mariadb => {
            ("JSON".into(), Box::new(|r| format!("JSON_ARRAY({}, {})", r.i64(..), double(r))))
        }
        _ => ("JSON".into(), Box::new(|r| json(r, 2))),
    }
}
