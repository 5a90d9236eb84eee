//! Runs the folders of `tests/cases`, which its README describes.

use std::path::{Path, PathBuf};

use rowferry_tests::rig::Rig;

const DIALECT: &str = "mysql";

fn all_cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases")
}

fn run_case(name: &str) {
    let read = |file: &str| std::fs::read_to_string(all_cases().join(name).join(file)).ok();
    let script = |step: &str| {
        read(&format!("{step}.{DIALECT}.sql")).or_else(|| read(&format!("{step}.sql")))
    };
    let rig = crate::rig(name);
    rig.configure(&read("settings.toml").unwrap_or_default());
    rig.sql(&script("setup").unwrap());

    if let Some(phrases) = read("refused.txt") {
        let phrases: Vec<_> = phrases.lines().collect();
        rig.rowferry("check").expect(78, &phrases);
        rig.rowferry("run").expect(78, &phrases);
        assert_eq!(rig.target.tables(name), [""; 0], "a refused pipeline creates nothing");
        return;
    }
    rig.rowferry("check").expect(0, &["No problems"]);
    let daemon = rig.spawn("run");
    rig.assert_converges();
    let changes = script("changes").unwrap();
    if let Some(phrases) = read("halts.txt") {
        rig.sql(&changes);
        daemon.finish().expect(65, &phrases.lines().collect::<Vec<_>>());
        assert_eq!(rig.status()["state"], "halted");
        assert_ne!(rig.rowferry("run --until-caught-up").code, 0, "a restart must not pass it");
        script("mend").iter().for_each(|mend| rig.sql(mend));
    } else {
        let mut source = rig.source();
        for step in changes.split("-- compare\n") {
            source.run(step);
            rig.assert_converges();
        }
        daemon.terminate();
    }
    copy_afresh(&rig);
}

/// The way back from a halt. It also shows that the copy gives the values that the log gave.
fn copy_afresh(rig: &Rig) {
    for table in rig.target.tables(&rig.name) {
        rig.cql(&format!("DROP TABLE $.\"{table}\""));
    }
    rig.catch_up();
    rig.reader().assert_all_equal();
}

macro_rules! cases {
    ($($name:ident)*) => {
        $(
            #[test]
            fn $name() {
                run_case(stringify!($name));
            }
        )*

        #[test]
        fn every_folder_is_listed() {
            let entries = std::fs::read_dir(all_cases()).unwrap().map(Result::unwrap);
            let mut folders: Vec<_> = entries.filter(|e| e.path().is_dir()).map(|e| e.file_name()).collect();
            folders.sort();
            assert_eq!(folders, [$(stringify!($name)),*]);
        }
    };
}

cases! {
    basics
    compressed
    halt_alter
    halt_bad_date
    halt_drop
    halt_empty_key
    halt_huge_key
    halt_huge_value
    halt_indirect_statement
    halt_minimal_image
    halt_partial_json
    halt_statement_format
    halt_swap
    halt_truncate
    harmless_ddl
    hidden_columns
    json_text
    key_types
    names
    new_tables
    numbers
    refused_settings
    refused_tables
    selection
    strings
    times
    wide_rows
}
