CREATE DATABASE {db}_front;
CREATE VIEW {db}_front.front AS SELECT * FROM t;
USE {db}_front;
SET binlog_format = STATEMENT;
UPDATE front SET v = 9;
