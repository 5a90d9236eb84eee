CREATE TABLE texts (id int PRIMARY KEY, short char(5), v varchar(300), t text, b bytea);
INSERT INTO texts VALUES
  (1, 'a', 'trailing  ', repeat('😀', 70000), '\x005c09'), (2, '', '', '', ''), (3, NULL, '\N', '\.', NULL),
  (4, E'\t', E'\\', E'\b\f\n\r\t\x0b\\N', '\x5c4e');
INSERT INTO texts (id, t) SELECT 100 + n, chr(n) FROM generate_series(1, 255) AS n;
