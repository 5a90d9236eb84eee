CREATE TABLE t (id numeric PRIMARY KEY, flag int2, at timestamptz, price numeric, code text, tags text[], raw bytea);
INSERT INTO t VALUES (1.0, 1, '1969-12-31 23:59:59.999999+00', 0.25, '123e4567-e89b-12d3-a456-426614174000', '{a,"b c"}', '\x00ff'),
  (2, 0, 'infinity', 1e20, NULL, '{}', '');
CREATE VIEW expected_t AS SELECT id::int, flag = 1 AS flag, date_trunc('milliseconds', at)::timestamptz(3) AS at, price::float8, code::uuid, tags, raw FROM t;
CREATE VIEW expected_printed AS SELECT id::text, flag, at::text, price::text, convert_to(code, 'UTF8') AS code, tags::text, raw::text FROM t;
