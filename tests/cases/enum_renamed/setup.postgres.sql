CREATE TYPE mood AS ENUM ('sad');
CREATE DOMAIN moods AS mood[];
CREATE TABLE t (id int PRIMARY KEY, v moods);
INSERT INTO t VALUES (1, '{sad}');
