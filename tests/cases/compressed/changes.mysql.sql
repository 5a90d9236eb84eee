SET binlog_transaction_compression = ON, binlog_rows_query_log_events = ON;
INSERT INTO t VALUES (1, REPEAT('a', 5000)), (2, REPEAT('b', 5000));
BEGIN;
UPDATE t SET id = 3 WHERE id = 1;
DELETE FROM t WHERE id = 2;
COMMIT;
SET binlog_transaction_compression = OFF;
INSERT INTO t VALUES (4, 'plain');
