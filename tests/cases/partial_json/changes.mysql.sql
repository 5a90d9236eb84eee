SET binlog_row_value_options = 'PARTIAL_JSON';
UPDATE t SET doc = JSON_REPLACE(doc, '$.a', 2), left_out = JSON_SET(left_out, '$[0]', 2);
-- compare
SET binlog_transaction_compression = ON;
UPDATE t SET id = 2, doc = JSON_SET(JSON_REMOVE(doc, '$.c[0]'), '$.aa', 1.50, '$.c[9]', TIMESTAMP '2020-01-01 00:00:00');
-- compare
UPDATE t SET doc = NULL, left_out = JSON_REMOVE(left_out, '$[0]');
