CREATE VIEW expected_t AS SELECT id, CAST(day AS CHAR) AS day FROM t;
