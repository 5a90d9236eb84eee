CREATE TABLE t (id int[] PRIMARY KEY, words text[], raw bytea[], moments timestamptz[], boxes box[], amounts numeric[]);
INSERT INTO t VALUES
  ('{}', '{}', '{}', '{}', '{}', '{}'),
  ('{1,-2}', ARRAY['', 'NULL', 'a,b', '{x}', E'q"\\\t', ' '], ARRAY['\x', '\x5c00']::bytea[],
   '{infinity,"0044-03-15 12:00:00.000001+00 BC"}', '{(1,1),(0,0);(3,3),(2,2)}', '{1.0,1.00}');
