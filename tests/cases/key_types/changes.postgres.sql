UPDATE case_blind SET k = 'ABC' WHERE k = 'abc';
UPDATE moments SET at = '2020-01-01 00:00:00.0003' WHERE v = 1;
DELETE FROM moments WHERE v = 3;
UPDATE amounts SET a = 1.00 WHERE v = 1;
UPDATE amounts SET b = 2.00, v = 3 WHERE v = 2;
UPDATE amounts SET b = 2.0, v = 4 WHERE v = 3;
UPDATE mixed SET f = '-0' WHERE v = 2;
DELETE FROM mixed WHERE v = 1;
