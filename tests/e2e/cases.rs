//! Runs the folders of `tests/cases`, which its README describes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::reader::Stored;
use rowferry_tests::target::Target;

use crate::{copy_afresh, recopy, rig_to};

fn all_cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases")
}

fn run_case<T: Target>(name: &str, dialect: Dialect) {
    let read_raw = |file: &str| {
        let (step, extension) = file.split_once('.').unwrap();
        let [own, family] = [dialect.name(), dialect.pick("mysql", "postgres")]
            .map(|d| format!("{step}.{d}.{extension}"));
        let on_target = |file: &str| file.replacen('.', &format!(".{}.", T::SCHEME), 1);
        [&on_target(&own), &on_target(file), &own, &family, file]
            .iter()
            .find_map(|file| std::fs::read_to_string(all_cases().join(name).join(file)).ok())
    };
    let server = match read_raw("server.txt") {
        Some(flags) => Database::start(dialect, &Vec::from_iter(flags.split_whitespace())).into(),
        None => Database::shared(dialect),
    };
    let rig = rig_to::<T>(name, &server);
    let read = |file: &str| {
        read_raw(file).map(|text| {
            text.replace("{target}", T::TITLE)
                .replace("{db}", &rig.name)
                .replace("{schema}", dialect.pick(&rig.name, "public"))
        })
    };
    let script = |step: &str| read(&format!("{step}.sql"));
    rig.configure(&read("settings.toml").unwrap_or_default());
    let mut setup = rig.source();
    script("setup").unwrap().split("-- commit\n").for_each(|step| setup.run(step));

    if let Some(phrases) = read("refused.txt") {
        let phrases: Vec<_> = phrases.lines().collect();
        rig.rowferry("check").expect(78, &phrases);
        rig.rowferry("run").expect(78, &phrases);
        assert_eq!(rig.target.tables(&rig.name), [""; 0], "a refused pipeline creates nothing");
        if dialect == Dialect::Postgres {
            let made = "SELECT (SELECT count(*) FROM pg_publication WHERE obj_description(oid) IS NOT NULL) + count(*) FROM pg_replication_slots WHERE database = current_database()";
            assert_eq!(setup.value::<u8>(made), 0, "nor anything at the source");
        }
        return;
    }
    rig.rowferry("check").expect(0, &["No problems"]);
    let daemon = rig.spawn("run");
    rig.assert_converges();
    let changes = script("changes").unwrap();
    let (mut source, mut steps) = (rig.source(), Vec::from_iter(changes.split("-- compare\n")));
    let mut run = |step: &str| step.split("-- commit\n").for_each(|sql| source.run(sql));
    let halt = read("halts.txt")
        .filter(|phrases| !phrases.is_empty())
        .map(|phrases| (phrases, steps.pop().unwrap()));
    for step in steps {
        run(step);
        rig.assert_converges();
    }
    if let Some((phrases, last_step)) = halt {
        run(last_step);
        assert_ne!(rig.rowferry("wait --timeout 1s").code, 0, "wait must not pass it");
        daemon.finish().expect(65, &phrases.lines().collect::<Vec<_>>());
        assert_eq!(rig.status()["state"], "halted");
        assert_ne!(rig.rowferry("run --until-caught-up").code, 0, "a restart must not pass it");
        script("mend").iter().for_each(|mend| run(mend));
        read("mended.toml").iter().for_each(|settings| rig.configure(settings));
        copy_afresh(&rig);
        return;
    }
    let (rows, log, expected) = (rig.reader().assert_all_equal(), daemon.log(), read("logs.txt"));
    let is_redone = ["afresh", "comparing"].iter().any(|word| log.contains(word));
    assert_eq!(is_redone, expected.is_some(), "{log}");
    rig.rowferry("verify").expect(0, &[]);
    // Each key's type is looked up at the source, which is the same for both targets.
    if let (Stored::Cassandra(target), 1..) = (rig.target.stored(), rows) {
        target
            .tables(&rig.name)
            .iter()
            .for_each(|table| target.run(&format!("TRUNCATE {}.\"{table}\"", rig.name)));
        rig.rowferry("verify --repair").expect(0, &["missing"]);
        rig.reader().assert_all_equal();
    }
    // This also shows that the copy gives the values that the log gave.
    recopy(&rig);
    daemon.terminate().expect(0, &Vec::from_iter(expected.unwrap_or_default().lines()));
}

macro_rules! cases {
    (@$target:ident $dialect:ident [$($name:ident)*]) => {
        mod $target {
            $(#[test]
            fn $name() {
                use rowferry_tests::{database::Dialect, $target::Client};
                crate::cases::run_case::<Client>(stringify!($name), Dialect::$dialect);
            })*
        }
    };
    ($($module:ident $dialect:ident: [$($name:ident)*])*) => {
        $(mod $module {
            cases!(@cassandra $dialect [$($name)*]);
            cases!(@hbase $dialect [$($name)*]);
        })*

        #[test]
        fn every_folder_is_listed() {
            let entries = std::fs::read_dir(all_cases()).unwrap().map(Result::unwrap);
            let folders = entries.filter(|e| e.path().is_dir()).map(|e| e.file_name().into_string().unwrap());
            let listed = [$($(stringify!($name).to_owned(),)*)*];
            assert_eq!(BTreeSet::from_iter(folders), BTreeSet::from(listed));
        }
    };
}

cases! {
    mysql Mysql: [
        basics column_with_default compressed halt_bad_date halt_bad_text halt_empty_key
        halt_huge_key halt_huge_value halt_merging_key halt_misfit harmless_ddl hidden_columns
        indirect_statement json_text key_types minimal_image names new_tables numbers partial_json
        partition_dropped partition_exchanged partition_truncated refused_settings refused_tables
        savepoints selection shapes statement_format strings swap times truncated types_setting
        wide_rows
    ]
    mariadb Mariadb: [
        basics column_with_default compressed halt_bad_date halt_bad_text halt_misfit harmless_ddl
        hidden_columns indirect_statement key_types minimal_image names new_tables numbers own_types
        partition_dropped partition_exchanged partition_truncated refused_settings refused_tables
        replaced savepoints selection shapes statement_format strings swap times truncated
        types_setting wide_rows
    ]
    postgres Postgres: [
        arrays basics column_replaced column_with_default enum_renamed halt_array_bounds
        halt_array_dimensions halt_array_null halt_bad_date halt_far_timestamp halt_misfit halt_nan
        harmless_ddl hidden_columns key_types names new_tables numbers own_types partition_attached
        partition_dropped partition_relinked partition_truncated partition_unlogged partitions
        refused_settings refused_tables replaced rewritten row_type savepoints schemas strings swap
        times toast truncated types_setting unpublished
    ]
}
