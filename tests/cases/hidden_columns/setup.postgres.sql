CREATE TABLE computed (
  id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, dropped int, a int,
  kept int GENERATED ALWAYS AS (a * 2) STORED, label text, shout text GENERATED ALWAYS AS (upper(label)) STORED);
ALTER TABLE computed DROP dropped;
CREATE INDEX ON computed ((a + 1));
INSERT INTO computed (a, label) VALUES (1, 'a'), (2, 'b'), (3, 'c');
