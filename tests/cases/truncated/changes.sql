/* note */ TRUNCATE t;
INSERT INTO t VALUES (3, 3);
