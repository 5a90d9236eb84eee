CREATE TABLE _t_gho LIKE t;
INSERT INTO _t_gho VALUES (9, 9);
RENAME TABLE t TO _t_del, _t_gho TO t;
DROP TABLE _t_del;
