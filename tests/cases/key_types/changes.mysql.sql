UPDATE case_blind SET k = 'ABC' WHERE k = 'abc';
UPDATE case_blind SET k = 'elk' WHERE v = 2;
UPDATE case_blind SET k = 'pad ' WHERE v = 4;
UPDATE filled SET v = v + 10;
UPDATE moments SET at = '2020-01-01 00:00:00.000300' WHERE v = 1;
DELETE FROM moments WHERE v = 3;
UPDATE mixed SET v = NULL WHERE v = 1;
DELETE FROM mixed WHERE v = 2;
