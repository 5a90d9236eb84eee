SET sql_mode = '', time_zone = '+00:00';
CREATE TABLE t (id CHAR(36) PRIMARY KEY, flag TINYINT(1), at DATETIME(6), day DATE, whole DECIMAL(12, 0), price DECIMAL(6, 2),
  raw BINARY(16), n BIGINT UNSIGNED, span TIME(2), stamp TIMESTAMP(1) NULL, f DOUBLE, label VARCHAR(5) CHARSET latin1);
INSERT INTO t VALUES
  ('123e4567-e89b-12d3-a456-426614174000', 1, '1969-12-31 23:59:59.999999', '2020-02-29', -5, 0.25, 0xF47AC10B58CC4372A5670E02B2C30000,
   18446744073709551615, '-00:00:01.25', '2020-01-01 00:00:00.5', 1e15, 'é'),
  ('00000000-0000-0000-0000-000000000000', 0, 0, 0, NULL, NULL, NULL, NULL, '800:00:00', 0, -0.001, NULL);
CREATE VIEW expected_t AS SELECT id, flag, IF(YEAR(at), CAST(at - INTERVAL MICROSECOND(at) % 1000 MICROSECOND AS DATETIME(3)), NULL) AS at, CAST(day AS DATETIME) AS day, whole,
  CAST(price AS DOUBLE) AS price, LOWER(INSERT(INSERT(INSERT(INSERT(HEX(raw), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-')) AS raw,
  n, IF(span < 0, -1, 1) * (HOUR(span) * 3600000000 + SECOND(span) * 1000000 + MICROSECOND(span)) AS span, stamp, f, label FROM t;
CREATE VIEW expected_printed AS SELECT id, CONCAT(flag) AS flag, CONCAT(at) AS at, CONCAT(day) AS day, CONCAT(whole) AS whole,
  CONCAT(price) AS price, CONCAT(n) AS n, CONCAT(span) AS span, CONCAT(stamp) AS stamp, CONCAT(f) AS f, CAST(label AS BINARY) AS label FROM t;
