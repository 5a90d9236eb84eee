SET binlog_format = STATEMENT;
UPDATE t SET v = v + 1;
