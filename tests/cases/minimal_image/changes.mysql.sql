SET binlog_row_image = MINIMAL;
UPDATE t SET id = 7 WHERE id = 1;
