UPDATE computed SET a = NULL WHERE id = 1;
UPDATE computed SET label = 'z', id = DEFAULT WHERE id = 2;
DELETE FROM computed WHERE id = 3;
INSERT INTO computed (a) SELECT generate_series(1, 3000);
-- compare
UPDATE computed SET a = 7;
-- commit
UPDATE computed SET a = NULL WHERE id % 2 = 0;
DELETE FROM computed WHERE id % 3 = 0;
