CREATE VIEW expected_t AS SELECT id, format('%s', v) AS v FROM t;
