//! Every character set that the server offers, with every character that it can hold.

use rowferry_tests::database::Dialect;

use crate::rig_on;

fn copy_and_log_equal_the_server_s_own_conversion(dialect: Dialect) {
    let rig = rig_on("all_charsets", dialect);
    let mut source = rig.source();
    let names = source.rows::<1>("SELECT character_set_name FROM information_schema.character_sets WHERE character_set_name <> 'binary'");
    assert!(names.len() >= 39, "{names:?}");
    // The first plane but for its surrogates, and a spread of the others. What a set lacks becomes `?`.
    source.run("SET sql_mode = '', group_concat_max_len = 1000000; CREATE TEMPORARY TABLE characters (page INT, c CHAR(1) CHARSET utf32)");
    for (numbers, code) in [
        (0..0xd800, "n"),
        (0xe000..0x1_0000, "n"),
        (0x1_0000..0x1_1000, "65536 + (n - 65536) * 255"),
    ] {
        source.fill(
            "characters",
            numbers,
            &format!("n DIV 4096, CONVERT(UNHEX(LPAD(HEX({code}), 8, '0')) USING utf32)"),
        );
    }
    for [name] in &names {
        source.run(&format!(
            "CREATE TABLE t_{name} (id INT, k VARCHAR(9), fixed CHAR(9), body TEXT, e ENUM('a', 'b c'), s SET('x', 'y', 'z'),
               PRIMARY KEY (id, k)) CHARSET {name};
             INSERT INTO t_{name} SELECT page, 'key', 'pad  ', CONVERT(GROUP_CONCAT(c SEPARATOR '') USING {name}), 2, 1 + page % 7
             FROM characters GROUP BY page"
        ));
    }
    let _daemon = rig.spawn("run");
    let rows = rig.assert_converges();
    assert_eq!(rows, 17 * names.len() as u64);
    names.iter().for_each(|[name]| source.run(&format!("UPDATE t_{name} SET id = id + 100")));
    assert_eq!(rig.assert_converges(), rows);
}

on_sources!(all: [] binlog: [copy_and_log_equal_the_server_s_own_conversion]);
