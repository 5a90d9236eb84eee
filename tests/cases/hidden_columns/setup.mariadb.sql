CREATE TABLE computed (
  id INT PRIMARY KEY, hidden INT INVISIBLE DEFAULT 5, a INT, kept INT AS (a * 2) STORED, derived VARCHAR(20) AS (CONCAT('n', a)),
  tags JSON, label TEXT UNIQUE, after_it TINYINT UNSIGNED DEFAULT 200);
INSERT INTO computed (id, a, tags, label) VALUES (1, 1, '[1]', 'A'), (2, 2, '[2,  3]', 'B'), (3, 3, NULL, 'C');
CREATE TABLE generated_key (v TEXT NOT NULL UNIQUE);
INSERT INTO generated_key VALUES ('a'), ('b');
CREATE TABLE parts (id INT PRIMARY KEY, v INT) PARTITION BY HASH (id) PARTITIONS 3;
INSERT INTO parts VALUES (1, 1), (2, 2);
