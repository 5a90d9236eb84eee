CREATE INDEX by_v ON t (v);
ALTER TABLE t ALTER v SET NOT NULL, ALTER v SET DEFAULT 3, ADD more int DEFAULT 5, DROP secret;
COMMENT ON TABLE t IS 'a note';
CREATE TABLE unselected (keyless int);
TRUNCATE unselected;
CREATE TEMPORARY TABLE scratch (v int);
SELECT pg_logical_emit_message(true, 'application', 'hello');
INSERT INTO t VALUES (2);
-- compare
VACUUM FULL t;
-- commit
CLUSTER t USING by_v;
-- commit
ALTER TABLE t REPLICA IDENTITY FULL;
UPDATE t SET v = 9;
-- compare
RESET ROLE;
ALTER PUBLICATION {db} OWNER TO {db}_app;
