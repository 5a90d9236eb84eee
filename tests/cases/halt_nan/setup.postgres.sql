CREATE TABLE t (id int PRIMARY KEY, v numeric);
INSERT INTO t VALUES (1, '1.50');
