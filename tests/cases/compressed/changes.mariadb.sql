INSERT INTO t VALUES (1, REPEAT('a', 5000)), (2, REPEAT('b', 5000));
BEGIN;
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
COMMIT;
CREATE TABLE announced_in_a_compressed_statement (id INT PRIMARY KEY, v TEXT) AS SELECT * FROM t;
SET GLOBAL log_bin_compress = OFF;
INSERT INTO t VALUES (4, 'plain');
