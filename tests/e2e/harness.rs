//! The other tests are worth only as much as these.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::{numbered_table, rig};

#[test]
fn an_error_in_any_statement_of_a_script_is_reported() {
    let mut source = rig("harness_sql").source();
    for script in ["DO missing; DO 1", "DO 1; DO missing", "SELECT 1; DO 1; DO missing; DO 1"] {
        assert!(source.try_run(script).is_err(), "{script}");
    }
}

#[test]
fn the_reader_notices_a_missing_an_extra_and_a_different_row() {
    let rig = rig("harness_reader");
    numbered_table(&rig, "t", 3);
    for fault in [
        "DELETE FROM $.t WHERE id = 1",
        "INSERT INTO $.t (id) VALUES (7)",
        "UPDATE $.t SET n = NULL WHERE id = 1",
    ] {
        rig.catch_up();
        assert_eq!(rig.reader().assert_all_equal(), 3);
        rig.cql(fault);
        assert!(
            catch_unwind(AssertUnwindSafe(|| rig.reader().assert_all_equal())).is_err(),
            "{fault}"
        );
        rig.cql("DROP TABLE $.t");
    }
}
