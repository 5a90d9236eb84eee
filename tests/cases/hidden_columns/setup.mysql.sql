CREATE TABLE computed (
  id INT PRIMARY KEY, hidden INT INVISIBLE DEFAULT 5, a INT, kept INT AS (a * 2) STORED, derived VARCHAR(20) AS (CONCAT('n', a)),
  tags JSON, label VARCHAR(10), INDEX ((a + 1)), INDEX ((CAST(tags AS UNSIGNED ARRAY))), INDEX ((LOWER(label))));
INSERT INTO computed (id, a, tags, label) VALUES (1, 1, '[1]', 'A'), (2, 2, '[2, 3]', 'B'), (3, 3, NULL, 'C');
SET sql_generate_invisible_primary_key = ON;
CREATE TABLE generated_key (v INT);
INSERT INTO generated_key VALUES (7), (7);
CREATE TABLE parts (id INT PRIMARY KEY, v INT) PARTITION BY HASH (id) PARTITIONS 3;
INSERT INTO parts VALUES (1, 1), (2, 2);
