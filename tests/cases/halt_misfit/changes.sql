UPDATE t SET v = 127;
-- compare
UPDATE t SET v = 128 WHERE id = 2;
