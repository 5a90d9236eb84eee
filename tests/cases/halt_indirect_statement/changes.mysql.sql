CREATE DATABASE indirect;
CREATE VIEW indirect.front AS SELECT * FROM t;
USE indirect;
SET binlog_format = STATEMENT;
UPDATE front SET v = 9;
