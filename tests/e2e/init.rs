//! `init`, the man pages and the completions.

use std::collections::BTreeSet;

use rowferry_tests::database::Dialect::*;
use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::process::read_text;
use rowferry_tests::rig::PASSWORD;
use rowferry_tests::target::Target;

use crate::{numbered_table, rig, rig_to};

fn its_file_runs_as_it_is_whatever_the_tables_are_called<T: Target>(dialect: Dialect) {
    const ODD: &str = "a'\n[[table]] #é";
    let rig = rig_to::<T>("initial", &Database::shared(dialect));
    let quote = dialect.pick("`", "\"");
    for table in ["order lines", "order_lines", ODD, "why?"] {
        numbered_table(&rig, &format!("{quote}{table}{quote}"), 3);
    }
    rig.sql("CREATE TABLE keyless (n INT)");
    let (source, target) = (rig.source_url(), rig.target_url());
    let init = ["init", "--source", &source, "--target", &target];
    let (file, secret) = (format!("{}.toml", rig.name), format!("secrets/{}-source", rig.name));
    rig.spawn_bare(&init)
        .finish()
        .expect(0, &["3 of 5 tables", "keyless\": it has no primary key", &secret]);
    let text = read_text(&rig.path(&file));
    assert!(text.contains("rows, key (id)") && !text.contains(PASSWORD), "{text}");
    rig.spawn_bare(&init).finish().expect(1, &["File exists"]);
    assert_eq!(rig.spawn_bare(&[&init[..], &["-o", "-"]].concat()).finish().stdout, text);

    std::fs::create_dir(rig.path("secrets")).unwrap();
    std::fs::write(rig.path(&secret), PASSWORD).unwrap();
    rig.spawn_bare(&["run", "--until-caught-up", "-c", &file]).finish().expect(0, &[]);
    let renamed = format!("{}_order_lines", if dialect == Postgres { "public" } else { &rig.name });
    for (from, to) in
        [("order lines", &*renamed), ("order_lines", "order_lines"), (ODD, "a____table_____")]
    {
        assert_eq!(rig.reader().assert_equal(from, to), 3);
    }
}

#[test]
fn each_setting_that_it_comments_out_is_a_real_one() {
    let rig = rig("uncommented");
    numbered_table(&rig, "t", 1);
    let source = rig.source_url();
    rig.spawn_bare(&["init", "--source", &source, "--table", "u"])
        .finish()
        .expect(78, &["no table \"u\""]);
    let bare = source.replace(&format!(":{PASSWORD}"), "");
    let printed = rig
        .spawn_with_variables(&["init", "--source", &bare, "-o", "-"], &[("MYSQL_PWD", PASSWORD)]);
    printed.finish().expect(0, &[&format!("url = \"{bare}\"\n# password_file")]);
    for target in ["cassandra://127.0.0.1/k", "hbase://127.0.0.1/k"] {
        let text = rig
            .spawn_bare(&["init", "--source", &source, "--target", target, "-o", "-"])
            .finish()
            .stdout;
        let is_setting = |line: &&str| {
            line.starts_with('[')
                || (line.split(' ').nth(1) == Some("=") && !line.starts_with("to "))
        };
        let lines =
            text.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
        let text = Vec::from_iter(lines).join("\n");
        assert!(text.contains("\nevery = ") && text.contains("\nworkers = "), "{text}");
        std::fs::write(rig.path("pipeline.toml"), text).unwrap();
        assert_eq!(rig.status()["state"], "stopped");
    }
}

#[test]
fn every_command_has_a_man_page_completions_and_an_entry_in_the_manual() {
    let rig = rig("manuals");
    let help = rig.spawn_bare(&["--help"]).finish().stdout;
    let listed = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands = BTreeSet::from_iter(
        listed.filter_map(|line| line.split_whitespace().next()).filter(|word| *word != "help"),
    );
    let rows = include_str!("../../docs/configuration.md")
        .lines()
        .filter_map(|line| line.strip_prefix("| `rowferry "));
    assert_eq!(commands, BTreeSet::from_iter(rows.filter_map(|row| row.split([' ', '`']).next())));

    rig.spawn_bare(&["man", "pages"]).finish().expect(0, &[]);
    for command in &commands {
        assert!(
            read_text(&rig.path(&format!("pages/rowferry-{command}.1"))).contains(".SH SYNOPSIS")
        );
    }
    std::fs::write(rig.path("script"), rig.spawn_bare(&["completions", "bash"]).finish().stdout)
        .unwrap();
    let typed = ". ./script; COMP_WORDS=(rowferry tear); COMP_CWORD=1; _rowferry rowferry tear rowferry; echo $COMPREPLY";
    assert_eq!(
        rig.spawn_program("bash".as_ref(), &["-c", typed], &[]).finish().stdout,
        "teardown\n"
    );
}

on_pairs!(its_file_runs_as_it_is_whatever_the_tables_are_called);
