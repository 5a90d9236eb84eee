//! PostgreSQL's column types with random values: plain, in arrays, and under domains.

use fastrand::Rng;

use super::{Maker, characters, clock, digits, double};

pub(super) const SETUP: &str =
    "CREATE EXTENSION hstore; CREATE EXTENSION citext; CREATE EXTENSION ltree;
    CREATE TYPE mood AS ENUM ('NULL', '', 'a,b', 'q\"\\ é'); CREATE TYPE pair AS (n int, s text);
    CREATE DOMAIN instant AS timestamptz(2); CREATE DOMAIN deadline AS instant;
    CREATE DOMAIN amount AS numeric; CREATE DOMAIN price AS amount; CREATE DOMAIN tags AS text[]";

/// Makes the text that the server reads as a value.
type Text = fn(&mut Rng) -> String;

fn text(random: &mut Rng) -> String {
    match random.u8(0..20) {
        0 => "NULL".into(),
        1 => "\\N\t\\.\n{\"a\",\\}\r".into(),
        // Too long and too varied to stay in the row.
        2 => (0..5000).map(|_| random.alphanumeric()).collect(),
        _ => characters(random, '\u{1}', 40),
    }
}

fn number(random: &mut Rng) -> String {
    format!("{}0{}.{}", ["", "-"][random.usize(..2)], digits(random, 45), digits(random, 45))
}

fn float(random: &mut Rng) -> String {
    match random.u8(0..10) {
        0 => random.choice(["NaN", "Infinity", "-Infinity", "-0"]).unwrap().into(),
        _ => double(random),
    }
}

fn day(random: &mut Rng, last_year: u32, time: &str) -> String {
    let (month, day) = (random.u8(1..=12), random.u8(1..=28));
    match random.u8(0..10) {
        0 => random.choice(["infinity", "-infinity"]).unwrap().into(),
        1 | 2 => format!("{:04}-{month:02}-{day:02}{time} BC", random.u32(1..4713)),
        _ => format!(
            "{:04}-{month:02}-{day:02}{time}",
            1 + (random.u32(0..last_year) >> random.u32(0..16))
        ),
    }
}

fn moment(random: &mut Rng) -> String {
    let time = format!(" {}+{:02}:30", clock(random, 23), random.u8(0..14));
    day(random, 294_000, &time)
}

fn points(random: &mut Rng, count: usize) -> String {
    Vec::from_iter(
        (0..count).map(|at| format!("({},{})", random.f64() + at as f64, random.i16(..))),
    )
    .join(",")
}

fn json(random: &mut Rng) -> String {
    format!(
        "{{\"b\": {},  \"a\":[2e0, 9007199254740995, null]}}",
        serde_json::Value::from(text(random))
    )
}

/// `P` in a name stands for a precision.
const TYPES: [(&str, Text); 54] = [
    ("bool", |r| r.bool().to_string()),
    ("int2", |r| (r.i16(..) >> r.u32(0..16)).to_string()),
    ("int4", |r| (r.i32(..) >> r.u32(0..32)).to_string()),
    ("int8", |r| (r.i64(..) >> r.u32(0..64)).to_string()),
    ("float4", |r| format!("{:e}", f32::from_bits(r.u32(..)))),
    ("float8", float),
    ("numeric", number),
    ("numeric(60, P)", number),
    ("price", number),
    ("money", |r| format!("{}.5", r.i32(..))),
    ("text", text),
    ("varchar", text),
    ("char(50)", |r| characters(r, '\u{1}', 50)),
    ("\"char\"", |r| r.alphanumeric().into()),
    ("name", |r| characters(r, '\u{1}', 10)),
    ("citext", text),
    ("bytea", |r| {
        format!(
            "\\x{}",
            (0..r.usize(0..3000) >> r.u32(0..12))
                .map(|_| format!("{:02x}", r.u8(..)))
                .collect::<String>()
        )
    }),
    ("uuid", |r| format!("{:032X}", r.u128(..))),
    ("date", |r| day(r, 5_874_000, "")),
    ("time(P)", |r| clock(r, 22)),
    ("timetz", |r| format!("{}-{:02}", clock(r, 23), r.u8(0..14))),
    ("timestamp", moment),
    ("timestamp(P)", moment),
    ("timestamptz", moment),
    ("timestamptz(P)", moment),
    ("deadline", moment),
    ("interval", |r| format!("{} months {} days {}", r.i16(..), r.i16(..), clock(r, 900))),
    ("json", json),
    ("jsonb", json),
    ("jsonpath", |r| format!("$.a[{}] ? (@ > 1)", r.u8(..))),
    ("xml", |r| format!("<a b=\"{}\">\n\t&amp;é</a>", r.u8(..))),
    ("bit(9)", |r| format!("{:09b}", r.u8(..))),
    ("varbit", |r| format!("{:b}", r.u128(..) >> r.u32(0..128))),
    ("inet", |r| {
        format!("{}/{}", std::net::Ipv6Addr::from(r.u128(..) >> r.u32(0..128)), r.u8(127..=128))
    }),
    ("cidr", |r| format!("10.{}/16", r.u8(..))),
    ("macaddr", |r| format!("{:012x}", r.u64(..) >> 16)),
    ("macaddr8", |r| format!("{:016x}", r.u64(..))),
    ("point", |r| points(r, 1)),
    ("box", |r| points(r, 2)),
    ("lseg", |r| points(r, 2)),
    ("line", |r| points(r, 2)),
    ("path", |r| points(r, 3)),
    ("polygon", |r| points(r, 4)),
    ("circle", |r| format!("{},{}", points(r, 1), r.f64())),
    ("tstzrange", |r| format!("[\"{}\",)", moment(r))),
    ("int4multirange", |r| format!("{{[1,{}), [300,400]}}", r.u8(1..))),
    ("tsvector", |r| format!("cat:{} 'it''s'", r.u8(1..))),
    ("tsquery", |r| format!("cat & !d{}", r.u8(..))),
    ("oid", |r| r.u32(..).to_string()),
    ("pg_lsn", |r| format!("{:X}/{:X}", r.u32(..), r.u32(..))),
    ("mood", |r| r.choice(["NULL", "", "a,b", "q\"\\ é"]).unwrap().into()),
    ("pair", |r| format!("({},\"a \\\"b\")", r.i8(..))),
    ("hstore", |r| format!("\"a b\"=>{}, c=>NULL", r.u8(..))),
    ("tags", |r| format!("{{{},\"NULL\",\"\"}}", r.u8(..))),
];

/// Each type alone, and as an array.
pub(super) const KINDS: usize = 2 * TYPES.len();

pub(super) fn column(kind: usize, random: &mut Rng) -> (String, Maker) {
    let (name, make) = TYPES[kind / 2];
    let name = name.replace('P', &random.u8(0..=6).to_string());
    let declared = format!("{name}{}", ["", "[]"][kind % 2]);
    let one = move |r: &mut Rng| format!("'{}'::{name}", make(r).replace('\'', "''"));
    if kind.is_multiple_of(2) {
        return (declared, Box::new(one));
    }
    let cast = declared.clone();
    (
        declared,
        Box::new(move |r| {
            format!(
                "ARRAY[{}]::{cast}",
                Vec::from_iter((0..r.usize(0..4)).map(|_| one(r))).join(", ")
            )
        }),
    )
}
