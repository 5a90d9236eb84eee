SET sql_mode = '';
UPDATE times SET id = id + 10;
-- compare
UPDATE times SET d = 0, dt4 = 0, ts6 = 0 WHERE id = 11;
