CREATE TYPE mood AS ENUM ('z', 'a');
CREATE DOMAIN amount AS numeric(10, 2);
CREATE DOMAIN price AS amount;
CREATE DOMAIN instant AS timestamp(3);
CREATE DOMAIN deadline AS instant;
CREATE DOMAIN feeling AS mood;
CREATE TABLE t (id int PRIMARY KEY, p price, d deadline, f feeling, doc json, tidy jsonb, i interval, r int4range, host inet, u uuid);
INSERT INTO t VALUES (1, 1.5, '2020-01-01 00:00:00.123', 'z', '{"b":2e0,  "a":9007199254740995}', '{"b":2e0,  "a":9007199254740995}',
  '1 year -2 days 00:00:00.000001', '[1,5]', '10.0.0.1', '123E4567-E89B-12D3-A456-426614174000');
