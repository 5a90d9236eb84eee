SET binlog_row_value_options = 'PARTIAL_JSON';
UPDATE t SET doc = JSON_REPLACE(doc, '$.a', 2);
