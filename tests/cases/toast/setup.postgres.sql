CREATE FUNCTION noise(blocks int) RETURNS text LANGUAGE sql
  AS 'SELECT string_agg(md5(random()::text), '''') FROM generate_series(1, blocks)';
CREATE TABLE plain (id int PRIMARY KEY, n int, body text, other text);
CREATE TABLE whole (LIKE plain INCLUDING ALL);
ALTER TABLE whole REPLICA IDENTITY FULL;
CREATE TABLE long_key (k text PRIMARY KEY, n int, body text);
INSERT INTO plain SELECT n, n, noise(290), noise(290) FROM generate_series(1, 6) AS n;
INSERT INTO whole TABLE plain;
INSERT INTO long_key VALUES (noise(80), 1, noise(290));
