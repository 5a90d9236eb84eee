CREATE TYPE pair AS (a int);
CREATE TABLE t (id int PRIMARY KEY, v pair);
INSERT INTO t VALUES (1, '(1)');
