//! Foreign keys that change rows, which only PostgreSQL and MySQL from 9.6 on log.

use rowferry_tests::database::{Database, Dialect};
use rowferry_tests::target::Target;

use crate::rig_to;

fn children_follow_and_only_they_are_looked_at<T: Target>(dialect: Dialect) {
    let rig = rig_to::<T>("cascades", &Database::shared(dialect));
    let acts = "ON DELETE CASCADE ON UPDATE CASCADE";
    rig.sql(&format!(
        "CREATE TABLE parent (id INT PRIMARY KEY, v INT); INSERT INTO parent (id) VALUES (1), (2), (3), (12);
         CREATE TABLE line (p INT, id INT, v INT, PRIMARY KEY (p, id), FOREIGN KEY (p) REFERENCES parent (id) {acts});
         CREATE TABLE note (p INT, l INT, id INT, PRIMARY KEY (p, l, id), FOREIGN KEY (p, l) REFERENCES line (p, id) {acts});
         INSERT INTO line VALUES (1, 1, 1), (1, 2, NULL), (2, 1, 1), (2, 2, NULL), (3, 1, 1), (12, 1, 1);
         INSERT INTO note VALUES (1, 1, 1), (2, 1, 1), (2, 2, 1), (3, 1, 1), (12, 1, 1);
         CREATE VIEW expected_line AS SELECT * FROM line; CREATE VIEW expected_note AS SELECT * FROM note"
    ));
    rig.configure("skip = ['parent']");
    let daemon = rig.spawn("run");
    rig.wait();
    rig.sql("DELETE FROM parent WHERE id = 1; UPDATE parent SET id = 20 WHERE id = 2; DELETE FROM line WHERE p = 3; UPDATE parent SET v = 1");
    assert_eq!(rig.assert_converges(), 6);
    assert!(!daemon.log().contains("comparing"), "{}", daemon.log());

    // No key leads to these from their parent.
    rig.sql(&format!(
        "CREATE TABLE loose (id INT PRIMARY KEY, p INT, boss INT, FOREIGN KEY (p) REFERENCES parent (id) ON DELETE SET NULL,
           FOREIGN KEY (boss) REFERENCES loose (id) {acts});
         INSERT INTO loose VALUES (1, 3, NULL), (2, 12, NULL); INSERT INTO loose VALUES (3, 12, 2); INSERT INTO loose VALUES (4, 12, 3);
         CREATE VIEW expected_loose AS SELECT * FROM loose"
    ));
    assert_eq!(rig.assert_converges(), 10);
    daemon.terminate();
    rig.sql("DELETE FROM parent WHERE id = 3; DELETE FROM loose WHERE id = 2");
    rig.catch_up();
    assert_eq!(rig.reader().assert_all_equal(), 7);
}

on_pairs!(children_follow_and_only_they_are_looked_at);
