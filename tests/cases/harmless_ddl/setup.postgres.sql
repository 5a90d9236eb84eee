CREATE TABLE t (id int PRIMARY KEY, v int, secret int);
INSERT INTO t VALUES (1, 1, 1);
CREATE VIEW expected_t AS SELECT id, v FROM t;
