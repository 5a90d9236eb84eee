CREATE EXTENSION citext;
CREATE TABLE case_blind (k citext PRIMARY KEY, v int);
INSERT INTO case_blind VALUES ('abc', 1), ('it''s', 3);
CREATE TABLE moments (at timestamptz PRIMARY KEY, v int);
INSERT INTO moments VALUES ('2020-01-01 00:00:00.0001', 1), ('2020-01-01 00:00:00.0002', 2), ('infinity', 3);
CREATE TABLE amounts (a numeric, b numeric, v int, PRIMARY KEY (a, b));
INSERT INTO amounts VALUES (1.0, 1.0, 1), (2.0, 2.0, 2);
CREATE TABLE mixed (u uuid, t time, f float8, b bool, v int, PRIMARY KEY (u, t, f, b) INCLUDE (v));
INSERT INTO mixed VALUES (gen_random_uuid(), '12:00', 'NaN', true, 1), (gen_random_uuid(), '00:00', 0, false, 2);
-- Cassandra may keep either spelling of a decimal that it clusters on.
CREATE VIEW expected_amounts AS SELECT a, round(b, 1) AS b, v FROM amounts;
CREATE VIEW expected_case_blind AS TABLE case_blind;
CREATE VIEW expected_moments AS TABLE moments;
CREATE VIEW expected_mixed AS TABLE mixed;
