//! The column family that a table fills: its settings, its owner's mark, and the shell commands
//! that make or mend it. No I/O.

use std::collections::BTreeSet;

use rowferry_model::Error;
use rowferry_model::cells::{CellLayout, Encoding};
use rowferry_model::error::REMAKE_TABLE;
use rowferry_model::schema::TargetTable;
use rowferry_model::sink::Claim;

use super::client::Durability;
use super::client::proto::{FamilySchema, Pair, TableSchema};

const OWNER: &str = "rowferry.owner";
/// Made at each claim, since HBase gives a table no id.
const INCARNATION: &str = "rowferry.id";
const LAYOUT: &str = "rowferry.layout";
const KEYS: &str = "rowferry.keys";

/// Without it a major compaction drops a delete marker, and a late put brings the row back.
const PURGE_DELAY: &str = "hbase.hstore.time.to.purge.deletes";
const DAY_MILLIS: u64 = 86_400_000;
const USUAL_PURGE_DELAY: u64 = 3 * DAY_MILLIS;

const FOR_EVER: &str = "2147483647";

/// A table's name is that of a folder, and part of the names of its links.
const MAX_NAME_BYTES: usize = 200;
const MAX_QUALIFIER_BYTES: usize = 32_767;

pub(super) fn find<'a>(table: &'a TableSchema, family: &str) -> Option<&'a FamilySchema> {
    table.families.iter().find(|found| found.name == family.as_bytes())
}

fn value_of(pairs: &[Pair], name: &str) -> Option<String> {
    let pair = pairs.iter().find(|pair| pair.name == name.as_bytes())?;
    Some(String::from_utf8_lossy(&pair.value).into_owned())
}

fn is_set(pairs: &[Pair], name: &str) -> bool {
    value_of(pairs, name).is_some_and(|flag| flag.eq_ignore_ascii_case("true"))
}

fn pair(name: &str, value: impl ToString) -> Pair {
    Pair { name: name.into(), value: value.to_string().into() }
}

pub(super) fn claim_on(family: &FamilySchema) -> Claim {
    let attribute = |name| value_of(&family.attributes, name);
    let incarnation = attribute(INCARNATION).unwrap_or_default();
    Claim { incarnation, owner: attribute(OWNER), flaw: None }
}

fn described(CellLayout { encoding, salt_buckets, .. }: &CellLayout) -> String {
    format!("encoding = {encoding}, salt_buckets = {salt_buckets}")
}

pub(super) fn new(cells: &CellLayout) -> FamilySchema {
    let configuration = vec![pair(PURGE_DELAY, USUAL_PURGE_DELAY)];
    FamilySchema { name: cells.family.clone().into(), attributes: Vec::new(), configuration }
}

pub(super) fn has_sqoops_keys(family: &FamilySchema) -> bool {
    value_of(&family.attributes, KEYS).is_some_and(|keys| keys == "sqoop")
}

/// Sqoop's tables lack the purge delay.
pub(super) fn adopted(mut family: FamilySchema, cells: &CellLayout) -> FamilySchema {
    if cells.encoding == Encoding::Text && cells.salt_buckets == 0 {
        family.attributes.push(pair(KEYS, "sqoop"));
    }
    if value_of(&family.configuration, PURGE_DELAY).is_none() {
        family.configuration.push(pair(PURGE_DELAY, USUAL_PURGE_DELAY));
    }
    family
}

pub(super) fn marked(mut family: FamilySchema, cells: &CellLayout, owner: &str) -> FamilySchema {
    let id = format!("{:016x}", fastrand::u64(..));
    let marks = [pair(OWNER, owner), pair(INCARNATION, id), pair(LAYOUT, described(cells))];
    family.attributes.retain(|old| marks.iter().all(|mark| mark.name != old.name));
    family.attributes.extend(marks);
    family
}

/// A table may let its writes pass the log by, but ours are checkpointed once acknowledged.
pub(super) fn durability(table: &TableSchema) -> Durability {
    match value_of(&table.attributes, "DURABILITY").map(|level| level.to_uppercase()).as_deref() {
        Some("SKIP_WAL" | "ASYNC_WAL") => Durability::SyncWal,
        _ => Durability::OfTheTable,
    }
}

/// The family and its `settings`, as the shell takes them.
fn shell_spec(family: &str, settings: &str) -> String {
    format!("{{NAME => '{}', {settings}}}", family.replace('\'', "\\'"))
}

fn purge_setting() -> String {
    format!("CONFIGURATION => {{'{PURGE_DELAY}' => '{USUAL_PURGE_DELAY}'}}")
}

/// Without the regions that a sample would give.
pub(super) fn create_command(full_name: &str, cells: &CellLayout) -> String {
    let starts = Vec::from_iter((1..cells.salt_buckets).map(|salt| format!("\"\\x{salt:02X}\"")));
    let splits = if starts.is_empty() {
        String::new()
    } else {
        format!(", SPLITS => [{}]", starts.join(", "))
    };
    format!("create '{full_name}', {}{splits}", shell_spec(&cells.family, &purge_setting()))
}

pub(super) fn can_name_a_table(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    let is_reserved = name.starts_with(['-', '.']) || name == "zookeeper";
    (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed) && !is_reserved
}

pub(super) fn name_problems(table: &TargetTable) -> Vec<Error> {
    let (name, mut problems) = (&table.name, Vec::new());
    if !can_name_a_table(name) {
        problems.push(Error::config(format!("HBase cannot name a table {name:?}")).with_fix(format!(
            "give {} a [[table]] whose `to` has up to {MAX_NAME_BYTES} letters, digits, `_`, `-` and `.`",
            table.source.name
        )));
    }
    let mut qualifiers = BTreeSet::new();
    for (_, column) in table.value_columns() {
        let name = &column.name;
        if !(1..=MAX_QUALIFIER_BYTES).contains(&name.len()) || !qualifiers.insert(name) {
            let cause =
                format!("the column name {name:.100?} is empty, too long, or would be used twice");
            let fix = format!("give {:?} another name with `rename`", column.source_name);
            problems.push(Error::config(cause).with_fix(fix));
        }
    }
    problems.into_iter().map(|problem| problem.at(format_args!("table {}", table.source))).collect()
}

/// What keeps a table that exists from being filled.
pub(super) fn setting_problems(
    full_name: &str,
    table: &TableSchema,
    cells: &CellLayout,
) -> Vec<Error> {
    let (name, mut problems) = (&cells.family, Vec::new());
    let mut mend = |cause: String, change: String| {
        let fix = format!("in the HBase shell, alter '{full_name}', {change}");
        problems.push(Error::config(cause).with_fix(fix));
    };
    if is_set(&table.attributes, "READONLY") {
        mend("it is read-only".into(), "READONLY => 'false'".into());
    }
    let Some(family) = find(table, name) else {
        mend(format!("it has no column family {name}"), shell_spec(name, &purge_setting()));
        return problems;
    };
    let places =
        [&family.attributes, &family.configuration, &table.attributes, &table.configuration];
    let purge_delay = places.into_iter().find_map(|pairs| value_of(pairs, PURGE_DELAY));
    if !purge_delay.is_some_and(|millis| millis.trim().parse().is_ok_and(|n: u64| n >= DAY_MILLIS))
    {
        let cause = format!("its family {name} keeps delete markers for less than a day");
        // An attribute would override the configuration.
        let is_attribute = value_of(&family.attributes, PURGE_DELAY).is_some();
        let setting = purge_setting()
            .replace("CONFIGURATION", if is_attribute { "METADATA" } else { "CONFIGURATION" });
        mend(cause, shell_spec(name, &setting));
    }
    if is_set(&family.attributes, "NEW_VERSION_BEHAVIOR") {
        let cause = format!(
            "its family {name} has NEW_VERSION_BEHAVIOR, which lets a late put outlive a delete"
        );
        mend(cause, shell_spec(name, "NEW_VERSION_BEHAVIOR => 'false'"));
    }
    if value_of(&family.attributes, "TTL")
        .is_some_and(|seconds| seconds != FOR_EVER && seconds != "-1")
    {
        mend(
            format!(
                "its family {name} has a TTL, so rows vanish; `rowferry recopy` brings back any that did"
            ),
            shell_spec(name, "TTL => 'FOREVER'"),
        );
    }
    let layout = value_of(&family.attributes, LAYOUT).filter(|_| claim_on(family).owner.is_some());
    if let Some(layout) = layout.filter(|layout| *layout != described(cells)) {
        let cause =
            format!("its family {name} was written with {layout}, not with {}", described(cells));
        problems.push(Error::halt(cause).with_fix(format!("undo that change; or {REMAKE_TABLE}")));
    }
    problems
}
